import { type Intent, readRunState, type RunContext, type RunState } from "../agent/run-state.js";
import { backoffMs, sleep } from "../base/backoff.js";
import { now, uniqueId } from "../base/clock.js";
import { CheckpointError, throwIfAborted } from "../base/errors.js";
import { settle } from "../codec/data.js";
import type { Head } from "../threads/schema/head.js";
import { leaseLeftMs, renewLease } from "../threads/schema/lease.js";
import { readHead } from "../threads/session/snapshot.js";
import type { Transaction } from "../threads/session/transaction.js";
import { changeRun, RUN_GUARDS, type RunChange, type RunNote } from "./record.js";

/** A page that is being replaced can hold its locks a moment longer than the new page takes to start. */
const HANDOVER_MS = 250;

/** What to do if another run holds the thread. `yield` is for recovery, which then has nothing to do. */
export type Patience = "queue" | "reject" | "yield";

/** A decision on a thread: to run it with this intent, or with `ends` only to close the books on its last run. */
export interface Claim {
  readonly intent?: Intent | undefined;
  readonly note?: RunNote | undefined;
  readonly ends?: boolean;
}

/** The notice that tells a run, in any tab, to look whether it has been stopped. */
function stopNotice(threadId: string): string {
  return `stop ${threadId}`;
}

function commit<T>({ engine, writer, threadId }: RunContext, plan: (tx: Transaction) => T): Promise<T> {
  return writer.queue.alone(threadId, () => engine.transact(threadId, plan));
}

async function storable({ values }: RunContext, intent: Intent | undefined): Promise<RunChange["intent"]> {
  if (!intent) return undefined;
  const empty = !intent.start && !intent.breakpoints && !intent.passed && intent.answers.length === 0;
  return empty ? null : settle(values.dump(intent, "input"));
}

/** Takes the thread from its run, wherever that is: from now on its commits are refused. */
export async function revoke(context: RunContext): Promise<void> {
  const { engine, threadId } = context;
  await commit(context, (tx) =>
    tx.head.lease?.token === undefined ? tx.abandon() : changeRun(tx, { note: { outcome: "stopped" } }),
  );
  engine.announce(stopNotice(threadId));
  engine.announce(threadId);
}

/** One run's hold on a thread: its lock where the store has locks, and in any case its token in the head. */
export class RunLock {
  readonly token: string = uniqueId();
  readonly #context: RunContext;
  readonly #leaseMs: number;
  readonly #abort: AbortController;
  /** What must be undone at the end, last first. */
  readonly #undo: (() => unknown)[] = [];

  /** `abort` ends the wait for the thread, and is set off when the thread is lost. */
  constructor(context: RunContext, leaseMs: number, abort: AbortController) {
    this.#context = context;
    this.#leaseMs = leaseMs;
    this.#abort = abort;
  }

  /** Waits for the thread, and asks `decide` what to do with it. Resolves to the claim if a run is to start. */
  async take<C extends Claim>(
    patience: Patience,
    decide: (runState: RunState) => Promise<C | undefined>,
  ): Promise<C | undefined> {
    const context = this.#context;
    const { engine, threadId } = context;
    const { locks } = engine.records.backend;
    const { signal } = this.#abort;
    if (locks && !(await this.#lock(patience))) return this.#busy(patience);
    const guard = locks && RUN_GUARDS.get(locks);
    if (guard) this.#undo.push(await guard());

    for (let waits = 0; ; ) {
      const runState = await readRunState(context, { locked: locks !== undefined });
      const { head, status } = runState;
      throwIfAborted(signal);
      if (head && status.state === "running") {
        if (patience !== "queue") return this.#busy(patience);
        await sleep(Math.min(leaseLeftMs(head) + 1, backoffMs(waits++, 25, 1000)), signal);
        continue;
      }
      const claim = await decide(runState);
      if (!claim) return undefined;
      const holder = { token: this.token, ttlMs: locks ? 0 : this.#leaseMs, indexed: guard !== undefined };
      const change = { holder: claim.ends ? undefined : holder, note: claim.note };
      if (!(await this.#claim(head, { ...change, intent: await storable(context, claim.intent) }))) continue;
      engine.announce(threadId);
      if (claim.ends) return undefined;
      this.#keep(holder.ttlMs);
      return claim;
    }
  }

  /** Resolves to `false` if the thread is no longer as it was seen. */
  #claim(seen: Head | undefined, change: RunChange): Promise<boolean> {
    return commit(this.#context, (tx) => {
      const found = tx.snapshot?.head;
      const unchanged = found?.commits === seen?.commits && found?.incarnation === seen?.incarnation;
      if (unchanged) changeRun(tx, change);
      else tx.abandon();
      // The commit may have landed on an attempt that seemed to fail.
      return unchanged || found?.lease?.token === this.token;
    });
  }

  #busy(patience: Patience): undefined {
    if (patience === "yield") return undefined;
    throw new CheckpointError("thread_busy", 'Another run holds it. Wait for that, or use onBusy: "queue".');
  }

  async #lock(patience: Patience): Promise<boolean> {
    const { engine, threadId } = this.#context;
    const { signal } = this.#abort;
    const acquire = async (): Promise<(() => void) | undefined> =>
      engine.records.backend.locks?.acquire(threadId, { wait: patience === "queue", signal });
    try {
      // Not one request with a time limit: a page that is busy loading would reach the limit on a free lock.
      const unlock =
        (await acquire()) ?? (patience === "yield" ? await sleep(HANDOVER_MS, signal).then(acquire) : undefined);
      if (unlock) this.#undo.push(unlock);
      return unlock !== undefined;
    } catch (cause) {
      throwIfAborted(signal);
      throw new CheckpointError("unavailable", "Its lock could not be taken.", { cause });
    }
  }

  /** Renews a stored lease, and aborts the run as soon as it is known to have lost the thread. */
  #keep(ttlMs: number): void {
    const { engine, threadId } = this.#context;
    const lose = (error: unknown): void => {
      // Any other failure may pass, and the run's own commits will meet it if it does not.
      if (error instanceof CheckpointError && error.code === "lease_lost") this.#abort.abort(error);
    };
    const check = async (): Promise<void> => {
      const { head } = await readHead(engine.records, engine.cache.of(threadId));
      renewLease({ lease: head?.lease }, this.token);
    };
    const unlisten = engine.records.backend.notices?.listen((notice) => {
      if (notice === stopNotice(threadId)) check().catch(lose);
    });
    if (unlisten) this.#undo.push(unlisten);
    if (ttlMs === 0) return;
    const timer = setInterval(() => {
      // Each of the run's commits renews the lease, so a busy run needs no other.
      const lease = engine.cache.of(threadId).head?.lease;
      if (lease?.token === this.token && Math.abs(now() - lease.renewedAt) < ttlMs / 4) return;
      commit(this.#context, (tx) => renewLease(tx.head, this.token)).catch(lose);
    }, ttlMs / 4);
    this.#undo.push(() => clearInterval(timer));
  }

  /** Gives the thread up, and says how the run ended. A run that has lost it changes nothing. */
  async release({ note, intent }: Claim): Promise<void> {
    const context = this.#context;
    const change = { note, intent: await storable(context, intent) };
    await commit(context, (tx) => (tx.head.lease?.token === this.token ? changeRun(tx, change) : tx.abandon()));
    context.engine.announce(context.threadId);
  }

  /** Lets go of the lock, the timer and the listener. */
  async close(): Promise<void> {
    for (const undo of this.#undo.splice(0).reverse()) await undo();
  }
}
