import type { Locks } from "../backend/backend.js";
import { backoffMs, sleep } from "../base/backoff.js";
import { CheckpointError, throwIfAborted } from "../base/errors.js";
import type { Head, ThreadStore } from "../threads/index.js";
import { localHolds, perSaver } from "./watch.js";

/** How long a lock may be held with no holder in the head. A live process starts its run or lets go sooner. */
const GRACE_MS = 2000;

/** It doubles with each theft from a saver, or two callers that are slow to start could steal from each other for ever. */
const graceOf = /* @__PURE__ */ perSaver(() => ({ ms: GRACE_MS }));

type Unlock = () => void;

/** Whether two heads are the same state of a thread. */
export function sameHead(a: Head | null | undefined, b: Head | null | undefined): boolean {
  return a?.commits === b?.commits && a?.incarnation === b?.incarnation;
}

/** Takes a lock if it is free. */
export function tryLock(locks: Locks, name: string, onLost?: () => void): Promise<Unlock | undefined> {
  return locks.acquire(name, { wait: false, onLost }).catch((cause: unknown) => {
    if (cause instanceof CheckpointError) throw cause;
    throw new CheckpointError("unavailable", "Its lock could not be taken.", { cause });
  });
}

/**
 * A thread's lock in the backend, which shows that the holder is alive. A frozen tab keeps its lock even after its run
 * was cancelled, so a lock that stays held with no holder in the head is stolen. That is safe, since only the fencing
 * token lets a run write.
 */
export class BackendLock {
  /** Whether the lock has been stolen. */
  lost = false;
  readonly #locks: Locks;
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #onLost: () => void;

  constructor(locks: Locks, threads: ThreadStore, threadId: string, onLost: () => void) {
    this.#locks = locks;
    this.#threads = threads;
    this.#threadId = threadId;
    this.#onLost = () => {
      this.lost = true;
      graceOf(threads).ms *= 2;
      onLost();
    };
  }

  /** Resolves to `undefined` if a run holds the thread. It waits for a process that is only looking, or letting go. */
  async acquire(signal: AbortSignal | undefined): Promise<Unlock | undefined> {
    let seen: Head | null | undefined;
    for (let waits = 0, waitedMs = 0; ; waits++) {
      throwIfAborted(signal);
      const unlock = await tryLock(this.#locks, this.#threadId, this.#onLost);
      if (unlock) return unlock;
      const head = await this.#threads.readHead(this.#threadId);
      // This saver's own run keeps the lock until its cancel is stored, and that cancel may be waiting behind the caller.
      if (head?.lease?.token !== undefined || localHolds(this.#threads).get(this.#threadId)?.cancelStored)
        return undefined;
      if (!sameHead(head, seen)) waitedMs = 0;
      seen = head;
      if (this.#locks.steal && waitedMs >= graceOf(this.#threads).ms && (await this.#elect(head))) {
        return this.#locks.steal(this.#threadId, { onLost: this.#onLost });
      }
      const delayMs = backoffMs(waits, 2, 250);
      await sleep(delayMs, signal);
      waitedMs += delayMs;
    }
  }

  /** Notes that its holder has had the time to take the thread. */
  succeeded(): void {
    graceOf(this.#threads).ms = GRACE_MS;
  }

  /** Picks one of several waiters by an empty commit, which also restarts the others' grace periods. */
  #elect(seen: Head | null): Promise<boolean> {
    return this.#threads.mutate(this.#threadId, (tx) => {
      const unchanged = sameHead(tx.snapshot?.head, seen);
      if (!unchanged || !seen) tx.abandon();
      return unchanged;
    });
  }
}
