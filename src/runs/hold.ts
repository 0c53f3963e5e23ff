import { sleep } from "../base/backoff.js";
import { now, uniqueId } from "../base/clock.js";
import { CheckpointError, hasCode } from "../base/errors.js";
import { type Head, renewLease, requireLease, type ThreadStore, type Transaction } from "../threads/index.js";
import { BackendLock, sameHead } from "./backend-lock.js";
import { changeRuns, type Holder, type RunChange } from "./change.js";
import { logTiming } from "./log/timing.js";
import { thriftOf } from "./nearby.js";
import { noteOf } from "./note.js";
import type { Run } from "./run.js";
import { supervisorOf } from "./supervision.js";
import { type LocalHold, localHolds } from "./watch.js";

/** How long a page that may be unloading holds back its run's writes: this many pauses of `UNLOAD_PAUSE_MS`. */
const UNLOAD_PAUSES = 10;
const UNLOAD_PAUSE_MS = 500;

/** Makes a commit, in whose transaction it calls `also`. */
export type SharedCommit = (also: (tx: Transaction) => Promise<void>) => Promise<void>;

const cancelled = (): CheckpointError => new CheckpointError("aborted", "The run was cancelled.");
const stolen = (): CheckpointError => new CheckpointError("lease_lost", "Another call took this run's lock.");

/**
 * One process's exclusive hold on a thread, for one run. It is a fencing token in the head, backed by a lock where the
 * store has locks, and otherwise by a lease that it keeps renewing.
 */
export class Hold implements LocalHold {
  token: string = uniqueId();
  /** Present while the page may be going away, and resolves if it stays. A failure may then be the browser's doing. */
  unloading: Promise<void> | undefined;
  /** The thread's head and its current run, as last seen. Read them only once `take` has succeeded. */
  head!: Head;
  run!: Run;
  /** Resolves when the cancels that have stopped its graph are stored. */
  cancelStored: Promise<unknown> | undefined;
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #ttlMs: number;
  readonly #lock: BackendLock | undefined;
  readonly #lost = new AbortController();
  readonly #stop = new AbortController();
  /** What `close` must undo, in reverse order. */
  readonly #cleanups: (() => unknown)[] = [];
  #isSupervised = false;
  #isStopAsked = false;
  #stopWatching: (() => void) | undefined;
  #nextLook: ReturnType<typeof setTimeout> | undefined;

  constructor(threads: ThreadStore, threadId: string, leaseMs: number) {
    const { locks } = threads.backend;
    this.#threads = threads;
    this.#threadId = threadId;
    this.#ttlMs = locks ? 0 : leaseMs;
    this.#lock = locks && new BackendLock(locks, threads, threadId, () => this.noteFailure(stolen()));
  }

  /** Aborts when the graph must stop: the run is cancelled, its caller has aborted it, or the hold is lost. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Aborts when another process has taken the thread, or the thread is deleted. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Whether the hold is lost, while nobody has asked the run to stop. */
  get isOnlyLost(): boolean {
    return this.lost.aborted && !this.#isStopAsked;
  }

  abort(reason: unknown): void {
    this.#isStopAsked = true;
    this.#stop.abort(reason);
  }

  abortFor(storing: Promise<unknown>): void {
    this.cancelStored = Promise.allSettled([this.cancelStored, storing]);
    this.abort(cancelled());
  }

  /** Takes the backend's lock, if it has locks. Resolves to `false` if a live run has it. */
  async lock(signal: AbortSignal | undefined): Promise<boolean> {
    if (!this.#lock) return true;
    const unlock = await this.#lock.acquire(signal);
    if (unlock) this.#cleanups.push(unlock);
    return unlock !== undefined;
  }

  /**
   * Makes a change that was decided on `seen`, and holds the thread if a run is then current. Resolves to `false` if
   * the thread has changed since.
   */
  async take(seen: Head | undefined, plan: (change: RunChange) => unknown): Promise<boolean> {
    const supervisor = supervisorOf(this.#threads.backend.shared);
    if (supervisor) this.#cleanups.push(await supervisor.beforeRun());
    this.#isSupervised = supervisor !== undefined;
    if (this.#lock?.lost) return false;
    const head = await this.#threads.mutate(this.#threadId, async (tx) => {
      const found = tx.snapshot?.head;
      if (sameHead(found, seen)) {
        await changeRuns(tx, (change) => ((change.holder = this.#holder), plan(change)));
        return tx.head;
      }
      tx.abandon();
      // An earlier attempt may have taken effect, although it seemed to fail.
      return found?.lease?.token === this.token ? found : undefined;
    });
    if (!head) return false;
    this.#lock?.succeeded();
    this.head = head;
    if (head.lease?.token === this.token) this.#watch(head);
    return true;
  }

  get isHeld(): boolean {
    return this.#stopWatching !== undefined;
  }

  /** Changes the run, and lets go of the thread if the run has then ended. Throws if the hold is lost. */
  change<T>(plan: (change: RunChange) => T | Promise<T>, commit?: SharedCommit): Promise<T> {
    return this.#change(this.token, plan, commit);
  }

  /** As `change`, with a new fencing token, so that whatever the stopped graph still writes is refused. */
  refence<T>(plan: (change: RunChange) => T): Promise<T> {
    return this.#change(uniqueId(), plan);
  }

  /** Takes note of a head that a read or a write beside the run has seen. */
  observe(head: Head | null): void {
    if (!this.isHeld || (head?.incarnation === this.head.incarnation && head.commits < this.head.commits)) return;
    try {
      requireLease(head, this.token);
    } catch (error) {
      return this.noteFailure(error);
    }
    this.head = head as Head;
    this.run = noteOf(this.#threadId, head).run ?? this.run;
    if (this.run.cancel) this.abort(cancelled());
  }

  /** Looks for a cancel soon, where no notice would tell of one. A run that shows words but logs none needs this. */
  lookSoon(): void {
    if (this.#threads.backend.notices) return;
    this.#nextLook ??= setTimeout(() => {
      this.#nextLook = undefined;
      this.#look();
    }, logTiming(this.#threads).flushMs);
  }

  /** Aborts the run if a read or write beside it shows that it has lost the thread. */
  noteFailure(error: unknown): void {
    // Any other failure may be transient. If it is not, the run's own commits will meet it.
    if (!this.isHeld || !hasCode(error, "lease_lost")) return;
    this.#lost.abort(error);
    this.#stop.abort(error);
  }

  /** Frees the backend's lock, and the timers and listeners. */
  async close(): Promise<void> {
    this.#stopWatching?.();
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
  }

  get #holder(): Holder {
    return { token: this.token, ttlMs: this.#ttlMs, indexed: this.#isSupervised };
  }

  async #change<T>(
    token: string,
    plan: (change: RunChange) => T | Promise<T>,
    commit: SharedCommit = (also) => this.#threads.mutate(this.#threadId, also),
  ): Promise<T> {
    const old = this.token;
    // The watch would take this commit's own head for the loss of the thread.
    this.#stopWatching?.();
    let { head } = this;
    let result!: T;
    try {
      await commit(async (tx) => {
        if (tx.head.lease?.token !== token) requireLease(tx.head, old);
        result = await changeRuns(tx, (change) => {
          change.holder = { ...this.#holder, token, indexed: false };
          return plan(change);
        });
        head = tx.head;
      });
      this.token = token;
      this.head = head;
      return result;
    } finally {
      if (this.head.lease?.token === this.token) this.#watch(this.head);
    }
  }

  #look(): void {
    this.#threads.readHead(this.#threadId).then(
      (head) => this.observe(head),
      () => {},
    );
  }

  /**
   * A browser fails the requests of a page that is being left, and a node may turn that into a result. So the saver's
   * queue for the thread is held up until the page is gone, or has evidently stayed.
   */
  async #holdWrites(): Promise<void> {
    await this.#threads.hold(this.#threadId, async () => {
      // Several short pauses, because time in a "Leave this page?" dialog must not count.
      for (let i = 0; i < UNLOAD_PAUSES; i++) await sleep(UNLOAD_PAUSE_MS);
    });
    this.unloading = undefined;
  }

  /** Renews a stored lease, and aborts the run as soon as it is known to be cancelled or to have lost the thread. */
  #watch(head: Head): void {
    const threads = this.#threads;
    const threadId = this.#threadId;
    const { token } = this;
    const renew = (): void => {
      // Each of the run's commits renews the lease, so only a quiet run needs this.
      const { renewedAt = 0, ttlMs = 0 } = this.head.lease ?? {};
      const quarterMs = this.#ttlMs / 4;
      if (ttlMs - Math.abs(now() - renewedAt) > 3 * quarterMs) return;
      threads
        .mutate(threadId, (tx) => {
          renewLease(tx.head, token);
          tx.head.lease &&= { ...tx.head.lease, ttlMs: Math.round((3 + thriftOf(threads)) * quarterMs) };
        })
        .catch((error) => token === this.token && this.noteFailure(error));
    };
    const unsubscribe = threads.subscribe(threadId, (changed) =>
      changed === undefined ? this.#look() : this.observe(changed),
    );
    const unlisten = threads.backend.shared.onUnload?.(() => {
      this.unloading ??= this.#holdWrites();
    });
    const timer = this.#ttlMs > 0 ? setInterval(renew, this.#ttlMs / 4) : undefined;
    localHolds(threads).set(threadId, this);
    this.#stopWatching = () => {
      this.#stopWatching = undefined;
      if (localHolds(threads).get(threadId) === this) localHolds(threads).delete(threadId);
      unsubscribe();
      unlisten?.();
      if (timer !== undefined) clearInterval(timer);
      if (this.#nextLook !== undefined) clearTimeout(this.#nextLook);
      this.#nextLook = undefined;
    };
    this.observe(head);
    // A theft during the hold's own commit went unnoticed, because the watch was off.
    if (this.#lock?.lost) this.noteFailure(stolen());
  }
}
