import { AsyncLocalStorage } from "node:async_hooks";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { Queue } from "../../../src/base/queue.js";
import { coreOf } from "../../../src/langgraph/core.js";
import { runsIn } from "../../../src/runs/index.js";
import { textOf, wrapBackend } from "../../support/backends.js";
import { at } from "../../support/checkpoints.js";
import { CONFIG, collect, THREAD } from "../../support/runs.js";
import { decodedRows, heldBy, tracesOf } from "../../support/secrets.js";
import { chatAgent, replyTo } from "./agent.js";
import { Clock } from "./clock.js";
import { Model, mayBeAbandoned } from "./model.js";

/** The call on whose behalf the code is running. */
export const caller = new AsyncLocalStorage();

// A saver's queue would run each job on behalf of whoever came first.
const batch = Reflect.get(Queue.prototype, "batch");
Queue.prototype.batch = function (key, job, policy, run) {
  const call = caller.getStore();
  return batch.call(this, key, job, policy, (jobs) => caller.run(call, run, jobs));
};

const nameOf = ({ text }) => text.split(" ")[0];

const namesIn = (text): string[] => text.match(/<name-\d+>/g) ?? [];

/** The names of the user's messages in a state. */
export function inputsOf({ messages = [] }) {
  return messages.filter(({ type }) => type === "human").map(nameOf);
}

/** One chat's store, and what must be true of it. */
export class World {
  backend = new MemoryBackend();
  model = new Model((message) => this.fail(message));
  calls = [];
  log: string[] = [];
  failures: string[] = [];
  #names = 0;
  #left = { left: "[null,[],[]]", status: undefined };

  constructor(seed, setup) {
    this.setup = setup;
    this.clock = new Clock(seed);
    // It reads at once, so that looking changes no order of events.
    const locks = setup.hold === "lock" ? this.backend.locks : undefined;
    this.saver = new EdgeSaver(wrapBackend(this.backend, { locks, notices: undefined }));
    this.agent = chatAgent(this, undefined, this.saver);
    this.observer = durableThread(this.agent, THREAD);
  }

  /** Long enough that a row's checksum or compressed bytes never spell it by chance. */
  newName() {
    return `<name-${++this.#names}>`;
  }

  fail(message) {
    if (this.failures.push(message) === 1) this.log.push(`FAILED: ${message}`);
  }

  isApproved(ref) {
    return this.model.isApproved(ref, caller.getStore());
  }

  trouble(kind) {
    this.model.trouble(kind);
    for (const call of this.calls) if (call.isOpen) call.troubles.add(kind);
  }

  /** Tells the model what a commit has done to the thread's runs. Nothing else happens until this resolves. */
  async onCommit({ puts }) {
    const { model } = this;
    const by = caller.getStore();
    const stored = await coreOf(this.saver, "").threads.read(THREAD, (snapshot) => runsIn(snapshot, THREAD));
    const records = new Map((stored ?? []).map(({ run }) => [run.id, run]));
    const arrived = [...records.values()].find(({ id }) => model.runs.every((run) => run.id !== id));
    if (arrived) {
      const hasCancelled = model.unfinished.some(({ id, cancel }) => records.get(id)?.cancel !== cancel);
      this.log.push(`  ${by.label} is stored`);
      model.arrive(by, arrived.id, hasCancelled);
    }
    const successor = model.unfinished.find(({ id, before }) => !before && records.get(id)?.since !== undefined);
    for (const run of model.runs) await this.#follow(run, records.get(run.id), by, successor);
    for (const call of this.calls) {
      if (call.isOpen && model.unfinished.some(({ cancel }) => !cancel)) call.sawBusy = true;
      const text = call.name ?? call.note;
      if (text && !call.run && puts.some((row) => textOf(row).includes(text)))
        this.fail(`${text} is stored with no run.`);
    }
  }

  async #follow(run, record, by, successor) {
    const { model, saver } = this;
    const { label, from } = run.call;
    if (!record) return this.fail(`The record of ${label} is gone.`);
    if (run.outcome) {
      if (JSON.stringify(record) !== run.record && !(await this.#hasLostOnlyItsMessage(run, record)))
        this.fail(`The record of ${label} changed after its end.`);
      return;
    }
    if (record.cancel !== run.cancel) model.cancel(run, record.cancel, by);
    if (record.since !== undefined && !run.before) {
      const latest = from && (await saver.getTuple(CONFIG))?.checkpoint.id;
      const forks = from && latest !== from.configurable.checkpoint_id && (await saver.getTuple(from)) !== undefined;
      this.log.push(`  ${label} starts in [${by.number}]`);
      model.start(run, forks);
    }
    if (run.isDropped && !record.outcome) this.fail(`${label} was not dropped.`);
    if (!record.outcome) return;

    this.log.push(`  ${label} is ${record.outcome}${record.cancel ? ` after a ${record.cancel}` : ""}`);
    run.record = JSON.stringify(record);
    run.isReplaced = successor && !successor.call.name && !successor.call.served && mayBeAbandoned(run);
    if (run.before) await this.#lookAtThread(run);
    if (record.outcome === "rolledBack")
      await this.checkErased([run.call.name ?? run.call.note ?? []].flat(), "a rollback");
    const messages = run.state?.messages ?? [];
    const unanswered = messages.slice(messages.findLastIndex(({ type }) => type !== "human") + 1).map(nameOf);
    model.end(run, record, unanswered, this.calls.length);
    if (run.before && ["finished", "interrupted"].includes(run.outcome)) this.checkState(run.state);
  }

  /** A prune takes an error's message, once the run has no checkpoint of its own. */
  async #hasLostOnlyItsMessage(run, record) {
    const { error, checkpoint, cancel } = JSON.parse(run.record);
    if (!/removed by a prune/.test(record.error?.message)) return false;
    run.prunedMessage = record.error.message;
    const own = checkpoint && cancel !== "rollback" && (await this.saver.getTuple(at(THREAD, checkpoint)));
    return !own && JSON.stringify({ ...record, error: { ...record.error, message: error?.message } }) === run.record;
  }

  /** Notes the state that a run has left. After a rollback, the thread must be as the run before it left it. */
  async #lookAtThread(run) {
    const { values, config, tasks } = await this.agent.graph.getState(CONFIG);
    const asked = tasks.map(({ name, interrupts }) => [name, interrupts.map(({ value }) => value)]);
    const left = JSON.stringify([
      config.configurable.checkpoint_id,
      values.messages?.map(({ text }) => text) ?? [],
      asked,
    ]);
    // The status says only that the thread is busy while a run waits.
    const status = this.model.unfinished.length === 1 ? JSON.stringify(await this.observer.status()) : undefined;
    run.state = values;
    const before = this.#left;
    if (run.cancel !== "rollback") this.#left = { left, status };
    else if (left !== before.left || (status && before.status && status !== before.status))
      this.fail(`A rollback left ${left} ${status}, and not ${before.left} ${before.status}.`);
  }

  /** Checks a state in which no input is waiting to be taken. */
  checkState(state) {
    const { inputs, notes } = this.model.chat;
    const [found, expected] = [inputsOf(state).join(), inputs.join()];
    if (found !== expected) this.fail(`The history has the inputs ${found}, and not ${expected}.`);
    for (const note of new Set([...notes, ...state.notes])) {
      const count = state.notes.filter((each) => each === note).length;
      if (count !== 1) this.fail(`The state has the update ${note} ${count} times.`);
    }
    let due = "";
    for (const message of state.messages) {
      const { type, text, response_metadata } = message;
      if (type === "human") due = replyTo(nameOf(message));
      if (type !== "ai" || text === "" || text === "(This reply was stopped.)") continue;
      if (response_metadata.stopped ? !due.startsWith(text) : due !== text)
        this.fail(
          `The reply "${text}" is astray in ${JSON.stringify(state.messages.map(({ type, text }) => `${type}: ${text}`))}.`,
        );
      due = "";
    }
  }

  /** The names of the inputs, updates and tool calls that the thread's checkpoints and writes hold. */
  async heldNames() {
    return namesIn(await heldBy(this.saver, THREAD));
  }

  /** Checks that these names are in no row of the store, and in no export. */
  async checkErased(names, after) {
    const found = namesIn((await decodedRows(this.saver)) + (await tracesOf(this.saver, THREAD)));
    const left = names.filter((name) => found.includes(name));
    if (left.length > 0) this.fail(`${left.join()} is still stored after ${after}.`);
  }

  /** Checks that a last prune leaves only what the latest checkpoint needs, and a deletion nothing. */
  async checkRemoval() {
    const all = Array.from({ length: this.#names }, (_, i) => `<name-${i + 1}>`);
    await this.saver.pruneThread(THREAD, { keepLast: 1 });
    const held = await this.heldNames();
    await this.checkErased(
      all.filter((name) => !held.includes(name)),
      "the last prune",
    );
    await this.saver.deleteThread(THREAD);
    await this.checkErased(all, "the deletion");
  }

  /** Checks that what was refused, dropped or rolled back is in no checkpoint or write, and that the store is sound. */
  async checkStore() {
    const history = JSON.stringify(await collect(this.saver.list({ configurable: { thread_id: THREAD } })));
    for (const { name, note, run } of this.calls) {
      const text: string = name ?? note;
      if (text && (!run?.before || run.outcome === "rolledBack") && history.includes(text))
        this.fail(`${text} has left a trace in the history.`);
    }
    const { problems } = await this.saver.verify(THREAD);
    if (problems.length > 0) this.fail(`verify found ${JSON.stringify(problems)}`);
  }
}
