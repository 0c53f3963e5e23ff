// A clock for Node that jumps to the next timer whenever nothing else is left to do.
import { AsyncResource } from "node:async_hooks";
import { uuid6 } from "@langchain/langgraph-checkpoint";
// In Vitest 4.1, `TestRunner.setTestFn` is the getter by mistake.
import { getFn, setFn } from "@vitest/runner";
import { aroundEach, expect, vi } from "vitest";
import { uniqueId } from "../../src/base/clock.js";
import { seeded } from "./seeded.js";

/** These finish outside the promise queue, so the clock has to wait for them. */
const NATIVE = [
  [crypto.subtle, ["decrypt", "digest", "encrypt", "importKey"]],
  [Blob.prototype, ["arrayBuffer"]],
] as const;

/** Vitest's fake timers would fire those of one instant with no promise settled between them, and lose their context. */
class Timers {
  #now = Date.now();
  /** In the order in which they fire. */
  #queue = [];

  set(repeats: boolean, callback, ms, ...args) {
    const timer = {
      fire: AsyncResource.bind(() => callback(...args)),
      // Node treats every delay that is out of range as one millisecond.
      ms: ms >= 1 && ms < 2 ** 31 ? Math.trunc(ms) : 1,
      repeats,
      ref: () => timer,
      unref: () => timer,
    };
    this.#schedule(timer);
    return timer;
  }

  clear(timer): void {
    this.#queue = this.#queue.filter((entry) => entry.timer !== timer);
  }

  fireNext(): void {
    if (this.#queue.length === 0) return;
    const { at, timer } = this.#queue.shift();
    vi.setSystemTime((this.#now = at));
    if (timer.repeats) this.#schedule(timer);
    timer.fire();
  }

  #schedule(timer): void {
    const at = this.#now + timer.ms;
    this.#queue.splice(this.#queue.findLastIndex((entry) => entry.at <= at) + 1, 0, { at, timer });
  }
}

/** Stands in for `vi.waitFor`, which waits in real time while the clock would race ahead. */
async function waitFor(check, options = {}) {
  const { interval = 50, timeout = 1000 } = typeof options === "number" ? { timeout: options } : options;
  for (let waited = 0; ; waited += interval) {
    try {
      return await check();
    } catch (error) {
      if (waited >= timeout) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}

/** Likewise for `expect.poll`. `path` is what follows it, such as `not.toBe`. */
function poll(read, options = {}, path = []) {
  async function check(args) {
    const assertion = expect(await read(), options.message);
    await path
      .slice(0, -1)
      .reduce((chain, key) => chain[key], assertion)
      [path.at(-1)](...args);
  }
  return new Proxy(() => {}, {
    get: (_, key) => poll(read, options, [...path, key]),
    apply: (_, __, args) => waitFor(() => check(args), options),
  });
}

/** Ids count on from the last one while the clock is behind it, which would let one test's time reach the next. */
function resetIds(): void {
  const now = Date.now();
  vi.setSystemTime(1);
  uniqueId();
  uuid6(0);
  vi.setSystemTime(now);
}

/** Starts the clock, and returns the function that puts every global back. Timers that are left then never fire. */
function start(): () => void {
  const undo = [];
  function replace(owner, key: string, value): void {
    const old = Object.getOwnPropertyDescriptor(owner, key);
    undo.push(() => (old ? Object.defineProperty(owner, key, old) : delete owner[key]));
    owner[key] = value;
  }

  vi.useFakeTimers({ toFake: ["Date"] });
  resetIds();
  const timers = new Timers();
  for (const kind of ["Timeout", "Interval"]) {
    const clearReal = globalThis[`clear${kind}`];
    replace(globalThis, `set${kind}`, (...args) => timers.set(kind === "Interval", ...args));
    replace(globalThis, `clear${kind}`, (timer) => (timer?.fire ? timers.clear(timer) : clearReal(timer)));
  }
  replace(AbortSignal, "timeout", (ms: number) => {
    const controller = new AbortController();
    setTimeout(
      () => controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError")),
      ms,
    );
    return controller.signal;
  });
  replace(expect, "poll", poll);
  replace(vi, "waitFor", waitFor);

  // The jitter of a backoff decides which timer comes first. CLOCK_SEED tries another order.
  const random = seeded(Number(process.env.CLOCK_SEED ?? 1));
  replace(Math, "random", () => random.below(2 ** 30) / 2 ** 30);

  let working = 0;
  for (const [owner, names] of NATIVE) {
    for (const name of names) {
      const native = owner[name];
      replace(owner, name, function (...args) {
        working++;
        return native.apply(this, args).finally(() => working--);
      });
    }
  }
  // Node 24's own stream would wait for an immediate, in which the clock moves on.
  replace(Blob.prototype, "stream", function (this: Blob) {
    const pull = async (controller) => {
      if (this.size > 0) controller.enqueue(new Uint8Array(await this.arrayBuffer()));
      controller.close();
    };
    return new ReadableStream({ pull });
  });

  // An immediate runs only once all promises and streams have come to rest.
  let pump = setImmediate(function turn() {
    pump = setImmediate(turn);
    if (working === 0) timers.fireNext();
  });

  return () => {
    clearImmediate(pump);
    for (const step of undo) step();
    resetIds();
    vi.useRealTimers();
  };
}

/** Puts each test of the enclosing `describe` on a virtual clock, with its hooks. */
export function useVirtualClock(): void {
  aroundEach(async (runTest, { task }) => {
    // The timeout counts in virtual time too. A test that hangs fails at once, and none passes by waiting for an hour.
    const test = getFn(task);
    setFn(task, () => {
      const error = new Error(`The test did not end within ${task.timeout} ms on the virtual clock.`);
      let timer;
      const late = new Promise((_, reject) => (timer = setTimeout(reject, task.timeout, error)));
      return Promise.race([test(), late]).finally(() => clearTimeout(timer));
    });
    const stop = start();
    try {
      await runTest();
    } finally {
      stop();
      setFn(task, test);
    }
  });
}
