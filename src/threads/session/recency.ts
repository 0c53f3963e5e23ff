import { now, uniqueId } from "../../base/clock.js";
import type { Head } from "../schema/head.js";
import { recencyKeyOf } from "../schema/recency.js";
import type { HeadChange } from "./swap.js";

/** How far a thread's place in the list of threads may lag during one long run. */
const MAX_LAG_MS = 60_000;

/**
 * How a change uses its thread. Each kind keeps the thread from idle expiry.
 * - `write` leaves its place in the list of threads as it is.
 * - `step` continues a run, which normally has the thread at the front already.
 * - `start` moves it to the front.
 */
export type Use = "write" | "step" | "start";

/** Decides when a thread moves to the front of the list. D1 bills each row, so that is once a run, not once a step. */
export class RecencyTracker {
  /** The thread that this saver last moved to the front. */
  #front: string | undefined;

  touch(threadId: string, { activity }: Head, use: Use): void {
    const time = now();
    activity.updatedAt = time;
    const isAtFront = this.#front === threadId && Math.abs(time - activity.usedAt) <= MAX_LAG_MS;
    if (use === "write" || (use === "step" && isAtFront)) return;
    activity.usedAt = time;
    activity.usedTie = uniqueId();
  }

  /** A resumed run has no input checkpoint, so the read of its state is the only sign that it has begun. */
  stateWasRead(threadId: string): void {
    if (this.#front === threadId) this.#front = undefined;
  }

  committed({ threadId, from, to }: HeadChange): void {
    if (to && recencyKeyOf(to) !== from?.recencyKey) this.#front = threadId;
  }
}
