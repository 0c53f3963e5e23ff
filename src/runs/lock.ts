import { backoffMs, sleep } from "../base/backoff.js";
import { now, uniqueId } from "../base/clock.js";
import { CheckpointError, hasCode, throwIfAborted } from "../base/errors.js";
import { type Head, leaseLeftMs, renewLease, requireLease, type ThreadStore } from "../threads/index.js";
import { BackendLock, sameHead } from "./backend-lock.js";
import { hasHeld, noteOf, wasStopped } from "./note.js";
import { changeRun, readRun, type RunChange, type RunHolder, type StoredRun } from "./record.js";
import type { SupervisedLocks } from "./supervision.js";

/** A page that is being replaced can hold its locks a moment longer than the new page takes to start. */
const HANDOVER_MS = 250;

/** How long a page that may be unloading holds back its run's writes: this many pauses of `UNLOAD_PAUSE_MS`. */
const UNLOAD_PAUSES = 10;
const UNLOAD_PAUSE_MS = 500;

/**
 * What to do if another run holds the thread. The last two give up without an error: `skip` is for recovery, and
 * `ifFree` first waits for a run that has already ended to let go of its lock.
 */
export type BusyPolicy = "queue" | "interrupt" | "reject" | "skip" | "ifFree";

/** The change to commit once the thread is free. */
export interface Claim extends RunChange {
  /** Only records the change, and starts no run. */
  readonly ends?: boolean | undefined;
}

export interface Revocation {
  /** Says that the caller will close the run next, so that its readers wait for that. */
  readonly closing?: boolean | undefined;
  /** The id of the run to stop. Any other is left alone. */
  readonly only?: string | undefined;
}

/** Takes the thread from its run, wherever that is, so that its commits are refused. Resolves to whether there was one. */
export function revokeRun(
  threads: ThreadStore,
  threadId: string,
  { closing, only }: Revocation = {},
): Promise<boolean> {
  return threads.mutate(threadId, async (tx) => {
    const isMeant = only === undefined || noteOf(threadId, tx.head).logged.some(({ id }) => id === only);
    const held = tx.head.lease?.token !== undefined && isMeant;
    if (held) await changeRun(tx, undefined, { note: { outcome: "stopped", closing } });
    else tx.abandon();
    return held;
  });
}

/** Resolves when the lease in this head has expired or been renewed, which shows whether its run is dead or alive. */
export async function untilLeaseChanges(
  threads: ThreadStore,
  threadId: string,
  seen: Head,
  signal: AbortSignal,
): Promise<void> {
  for (let waits = 0; leaseLeftMs(seen) > 0; waits++) {
    if ((await threads.readHead(threadId))?.lease?.renewedAt !== seen.lease?.renewedAt) return;
    await sleep(Math.min(leaseLeftMs(seen) + 1, backoffMs(waits, 25, 1000)), signal);
  }
}

/**
 * One run's exclusive hold on a thread. It is a fencing token in the head, backed by a lock where the store has locks,
 * and otherwise by a lease that the run keeps renewing.
 */
export class RunLock {
  readonly token: string = uniqueId();
  /** Whether it has stopped another run to get the thread. */
  interrupted = false;
  /** Whether the page has begun to unload during the run. A failure may then be the browser's doing. */
  unloading = false;
  /** The thread's head as the run last saw it. Read it only once the run has the thread. */
  head!: Head;
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #leaseMs: number;
  readonly #abort: AbortController;
  /** What `close` must undo, in reverse order. */
  readonly #cleanups: (() => unknown)[] = [];
  #holder: RunHolder | undefined;
  #stopWatching: (() => void) | undefined;

  /** Aborting `abort` ends the wait for the thread. The lock aborts it in turn when the run loses the thread. */
  constructor(threads: ThreadStore, threadId: string, leaseMs: number, abort: AbortController) {
    this.#threads = threads;
    this.#threadId = threadId;
    this.#leaseMs = leaseMs;
    this.#abort = abort;
  }

  /** Waits for the thread, and asks `decide` what to do with it. Resolves to the claim if a run is to start. */
  async acquire<C extends Claim>(
    onBusy: BusyPolicy,
    decide: (run: StoredRun | undefined) => Promise<C | undefined>,
  ): Promise<C | undefined> {
    const { locks, shared } = this.#threads.backend;
    const { signal } = this.#abort;
    const lock = locks && new BackendLock(locks, this.#threads, this.#threadId, signal, () => this.#onLockLost());
    if (lock && !(await this.#lock(lock, onBusy))) return refuseBusy(onBusy);
    const supervisor = (shared.locks as SupervisedLocks | undefined)?.supervisor;
    if (supervisor) this.#cleanups.push(await supervisor.beforeRun());
    const holder = { token: this.token, ttlMs: locks ? 0 : this.#leaseMs, indexed: supervisor !== undefined };

    for (let waits = 0; ; ) {
      const run = await readRun(this.#threads, this.#threadId, { locked: locks !== undefined });
      throwIfAborted(signal);
      if (lock?.lost) {
        // It was stolen before the run began, so the call asks for it again.
        if (await this.#lock(lock, onBusy)) continue;
        return refuseBusy(onBusy);
      }
      if (run?.busy) {
        if (onBusy === "interrupt") await this.#interrupt();
        else if (onBusy !== "queue") return refuseBusy(onBusy);
        else await sleep(Math.min(leaseLeftMs(run.head) + 1, backoffMs(waits++, 25, 1000)), signal);
        continue;
      }
      const claim = await decide(run);
      throwIfAborted(signal);
      if (!claim) return undefined;
      if (!(await this.#commit(run?.head, claim.ends ? undefined : holder, claim))) continue;
      if (claim.ends) return undefined;
      this.#holder = holder;
      this.#watch(holder.ttlMs);
      return claim;
    }
  }

  /** Changes the state of the run, which keeps the thread. Throws if it has lost it. */
  update(change: RunChange): Promise<void> {
    return this.#threads.mutate(this.#threadId, (tx) => {
      requireLease(tx.head, this.token);
      return changeRun(tx, this.#holder, change);
    });
  }

  /** Gives up the thread, and records how the run ended. A run that has lost the thread changes nothing. */
  async release(change: RunChange): Promise<void> {
    this.#stopWatching?.();
    this.head = await this.#threads.mutate(this.#threadId, async (tx) => {
      if (tx.head.lease?.token === this.token) await changeRun(tx, undefined, change);
      else tx.abandon();
      return tx.abandoned ? this.head : tx.head;
    });
  }

  /** Aborts the run if a read or write beside it shows that it has lost the thread. */
  noteFailure(error: unknown): void {
    // Any other failure may be transient. If it is not, the run's own commits will meet it.
    if (this.#stopWatching && hasCode(error, "lease_lost")) this.#abort.abort(error);
  }

  /** Whether a run that has lost the thread was stopped, as opposed to taken over after a crash or deleted. */
  async wasRevoked(): Promise<boolean> {
    const head = await this.#threads.readHead(this.#threadId).catch(() => null);
    return head !== null && wasStopped(this.#threadId, head, this.token);
  }

  /** Frees the backend's lock, and the timer and listener. */
  async close(): Promise<void> {
    this.#stopWatching?.();
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
  }

  /** Resolves to `false` if the thread has changed since `seen`. */
  #commit(seen: Head | undefined, holder: RunHolder | undefined, change: RunChange): Promise<boolean> {
    return this.#threads.mutate(this.#threadId, async (tx) => {
      const found = tx.snapshot?.head;
      const unchanged = sameHead(found, seen);
      if (unchanged) await changeRun(tx, holder, change);
      else tx.abandon();
      this.head = unchanged ? tx.head : (found ?? tx.head);
      if (unchanged || !found || !hasHeld(this.#threadId, found, this.token)) return unchanged;
      // An earlier attempt took effect, although it seemed to fail. Another would store the call's input twice.
      if (found.lease?.token !== this.token) {
        this.#abort.abort(new CheckpointError("lease_lost", "This run lost the thread as it began."));
      }
      return true;
    });
  }

  async #lock(lock: BackendLock, onBusy: BusyPolicy): Promise<boolean> {
    const { signal } = this.#abort;
    const acquire = async (wait: boolean): Promise<boolean> => {
      const unlock = await lock.acquire(wait).catch((cause: unknown) => {
        throwIfAborted(signal);
        if (cause instanceof CheckpointError) throw cause;
        throw new CheckpointError("unavailable", "Its lock could not be taken.", { cause });
      });
      if (unlock) this.#cleanups.push(unlock);
      return unlock !== undefined;
    };
    if (await acquire(onBusy === "queue")) return true;
    // Two tries, not one with a timeout: a page that is busy loading would time out even on a free lock.
    if (onBusy === "skip") return sleep(HANDOVER_MS, signal).then(() => acquire(false));
    for (let waits = 0; onBusy === "ifFree"; waits++) {
      if ((await this.#threads.readHead(this.#threadId))?.lease?.token !== undefined) return false;
      await sleep(backoffMs(waits, 2, 100), signal);
      if (await acquire(false)) return true;
    }
    if (onBusy !== "interrupt") return false;

    const granted = acquire(true);
    granted.catch(() => {});
    try {
      // Calls that were already waiting get the lock first, and each of their runs is stopped in turn.
      for (let waits = 0; ; waits++) {
        await this.#interrupt();
        if (await Promise.race([granted, sleep(backoffMs(waits, 10, 100), signal)])) return true;
      }
    } catch (error) {
      this.#abort.abort(error);
      await granted.catch(() => {});
      throw error;
    }
  }

  async #interrupt(): Promise<void> {
    if (await revokeRun(this.#threads, this.#threadId, { closing: true })) this.interrupted = true;
  }

  #onLockLost(): void {
    this.noteFailure(new CheckpointError("lease_lost", "Another call took this run's lock."));
  }

  /**
   * A browser fails the requests of a page that is being left, and a node may turn that into a result. So the saver's
   * queue for the thread is held up until the page is gone, or has evidently stayed.
   */
  async #holdWrites(): Promise<void> {
    this.unloading = true;
    await this.#threads.hold(this.#threadId, async () => {
      // Several short pauses, because time in a "Leave this page?" dialog must not count.
      for (let i = 0; i < UNLOAD_PAUSES; i++) await sleep(UNLOAD_PAUSE_MS);
    });
  }

  /** Renews a stored lease, and aborts the run as soon as it is known to have lost the thread. */
  #watch(ttlMs: number): void {
    const threads = this.#threads;
    const threadId = this.#threadId;
    let renewedAt = now();
    const onError = (error: unknown): void => this.noteFailure(error);
    const check = async (head: Head | null | undefined): Promise<void> => {
      const current = head === undefined ? await threads.readHead(threadId) : head;
      ({ renewedAt } = requireLease(current, this.token));
      if (current && current.commits > this.head.commits) this.head = current;
    };
    const renew = (): void => {
      // Each of the run's commits renews the lease, so only a quiet run needs this.
      if (Math.abs(now() - renewedAt) < ttlMs / 4) return;
      threads.mutate(threadId, (tx) => renewLease(tx.head, this.token)).catch(onError);
    };
    const unsubscribe = threads.subscribe(threadId, (head) => void check(head).catch(onError));
    let holding: Promise<unknown> | undefined;
    const unlisten = threads.backend.shared.onUnload?.(() => {
      holding ??= this.#holdWrites().then(() => (holding = undefined));
    });
    const timer = ttlMs > 0 ? setInterval(renew, ttlMs / 4) : undefined;
    this.#stopWatching = () => {
      this.#stopWatching = undefined;
      unsubscribe();
      unlisten?.();
      if (timer !== undefined) clearInterval(timer);
    };
  }
}

function refuseBusy(onBusy: BusyPolicy): undefined {
  if (onBusy === "skip" || onBusy === "ifFree") return undefined;
  throw new CheckpointError("thread_busy", 'Another run holds it. Wait for that, or use onBusy: "queue".');
}
