import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { DeltaSnapshot, WRITES_IDX_MAP } from "@langchain/langgraph-checkpoint";
import { expect } from "vitest";
import { seeded } from "../support/seeded.js";
import { print, printCheckpoint } from "./model.js";

/** One saver, called as LangGraph would call it. What the store acknowledges goes into the world's log. */
export class Actor {
  /** The number of this saver's last commit. */
  lastCommit = 0;
  saver;
  #world;
  #random;

  constructor(world) {
    this.#world = world;
  }

  async act(action, threadId) {
    this.#random = seeded(action.seed);
    try {
      await this[action.kind](threadId);
    } catch (error) {
      // The only refusals that are right: the parent that a DeltaChannel needs was pruned, or the source is gone.
      const pruned = error.code === "conflict" && /was pruned/.test(error.message);
      if (!pruned && !(action.kind === "copy" && error.code === "thread_not_found")) throw error;
      this.#world.log({ threadId, refused: error.code, commit: 0 });
    }
  }

  turn(threadId) {
    return this.#run(threadId, undefined, 1 + this.#random.below(5), (values) => this.#newMessages(values));
  }

  async fork(threadId) {
    const tuples = await this.read(threadId);
    await this.#run(threadId, this.#random.pick(tuples)?.checkpoint.id, 1, (values) => this.#newMessages(values));
  }

  /** In place, as middleware does it. */
  edit(threadId) {
    return this.#run(threadId, undefined, 1, ({ messages, files }) => {
      const message = this.#random.pick(messages);
      if (message && this.#random.below(2)) message.content = this.#text();
      else if (message) message.additional_kwargs.seen = this.#random.below(3);
      files[`file-${this.#random.below(40)}`] = this.#text();
      return [];
    });
  }

  removal(threadId) {
    return this.#run(threadId, undefined, 1, ({ messages, files }) => {
      messages.splice(this.#random.below(2) && this.#random.below(messages.length), 1 + this.#random.below(8));
      delete files[`file-${this.#random.below(40)}`];
      return [];
    });
  }

  /** All savers use one task id here, as two runs from one checkpoint do. */
  async interrupt(threadId) {
    const tuple = await this.#get(threadId, undefined);
    if (!tuple) return;
    const channels = this.#random.some(3, () => this.#random.pick(["__interrupt__", "__resume__", "__error__", "out"]));
    const writes = channels.map((channel) => [channel, { value: this.#text() }]);
    await this.#putWrites(threadId, tuple.checkpoint.id, "asker", writes);
  }

  async read(threadId) {
    const tuples = [];
    this.#world.operations++;
    for await (const tuple of this.saver.list({ configurable: { thread_id: threadId } }))
      tuples.push(this.#seen(tuple));
    return tuples;
  }

  async prune(threadId) {
    const keepLast = 1 + this.#random.below(4);
    this.#world.log({ threadId, keepLast, commit: 0 });
    await this.saver.pruneThread(threadId, { keepLast });
  }

  async copy(threadId) {
    const target = `copy-${this.#world.nextId()}`;
    if (this.#random.below(2)) await this.saver.copyThread(threadId, target);
    else {
      // An export cannot start again, so a prune or a delete beside it ends it, with nothing imported.
      const imported = await this.saver
        .importThread(this.saver.exportThread(threadId), { threadId: target })
        .catch((error) => {
          if (error.code !== "conflict") throw error;
        });
      if (!imported) return this.#world.log({ threadId, refused: "conflict", commit: 0 });
    }
    this.#world.log({ threadId, target, commit: 0 });
  }

  async delete(threadId) {
    const before = this.lastCommit;
    await this.saver.deleteThread(threadId);
    this.#world.log({ threadId, deleted: this.lastCommit > before, commit: this.lastCommit });
  }

  async clockJump() {
    this.#world.clock += this.#random.pick([-3_600_000, -50, 50, 3_600_000]);
  }

  async #run(threadId, from, steps, node) {
    const tuple = await this.#get(threadId, from);
    const { messages = [], files = {} } = tuple?.checkpoint.channel_values ?? {};
    let parent = tuple?.checkpoint.id;
    for (let step = 0; step < steps; step++) {
      const added = node({ messages, files });
      const writes = [
        ["messages", this.#random.below(4) ? added : [...messages, ...added]],
        ["log", this.#text()],
      ];
      const written = parent && this.#putWrites(threadId, parent, `task-${this.#world.nextId()}`, writes);
      if (this.#random.below(2)) await written;
      // As the reducer does, after the write has been handed over.
      for (const message of added) message.id ??= `m-${this.#world.nextId()}`;
      messages.push(...added);
      const id = this.#world.nextId();
      const [wrote, put] = await Promise.allSettled([written, this.#put(threadId, id, parent, { messages, files })]);
      if (wrote.reason ?? put.reason) throw wrote.reason ?? put.reason;
      parent = id;
    }
  }

  async #get(threadId, id) {
    this.#world.operations++;
    const tuple = await this.saver.getTuple({ configurable: { thread_id: threadId, checkpoint_id: id } });
    return tuple && this.#seen(tuple);
  }

  /** Whatever else is going on, a checkpoint reads as it was put. */
  #seen(tuple) {
    const { checkpoint, metadata, parentConfig } = tuple;
    const text = printCheckpoint(checkpoint, metadata, parentConfig?.configurable.checkpoint_id);
    if (text !== this.#world.texts.get(checkpoint.id)) expect(text).toBe(this.#world.texts.get(checkpoint.id));
    return tuple;
  }

  async #put(threadId, id, parent, values) {
    const snapshot = !parent || this.#random.below(3) === 0 ? new DeltaSnapshot([this.#text()]) : undefined;
    const versions = { messages: 1, files: 1, log: 1 };
    const checkpoint = {
      v: 4,
      id,
      channel_values: { ...values, ...(snapshot && { log: snapshot }) },
      channel_versions: versions,
    };
    const metadata = { source: "loop", ...(!snapshot && { counters_since_delta_snapshot: { log: [1, 1] } }) };
    this.#world.texts.set(id, printCheckpoint(checkpoint, metadata, parent));
    await this.saver.put(
      { configurable: { thread_id: threadId, checkpoint_id: parent } },
      checkpoint,
      metadata,
      versions,
    );
    this.#world.log({
      threadId,
      checkpoint: { id, parent, seed: snapshot && print(snapshot) },
      commit: this.lastCommit,
    });
  }

  async #putWrites(threadId, checkpointId, taskId, pairs) {
    const writes = pairs.map(([channel, value], index) => {
      return {
        checkpointId,
        taskId,
        channel,
        index: WRITES_IDX_MAP[channel] ?? index,
        text: print([taskId, channel, value]),
      };
    });
    await this.saver.putWrites(
      { configurable: { thread_id: threadId, checkpoint_id: checkpointId } },
      pairs,
      taskId,
      taskId,
    );
    this.#world.log({ threadId, writes, commit: this.lastCommit });
  }

  #newMessages({ messages }) {
    const random = this.#random;
    const count = random.below(12) === 0 && messages.length < 60 ? 30 : 1 + random.below(2);
    return Array.from({ length: count }, () => {
      const id = random.below(2) ? `m-${this.#world.nextId()}` : undefined;
      return new (random.pick([HumanMessage, AIMessage, ToolMessage]))({
        content: this.#text(),
        id,
        tool_call_id: "call",
      });
    });
  }

  /** From few enough texts that old ones come back, and of sizes on each side of every threshold. */
  #text() {
    const random = this.#random;
    const length = random.below(100) === 0 ? 5000 * (1 + random.below(4)) : random.pick([4, 40, 150, 150, 400]);
    return String(random.below(30)).padEnd(length, "~");
  }
}
