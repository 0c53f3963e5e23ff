import { uuid6 } from "@langchain/langgraph-checkpoint";
import { vi } from "vitest";
import { seeded } from "../../support/seeded.js";

const START = Date.UTC(2025, 0, 1);
/** Far longer than any lease or backoff. Work that is still open by then would never end. */
const PATIENCE_MS = 600_000;

/** Likewise, for work that keeps itself busy. */
const MAX_EVENTS = 20_000;

/** Unlike `Date.now`, a simulation cannot make this one wrong. */
const virtualNow = () => vi.getMockedSystemTime().getTime();

/** Decides from a seed when each store, model and tool call takes effect, and when time passes. */
export class Clock {
  #events = [];
  #random;

  constructor(seed) {
    this.#random = seeded(seed);
  }

  /** Runs `work` with virtual timers and a seeded `Math.random`. */
  async control(work) {
    const { random } = Math;
    vi.useFakeTimers({
      now: START - 1,
      toFake: ["Date", "setTimeout", "clearTimeout", "setInterval", "clearInterval"],
    });
    Math.random = () => this.#random.below(2 ** 30) / 2 ** 30;
    // LangGraph's ids count on from the last one until the clock moves forward.
    uuid6(0);
    vi.advanceTimersByTime(1);
    try {
      return await work();
    } finally {
      Math.random = random;
      vi.useRealTimers();
    }
  }

  /** Resolves when the seed picks the caller from all who wait. */
  turn = () => new Promise((resolve) => this.#events.push(resolve));

  /** Lets up to `count` events happen, but none after `isDone`. */
  async run(count, isDone) {
    const deadline = virtualNow() + PATIENCE_MS;
    for (let i = 0; i < count; i++) {
      await new Promise(setImmediate);
      if (isDone()) return;
      if (i > MAX_EVENTS || virtualNow() > deadline || this.#events.length + vi.getTimerCount() === 0)
        throw new Error("A call never ends.");
      if (this.#events.length === 0) vi.advanceTimersToNextTimer();
      else {
        vi.advanceTimersByTime(this.#random.below(4));
        this.#events.splice(this.#random.below(this.#events.length), 1)[0]();
      }
    }
  }
}
