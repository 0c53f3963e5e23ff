import { equalBytes } from "../../base/bytes.js";
import { isRefusal, retryIfStale, StaleError } from "../../base/conflict.js";
import { inThread } from "../../base/errors.js";
import { type BatchPolicy, Queue } from "../../base/queue.js";
import { RecordStore } from "../../storage/record-store.js";
import type { Data } from "../../codec/data.js";
import type { Tuple } from "../checkpoints/read.js";
import type { StoredHead } from "../schema/head.js";
import type { CheckpointRecord } from "../schema/records.js";
import { newStampBase } from "../schema/journal.js";
import { extendTrail } from "../schema/trail.js";
import { SessionCache, ThreadCache } from "./cache.js";
import { ChangeNotifier, DUE_NOTICE, THREAD_LIST } from "./notifier.js";
import { Priority } from "./priority.js";
import { RecencyTracker } from "./recency.js";
import { readHead, Snapshot } from "./snapshot.js";
import { changesList, type HeadChange, swapHeads } from "./swap.js";
import { Transaction } from "./transaction.js";

/** Describes a change by calling the transaction's methods. It runs again if another writer commits first. */
export type Plan<T> = (tx: Transaction) => Promise<T> | T;

/** Removes what a thread's runs hold of checkpoints that are gone. Resolves to `false` if more is left for another commit. */
export type ForgetRuns = (tx: Transaction, snapshot: Snapshot) => Promise<boolean>;

/**
 * The ids of the root checkpoints that need their parent for an approval whose call is still to be made, starting with
 * `record`. Its `metadata`, and the names of the `channels` that any checkpoint holds, spare most threads a `read`.
 */
export type FindCarriers = (
  record: CheckpointRecord,
  metadata: Data,
  channels: Readonly<Record<string, unknown>>,
  read: (id: string) => Promise<Tuple | undefined>,
) => Promise<string[]>;

export interface SessionOptions {
  readonly cacheBytes: number;
  readonly maxSize: number;
  readonly forgetRuns: ForgetRuns;
  readonly findCarriers?: FindCarriers | undefined;
}

/**
 * One saver's access to threads: `read` for a consistent view, `mutate` for a change. Both start again when another
 * writer gets in the way.
 */
export class Session {
  readonly records: RecordStore;
  readonly cache: SessionCache;
  readonly recency: RecencyTracker = new RecencyTracker();
  readonly notifier: ChangeNotifier;
  /** The size of the largest value that this saver accepts. */
  readonly maxSize: number;
  readonly forgetRuns: ForgetRuns;
  readonly findCarriers: FindCarriers | undefined;
  readonly #queue = new Queue();

  constructor(records: RecordStore, options: SessionOptions) {
    this.records = records;
    this.cache = new SessionCache(options.cacheBytes);
    this.notifier = new ChangeNotifier(records.backend.notices);
    this.maxSize = options.maxSize;
    this.forgetRuns = options.forgetRuns;
    this.findCarriers = options.findCarriers;
  }

  /**
   * Resolves to `undefined` if there is no such thread. `look` must read at least once, to confirm a cached head.
   * `guess` is a head to try if this saver has yet to see one, which saves a round trip if it is right.
   */
  read<T>(threadId: string, look: (snapshot: Snapshot) => Promise<T>, guess?: StoredHead): Promise<T | undefined> {
    return this.retrying(threadId, async (cache) => {
      const guessed = cache.head === undefined && !cache.lastSeen ? (guess ?? cache.guessHead?.()) : undefined;
      guess = undefined;
      const head = guessed ?? cache.head ?? (await readHead(this.records, cache)).head;
      // A guess may be another database's head, so its snapshot is pinned to those very bytes.
      return head ? look(new Snapshot(this.records, cache, head, head === guessed)) : undefined;
    });
  }

  /**
   * Changes a thread, creating it if need be: waits for this saver's earlier changes to it, plans against its head,
   * and commits. With a warm cache that is one round trip.
   */
  mutate<T>(threadId: string, plan: Plan<T>): Promise<T> {
    return this.#queue.alone(threadId, () => this.transact(threadId, plan));
  }

  /** As `mutate`, but jobs that wait together share one transaction. */
  mutateInBatch<Job>(
    threadId: string,
    job: Job,
    policy: BatchPolicy<Job>,
    plan: (tx: Transaction, jobs: readonly Job[]) => Promise<void>,
  ): Promise<void> {
    return this.#queue.batch(threadId, job, policy, (jobs) => this.transact(threadId, (tx) => plan(tx, jobs)));
  }

  /**
   * Swaps the heads of some threads in one atomic commit, or throws `StaleError`. No head is written anywhere else,
   * so whatever must follow every change to a thread belongs at the end of this method.
   */
  async commit(changes: readonly HeadChange[]): Promise<(StoredHead | null)[]> {
    const heads = await swapHeads(
      this.records,
      changes.map((change) => this.#withAncestry(change)),
    );
    if (!heads) {
      for (const { threadId } of changes) this.cache.of(threadId).head = undefined;
      throw new StaleError();
    }
    changes.forEach((change, i) => {
      const { threadId } = change;
      const head = heads[i] ?? null;
      const cache = this.cache.of(threadId);
      cache.committed(change.from?.head, head);
      cache.lastWritten = head;
      if (!head) this.cache.drop(threadId);
      this.recency.committed(change);
      this.notifier.committed(threadId, head);
      if (change.from?.due !== head?.lease?.due) this.notifier.committed(DUE_NOTICE, null);
    });
    if (changes.some(changesList)) this.notifier.committed(THREAD_LIST, null);
    return heads;
  }

  #withAncestry(change: HeadChange): HeadChange {
    const { threadId, from, to } = change;
    const cache = this.cache.of(threadId);
    const own = equalBytes(from?.head, cache.lastWritten?.bytes) ? cache.lastWritten : undefined;
    // A commit that seems to fail may have taken effect, and a stretch must not branch.
    cache.lastWritten = undefined;
    if (own?.incarnation !== to?.incarnation) cache.stampBase = undefined;
    const stampBase = this.records.format?.role && (cache.stampBase ??= newStampBase());
    return { ...change, stampBase, to: to && { ...to, trail: extendTrail((own ?? to).trail, Boolean(own)) } };
  }

  /** Runs `work` until it does not throw `StaleError`, and names the thread in any other error. */
  async retrying<T>(threadId: string, work: (cache: ThreadCache) => Promise<T>): Promise<T> {
    try {
      return await retryIfStale(() => work(this.cache.of(threadId)));
    } catch (error) {
      throw inThread(error, threadId);
    } finally {
      this.cache.trim(threadId);
    }
  }

  /** Keeps this saver's later changes to a thread waiting until `pause` has ended. */
  hold<T>(threadId: string, pause: () => Promise<T>): Promise<T> {
    return this.#queue.alone(threadId, pause);
  }

  /** Resolves when the changes that this saver has begun have ended: those to one thread, or else all. */
  drained(threadId?: string): Promise<void> {
    return this.#queue.drained(threadId);
  }

  /** As `mutate`, for a caller that is inside `hold`. */
  async transact<T>(threadId: string, plan: Plan<T>): Promise<T> {
    const priority = new Priority(this.records, threadId);
    let attempts = 0;
    try {
      return await this.retrying(threadId, async (cache) => {
        const first = attempts++ === 0;
        const cached = first ? cache.head : undefined;
        if (cached !== undefined) return this.#attempt(cache, cached, plan, priority, true);
        const base = first ? (await readHead(this.records, cache)).head : await priority.afterLostRace(cache);
        return this.#attempt(cache, base, plan, priority, false);
      });
    } finally {
      await priority.release();
    }
  }

  async #attempt<T>(
    cache: ThreadCache,
    base: StoredHead | null,
    plan: Plan<T>,
    priority: Priority,
    fromCache: boolean,
  ): Promise<T> {
    const { records, recency } = this;
    const commit = (change: HeadChange): Promise<(StoredHead | null)[]> =>
      priority.guard(change, (guarded) => this.commit([guarded]));
    const tx = new Transaction({ records, recency, commit }, cache, base);
    // A commit confirms the cached head. A decision not to commit must confirm it by a read.
    const confirm = async (): Promise<void> => {
      if (fromCache && (await readHead(records, cache)).head !== base) throw new StaleError();
    };
    let result: T;
    try {
      result = await plan(tx);
    } catch (error) {
      if (isRefusal(error)) await confirm();
      throw error;
    }
    await (tx.abandoned ? confirm() : tx.commit());
    return result;
  }
}
