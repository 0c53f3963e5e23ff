import { now } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { activeThreads, dueEntries, type DueEntry, isSwept, localHolds, nextLook, perSaver } from "../../runs/index.js";
import { DUE_NOTICE, headKey, type ThreadStore } from "../../threads/index.js";
import { allowanceOf, mayStartAnother } from "../allowance.js";
import { type IdleTimer, idleTimer, keepsTimers, type Timers, timersOf } from "./timers.js";

const RETRY_MS = 10_000;
/** How often to look for what other processes have added, where the store does not tell. */
const POLL_MS = 60_000;
const MAX_AT_ONCE = 16;
/** The name of its timer. The others are named by their threads. */
const TIMER = "";

type Task = [key: string, run: () => Promise<void>];

export interface Worker {
  readonly graphs: readonly string[];
  /** Does all that is due on a thread. */
  readonly recover: (threadId: string) => Promise<void>;
  /** As `recover`, but leaves alone a report that another process has just begun to deliver. */
  readonly adopt: (threadId: string) => Promise<void>;
  readonly leaseMs: number;
  readonly onError: (error: unknown) => void;
}

/** Gives the saver's servers what is due, and what a dead process has left: when asked, and where timers last, by itself. */
export class Scheduler {
  readonly #threads: ThreadStore;
  /** By the keys of their entries. */
  readonly #working = new Map<string, Promise<void>>();
  /** The latest server for each set of graphs, and the latest of all. */
  readonly #workers = new Map<string, Worker>();
  #worker!: Worker;
  #unsubscribe: (() => void) | undefined;
  readonly #timers: Timers;
  readonly #setTimer = idleTimer();
  #clearPoll: (() => void) | undefined;
  #isWatching = false;
  #isLooking = false;
  #isOutdated = false;
  #sweptAt = 0;
  #sweepMs = POLL_MS;

  constructor(threads: ThreadStore) {
    this.#threads = threads;
    this.#timers = timersOf(threads);
  }

  serve(worker: Worker): void {
    this.#workers.set(JSON.stringify(worker.graphs), (this.#worker = worker));
    if (!keepsTimers() || this.#isWatching) return;
    this.#threads.beforeClose.add(this.#stop);
    this.#clearPoll ??= this.#setTimer(() => this.#watch(), 0);
  }

  /** Whether any server of this saver has a graph. The others then leave its work alone, and do not fail it. */
  serves(graph: string | undefined): boolean {
    return [...this.#workers.values()].some(({ graphs }) => graphs.includes(graph as string));
  }

  /** Call it once the saver's allowance has counted the request. */
  beginRequest(): void {
    if (keepsTimers()) this.#watch();
  }

  /** Resolves when all that is due now has ended, or waits again. `tickScope` is called for each scope that has something. */
  async tick(tickScope: (scope: string) => Promise<void>): Promise<void> {
    const started = new Map<string, Promise<void>>();
    for await (const [key, task] of this.#tasks(now(), tickScope)) {
      if (started.has(key)) continue;
      const { work } = await this.#start(key, task);
      started.set(key, work);
      if (!(await mayStartAnother(this.#threads, work))) return;
    }
    await Promise.all(started.values());
  }

  /** Resolves when the work has ended that a sweep has begun on this thread, if any. */
  async adopted(threadId: string): Promise<void> {
    const [key] = this.#adoption(threadId);
    await this.#working.get(key);
  }

  async *#tasks(time: number, tickScope: (scope: string) => Promise<void>): AsyncGenerator<Task> {
    const { records } = this.#threads.internals.session;
    const inScopes = records.backend.scope === undefined;
    const ofScope = (scope: string): Task => [`scope ${scope}`, () => tickScope(scope)];
    for (const index of inScopes ? (["own", "scopes"] as const) : (["own"] as const)) {
      for await (const entry of dueEntries(records, index, time))
        yield entry.scope === undefined ? [entry.key, () => this.#work(entry)] : ofScope(entry.scope);
    }
    if (!isSwept(records)) return;
    for await (const [threadId, scope] of activeThreads(records, inScopes))
      yield scope === undefined ? this.#adoption(threadId) : ofScope(scope);
  }

  #adoption(threadId: string): Task {
    const task = async (): Promise<void> => {
      for (const { adopt } of this.#workers.values()) await adopt(threadId);
    };
    return [`thread ${threadId}`, task];
  }

  /** Offers the servers each thread that another process has been working on, since that process may be dead. */
  async #sweep(): Promise<void> {
    const threads = this.#threads;
    const time = now();
    let sweepMs = POLL_MS;
    for await (const [threadId] of activeThreads(threads.internals.session.records, false)) {
      if (localHolds(threads).has(threadId)) continue;
      sweepMs = this.#worker.leaseMs;
      await this.#start(...this.#adoption(threadId));
    }
    this.#sweepAfter(time, sweepMs);
  }

  #sweepAfter(time: number, ms: number): void {
    this.#sweptAt = time;
    this.#sweepMs = Math.min(ms, POLL_MS);
  }

  get #untilSweepMs(): number {
    if (!this.#isWatching || !isSwept(this.#threads.internals.session.records)) return Infinity;
    return Math.max(0, this.#sweepMs - Math.abs(now() - this.#sweptAt));
  }

  #watch(): void {
    if (this.#isWatching) return;
    const threads = this.#threads;
    const { notices, scope } = threads.backend;
    this.#unsubscribe ??= threads.subscribe(DUE_NOTICE, () => this.#lookSoon());
    threads.beforeClose.add(this.#stop);
    // A saver for one user of a database is often made for one request, which must not leave a poll behind.
    if (!notices && scope !== undefined && allowanceOf(threads).requests < 2) return;
    this.#isWatching = true;
    // The runs that a deploy has cut off keep their leases for that long, and their clients may come back to cancel them.
    this.#sweepAfter(now(), this.#worker.leaseMs);
    this.#lookSoon(true);
  }

  readonly #stop = async (): Promise<void> => {
    this.#threads.beforeClose.delete(this.#stop);
    this.#unsubscribe?.();
    this.#clearPoll?.();
    this.#unsubscribe = this.#clearPoll = undefined;
    this.#isWatching = false;
  };

  /** Many calls during one look make one more. */
  #lookSoon(isFirst: boolean = false): void {
    this.#isOutdated = true;
    if (this.#isLooking) return;
    this.#isLooking = true;
    const look = async (): Promise<void> => {
      while (this.#isOutdated && this.#unsubscribe) {
        this.#isOutdated = false;
        await this.#look();
      }
    };
    const onFailure = (error: unknown): unknown => {
      // The store may be unusable here, as during prerendering. A later request reports that, and starts the watch again.
      if (isFirst && !hasCode(error, "storage_failed")) return this.#stop();
      if (!isFirst) this.#worker.onError(error);
      return this.#lookAgain(now() + RETRY_MS);
    };
    void look()
      .finally(() => (this.#isLooking = false))
      .catch(onFailure);
  }

  async #look(): Promise<void> {
    if (this.#untilSweepMs === 0) await this.#sweep();
    const lookedAt = now();
    const { time, isOverdue } = await nextLook(this.#threads.internals.session.records, ["own"], lookedAt, RETRY_MS);
    this.#lookAgain(time);
    if (isOverdue) await this.#startDue(lookedAt);
  }

  #lookAgain(time: number | undefined): void {
    if (!this.#unsubscribe) return;
    this.#timers.set(TIMER, time, () => this.#lookSoon());
    this.#clearPoll?.();
    // A sweep that is still due has failed, and must not be repeated at once.
    const sweepMs = this.#untilSweepMs || RETRY_MS;
    const pollMs = Math.min(sweepMs, this.#isWatching && !this.#threads.backend.notices ? POLL_MS : Infinity);
    if (pollMs < Infinity) this.#clearPoll = Scheduler.#pollLater(new WeakRef(this), this.#setTimer, pollMs);
  }

  /** With nothing due, a poll does not keep a saver that the application has dropped. */
  static #pollLater(scheduler: WeakRef<Scheduler>, setTimer: IdleTimer, ms: number): () => void {
    return setTimer(() => {
      const own = scheduler.deref();
      if (own) own.#lookSoon();
    }, ms);
  }

  async #startDue(time: number): Promise<void> {
    for await (const entry of dueEntries(this.#threads.internals.session.records, "own", time))
      await this.#start(entry.key, () => this.#work(entry));
  }

  /** Resolves once there is room for the task, and it has begun. Its failure holds up no other. */
  async #start(key: string, task: () => Promise<void>): Promise<{ readonly work: Promise<void> }> {
    const working = this.#working;
    while (working.size >= MAX_AT_ONCE && !working.has(key)) await Promise.race(working.values());
    const work =
      working.get(key) ??
      task()
        .catch(this.#worker.onError)
        .finally(() => working.delete(key));
    working.set(key, work);
    return { work };
  }

  async #work({ key, time, threadId }: DueEntry): Promise<void> {
    for (const { recover } of this.#workers.values()) await recover(threadId);
    if (!threadId || this.#threads.cache.of(threadId).head?.lease?.due === time) return;
    // The deletion of a damaged thread cannot find its entry.
    const { records } = this.#threads.internals.session;
    const [entry, head] = (await records.read([key, headKey(threadId)])).values;
    if (entry && !head) await records.commit({ expect: [{ key: headKey(threadId), value: head }], deletes: [key] });
  }
}

export const schedulerOf: (threads: ThreadStore) => Scheduler = /* @__PURE__ */ perSaver(
  (threads) => new Scheduler(threads),
);
