import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { wrapBackend } from "../../support/backends.js";
import { THREAD } from "../../support/runs.js";
import { chatAgent } from "./agent.js";

const never = () => new Promise(() => {});

/** An error that the simulation has caused on purpose. */
export function injected(status) {
  return Object.assign(new Error(`Injected ${status}`), { status });
}

/** A tab or isolate with a saver of its own. Once it has died, nothing that it waits for comes back. */
export class Tab {
  thread;
  /** Its calls that have not ended. */
  open = 0;
  isDead = false;
  /** What the next calls of a model throw. */
  modelFaults = [];
  /** Whether each of the next commits fails "before" or "after" it takes effect. */
  storeFaults = [];
  #world;
  #unlocks = new Set();

  constructor(world, onBusy) {
    this.#world = world;
    const agent = chatAgent(world, this, new EdgeSaver(this.#backend()));
    const retry = { initialDelayMs: 20 };
    this.thread = durableThread(agent, THREAD, { onUnfinished: "supersede", onBusy, retry, leaseMs: 2000 });
  }

  async turn() {
    await this.#world.clock.turn();
    if (this.isDead) await never();
  }

  die() {
    this.isDead = true;
    for (const unlock of this.#unlocks) unlock();
  }

  #backend() {
    const { backend, setup } = this.#world;
    const locks = {
      isHeld: (name) => backend.locks.isHeld(name),
      acquire: async (name, how) => {
        await this.turn();
        const release = await backend.locks.acquire(name, how);
        const unlock = () => this.#unlocks.delete(unlock) && release();
        if (release) this.#unlocks.add(unlock);
        if (this.isDead) unlock();
        await this.turn();
        return release && unlock;
      },
    };
    return wrapBackend(backend, {
      locks: setup.hold === "lock" ? locks : undefined,
      notices: setup.notices ? backend.notices : undefined,
      classify: (error) => (error.status === 503 ? "passing" : "permanent"),
      read: async (request) => {
        await this.turn();
        const result = await backend.read(request);
        await this.turn();
        return result;
      },
      commit: async (commit) => {
        await this.turn();
        const fault = this.storeFaults.shift();
        const landed = fault !== "before" && (await backend.commit(commit));
        if (landed) this.#world.onCommit(commit);
        await this.turn();
        if (fault) throw injected(503);
        return landed;
      },
    });
  }
}
