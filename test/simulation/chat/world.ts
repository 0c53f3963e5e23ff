import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { textOf, wrapBackend } from "../../support/backends.js";
import { THREAD } from "../../support/runs.js";
import { chatAgent } from "./agent.js";
import { Clock } from "./clock.js";

/** The names of the user's messages in a state. */
export function inputsOf({ messages = [] }) {
  return messages.filter(({ type }) => type === "human").map(({ text }) => text.split(" ")[0]);
}

/** One chat's store, and what must be true of it. */
export class World {
  backend = new MemoryBackend();
  /** The tool calls that a person has approved. */
  approved = new Set();
  /** The messages that the history must hold, in order. */
  inputs = [];
  /** The answers' updates that the state must hold. */
  notes = [];
  log: string[] = [];
  failures: string[] = [];
  /** For each input that is not yet accepted, by name, what its acceptance changes. */
  #offered = new Map();
  #names = 0;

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
    this.failures.push(message);
    this.log.push(`FAILED: ${message}`);
  }

  offer(name, onAccepted) {
    this.#offered.set(name, onAccepted);
  }

  /** Input counts as accepted once its call has succeeded or, sooner, once any commit has stored it. */
  accept(name) {
    if (this.#offered.has(name)) this.log.push(`  ${name} is accepted`);
    this.#offered.get(name)?.();
    this.#offered.delete(name);
  }

  onCommit({ puts }) {
    for (const name of this.#offered.keys()) {
      if (puts.some((row) => textOf(row).includes(name))) this.accept(name);
    }
  }

  /** Checks the state that the last message has left. */
  checkHistory(state) {
    const [found, expected] = [inputsOf(state).join(), this.inputs.join()];
    if (found !== expected) this.fail(`The history has the inputs ${found}, and not ${expected}.`);
    for (const note of new Set([...this.notes, ...state.notes])) {
      const count = state.notes.filter((each) => each === note).length;
      if (count !== 1) this.fail(`The state has the update ${note} ${count} times.`);
    }
  }
}
