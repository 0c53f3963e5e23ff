import type { Locks } from "../backend/backend.js";
import { sleep } from "../base/backoff.js";
import type { Head, ThreadStore } from "../threads/index.js";

const POLL_MS = 250;
/** How many polls a lock may be held with no run in the head. A live holder starts its run or lets go sooner. */
const GRACE_POLLS = 8;

type Unlock = () => void;

/** Whether two heads are the same state of a thread. */
export function sameHead(a: Head | null | undefined, b: Head | null | undefined): boolean {
  return a?.commits === b?.commits && a?.incarnation === b?.incarnation;
}

/**
 * A thread's lock in the backend. A frozen tab keeps its lock even after its run was stopped, so a lock that stays held
 * with no run in the head is stolen. That is safe, since only the fencing token lets a run write.
 */
export class BackendLock {
  /** Whether the lock has been stolen since it was last acquired. */
  lost = false;
  readonly #locks: Locks;
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #signal: AbortSignal;
  readonly #onLost: () => void;
  #gracePolls = GRACE_POLLS;

  constructor(locks: Locks, threads: ThreadStore, threadId: string, signal: AbortSignal, onLost: () => void) {
    this.#locks = locks;
    this.#threads = threads;
    this.#threadId = threadId;
    this.#signal = signal;
    this.#onLost = () => {
      this.lost = true;
      // Otherwise two callers that are slow to start could steal from each other for ever.
      this.#gracePolls *= 2;
      onLost();
    };
  }

  /** Without `wait`, it resolves to `undefined` if a run holds the thread. */
  async acquire(wait: boolean): Promise<Unlock | undefined> {
    this.lost = false;
    if (!this.#locks.steal) return this.#request(wait, this.#signal);
    return wait ? this.#waitOrSteal() : ((await this.#request(false, this.#signal)) ?? this.#takeIfUnused());
  }

  #request(wait: boolean, signal: AbortSignal): Promise<Unlock | undefined> {
    return this.#locks.acquire(this.#threadId, { wait, signal, onLost: this.#onLost });
  }

  async #waitOrSteal(): Promise<Unlock | undefined> {
    const leave = new AbortController();
    const { signal } = leave;
    this.#signal.throwIfAborted();
    this.#signal.addEventListener("abort", () => leave.abort(this.#signal.reason), { signal });
    const granted = this.#request(true, signal);
    // If the store cannot be read, the caller keeps its place in line.
    const stuck = this.#untilStuck(signal).catch(() => granted);
    await Promise.race([granted, stuck]).finally(() => leave.abort());
    // The lock may have been granted just as the caller left the line.
    return (await granted.catch(() => undefined)) ?? this.#steal();
  }

  /** Resolves when the thread has had no run and no change for the whole grace period. */
  async #untilStuck(signal: AbortSignal): Promise<void> {
    let seen: Head | null | undefined;
    for (let polls = 0; ; ) {
      await sleep(POLL_MS, signal);
      const head = await this.#threads.readHead(this.#threadId);
      polls = head?.lease?.token === undefined && sameHead(head, seen) ? polls + 1 : 0;
      seen = head;
      if (polls >= this.#gracePolls && !signal.aborted && (await this.#elect(head))) return;
    }
  }

  /** For a caller that does not queue: any sign of a run means that the thread is busy. */
  async #takeIfUnused(): Promise<Unlock | undefined> {
    const seen = await this.#threads.readHead(this.#threadId);
    if (seen?.lease?.token !== undefined) return undefined;
    for (let polls = 0; polls < this.#gracePolls; polls++) {
      await sleep(POLL_MS, this.#signal);
      if (!sameHead(seen, await this.#threads.readHead(this.#threadId))) return undefined;
      const unlock = await this.#request(false, this.#signal);
      if (unlock) return unlock;
    }
    return (await this.#elect(seen)) ? this.#steal() : undefined;
  }

  /** Picks one of several waiters by an empty commit, which also restarts the others' grace periods. */
  #elect(seen: Head | null): Promise<boolean> {
    return this.#threads.mutate(this.#threadId, (tx) => {
      const unchanged = sameHead(tx.snapshot?.head, seen);
      if (!unchanged || !seen) tx.abandon();
      return unchanged;
    });
  }

  async #steal(): Promise<Unlock | undefined> {
    this.#signal.throwIfAborted();
    return this.#locks.steal?.(this.#threadId, { onLost: this.#onLost });
  }
}
