import { Client } from "@langchain/langgraph-sdk";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { schedulerOf } from "../../../src/engine/time/scheduler.js";
import { coreOf } from "../../../src/langgraph/core.js";
import { wrapBackend } from "../../support/backends.js";
import { THREAD } from "../../support/runs.js";
import { chatAgent } from "./agent.js";
import { caller } from "./world.js";

const never = () => new Promise(() => {});

/** An error that the simulation has caused on purpose. */
export function injected(status) {
  return Object.assign(new Error(`Injected ${status}`), { status });
}

/** A tab or isolate with a saver and a server of its own. Once it has died, nothing that it waits for comes back. */
export class Tab {
  thread;
  server;
  saver;
  /** How much work it has that no call waits for. */
  background = 0;
  isDead = false;
  /** What the next calls of a model throw, and after how many parts of their reply. */
  modelFaults = [];
  /** Whether each of the next commits fails "before" or "after" it takes effect. */
  storeFaults = [];
  #world;
  #unlocks = new Set();

  constructor(world, onBusy) {
    this.#world = world;
    this.onBusy = onBusy;
    const { keepLast } = world.setup;
    const onError = (error) => {
      const isInjected = [error, error.cause].some((each) => /Injected/.test(each?.message));
      if (!isInjected && !this.isDead) world.fail(`onError got ${error.stack}`);
    };
    this.saver = new EdgeSaver(this.#backend(), { retention: keepLast && { keepLast, onError() {} } });
    const agent = chatAgent(world, this, this.saver);
    const options = { retry: { initialDelayMs: 20 }, leaseMs: 2000 };
    this.thread = durableThread(agent, THREAD, { ...options, onUnfinished: "supersede", onBusy });
    this.#trackSweeps();
    this.server = agentServer({ agent }, { ...options, onError, waitUntil: (work) => this.waitUntil(work) });
  }

  /** Its calls that have not ended. */
  get open() {
    return this.#world.calls.filter(({ tab, isOpen }) => tab === this && isOpen);
  }

  get isBusy() {
    return this.open.length > 0;
  }

  waitUntil(work) {
    this.background++;
    void work.finally(() => this.background--);
  }

  /** A server takes over a dead tab's runs by itself. To the model, that is a recovery which nobody waits for. */
  #trackSweeps() {
    const scheduler = schedulerOf(coreOf(this.saver, "").threads);
    const serve = scheduler.serve.bind(scheduler);
    const tracked = (adopt) => (threadId) => {
      const work = caller.run({ number: this.#world.calls.length, label: "a sweep" }, adopt, threadId);
      this.waitUntil(work.catch(() => {}));
      return work;
    };
    scheduler.serve = (worker) => serve({ ...worker, adopt: tracked(worker.adopt) });
  }

  client() {
    return new Client({ ...this.server.connection, apiKey: null });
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
        if (landed) await this.#world.onCommit(commit).catch((error) => this.#world.fail(error.stack));
        if (fault) this.#world.trouble("store");
        await this.turn();
        if (fault) throw injected(503);
        return landed;
      },
    });
  }
}
