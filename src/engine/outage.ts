import { sleep } from "../base/backoff.js";
import { hasCode } from "../base/errors.js";
import { isPerRequest, type RetryPolicy } from "../runs/index.js";
import type { ThreadStore } from "../threads/index.js";

/** With the saver's own retries between them, the pauses come to about two minutes, which outlasts a failover. */
const MAX_PAUSES = 30;
const PAUSE_MS = 1000;

/** Whether the saver has given up on a failure that its backend calls transient. */
export function isOutage({ backend }: ThreadStore, error: unknown): boolean {
  return hasCode(error, "storage_failed") && backend.classify(error.cause) === "passing";
}

/** Lets a run or its reader wait for a store that is down, where `retry` is on. */
export class OutageWait {
  readonly #threads: ThreadStore;
  readonly #retry: RetryPolicy;
  readonly #signal: AbortSignal | undefined;
  #pauses = 0;

  constructor(threads: ThreadStore, retry: RetryPolicy, signal: AbortSignal | undefined) {
    this.#threads = threads;
    this.#retry = retry;
    this.#signal = signal;
  }

  /** Resolves when it is time to try again. It throws the error if that is no outage, or the outage has lasted too long. */
  async after(error: unknown): Promise<void> {
    const threads = this.#threads;
    // A request that has only so many queries would spend them all.
    if (!isOutage(threads, error) || isPerRequest(threads) || !this.#retry(error)) throw error;
    if (++this.#pauses > MAX_PAUSES) throw error;
    await sleep(PAUSE_MS, this.#signal);
  }

  /** Repeats a call until the store lets it succeed. */
  async repeat<T>(call: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        await this.after(error);
      }
    }
  }
}
