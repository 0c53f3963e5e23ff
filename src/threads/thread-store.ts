import type { ScopedBackend } from "../backend/scoped.js";
import type { LongOptions, Tick } from "../base/progress.js";
import { CaptureCache } from "../codec/capture.js";
import type { Node } from "../codec/data.js";
import { RecordStore } from "../storage/record-store.js";
import {
  type Existence,
  planMetadata,
  readThread,
  recentThreads,
  type ThreadCursor,
  type ThreadEntry,
  threadIds,
} from "./catalog/catalog.js";
import { clearStore } from "./catalog/clear.js";
import { deleteIdleThreads, deleteThread, type Expiry } from "./catalog/delete.js";
import { storeUsage, threadUsage, type Usage } from "./catalog/usage.js";
import { watchThreads } from "./catalog/watch.js";
import { type ChannelHistory, readDeltaHistory } from "./checkpoints/delta-history.js";
import { listCheckpoints, type ListedTuple, type ListQuery } from "./checkpoints/list.js";
import { renewClaim } from "./checkpoints/plain-claim.js";
import { type CheckpointPut, refuseIfPruned, type WritesPut } from "./checkpoints/plan.js";
import { advanceFooting, type CheckpointCall, noteClaim, CheckpointWriter, type Writer } from "./checkpoints/put.js";
import { readTuple, type Tuple } from "./checkpoints/read.js";
import { type Verification, verifyThread } from "./integrity/verify.js";
import { type Pruned, pruneThread } from "./prune/prune.js";
import { applyRetention, type Retention } from "./prune/retention.js";
import type { Head, StoredHead } from "./schema/head.js";
import type { Address } from "./schema/records.js";
import type { SessionCache } from "./session/cache.js";
import type { Footing } from "./session/footing.js";
import type { ChangeListener } from "./session/notifier.js";
import { type Plan, Session, type SessionOptions } from "./session/session.js";
import { readHead, Snapshot } from "./session/snapshot.js";
import { copyThread, type ExportSource, exportThread, importThread } from "./transfer/transfer.js";

export interface ThreadStoreOptions extends SessionOptions {
  readonly retention: Retention | undefined;
}

/** `moved`: the thread had gone on at the hub, and has been brought level. `taken`: another store is continuing it. */
export type ClaimOutcome = "granted" | "moved" | "taken";

/** A step that is about to be continued. */
export interface StepRequest {
  readonly threadId: string;
  /** The id of the root checkpoint that it follows, and the commit that brought it about. */
  readonly step: string;
  readonly commit: number;
  /** Whether the caller has the thread's lock. */
  readonly isLocked?: boolean;
  readonly signal?: AbortSignal | undefined;
  /** The thread's history as it was when the step was read from it. */
  readonly seen?: Pick<Head["history"], "latest" | "arrived"> | undefined;
}

/**
 * Every operation on threads, with checked arguments and values as `Data`. It knows nothing of LangChain. Operations
 * on a whole thread first wait for the changes that this instance has begun on it.
 */
export class ThreadStore {
  readonly backend: ScopedBackend;
  readonly cache: SessionCache;
  /** Work that was put off, and that `close` does at once. */
  readonly beforeClose: Set<() => Promise<void>> = new Set();
  /** For `replication/` and the rollback, which stay out of this class so that only their users bundle them. */
  readonly internals: { readonly session: Session; readonly retention: Retention | undefined };
  /** Set by the last `syncClient` that was made for this saver. */
  claimAtHub: ((request: StepRequest) => Promise<ClaimOutcome>) | undefined;
  /** Set while a `syncClient` is started. It brings a thread level if the hub answers, and never rejects. */
  declare catchUp: ((threadId: string) => Promise<void>) | undefined;
  readonly #session: Session;
  readonly #writer: CheckpointWriter;

  constructor(records: RecordStore, options: ThreadStoreOptions) {
    this.backend = records.backend;
    this.#session = new Session(records, options);
    this.cache = this.#session.cache;
    this.#writer = new CheckpointWriter(this.#session);
    this.internals = { session: this.#session, retention: options.retention };
  }

  // Checkpoints

  /**
   * The checkpoint with this id, or the last one of the namespace. `known` is that, if the caller has just read it.
   * `footing` is that of a run which starts from it.
   */
  async getCheckpoint(
    threadId: string,
    ns: string,
    id: string | undefined,
    known?: Tuple,
    footing?: Footing,
  ): Promise<Tuple | undefined> {
    const [tuple, head] = known
      ? [known, this.cache.of(threadId).lastSeen]
      : ((await this.read(threadId, async (at) => [await readTuple(at, ns, id), at.firstHead] as const)) ?? []);
    // LangGraph would run the graph on an empty state, and with durability "exit" no put would show that.
    if (footing && head && id !== undefined && !tuple) refuseIfPruned(head, id);
    footing?.moveTo(head);
    if (ns === "") this.#session.recency.stateWasRead(threadId);
    const cache = this.#session.cache.of(threadId);
    // A run reads the state that it continues from, so its first put will be much like this.
    for (const [channel, data] of tuple?.values ?? []) cache.captureCache.set(channel, data);
    return tuple;
  }

  /** Lets the writes land that an earlier plain run has begun, so that this one starts from them. */
  async beginPlainRun(footing: Footing): Promise<void> {
    const { threadId } = footing;
    const cache = this.cache.of(threadId);
    const earlier = cache.footing;
    cache.footing = footing;
    footing.signal?.addEventListener("abort", () => footing.claimedAt && this.#dropClaim(footing));
    await this.#session.drained(threadId);
    earlier?.yieldIfAborted();
    await this.#session.drained(threadId);
  }

  /** Commits nothing but the run's stamp. */
  async claim(footing: Footing): Promise<void> {
    await this.mutate(footing.threadId, (tx) => advanceFooting(tx, { footing })).catch((error: unknown) => {
      footing.noteFailure(error);
      throw error;
    });
  }

  /** Notes that a plain run has been granted a step. Resolves to `false` if the thread has changed since the run read it. */
  keepClaim(footing: Footing, step: string): Promise<boolean> {
    const { threadId, seen } = footing;
    return this.mutate(threadId, (tx) => {
      const isSame = tx.head.incarnation === seen?.incarnation && tx.head.commits === seen.commits + 1;
      if (isSame) {
        noteClaim(tx.head, footing, step);
        tx.touch("write");
        tx.afterCommit(() => renewClaim(this, footing));
      } else tx.abandon();
      return isSame;
    });
  }

  /** If this fails, the claim lapses. */
  #dropClaim({ threadId, claimedAt, stopRenewing }: Footing): void {
    stopRenewing?.();
    this.mutate(threadId, (tx) => {
      if (tx.head.claim?.commit === claimedAt) tx.head.claim = undefined;
      else tx.abandon();
    }).catch(() => {});
  }

  listCheckpoints(threadId: string, query: ListQuery): AsyncGenerator<ListedTuple> {
    return listCheckpoints(this.#session, threadId, query);
  }

  deltaHistory(
    threadId: string,
    ns: string,
    id: string | undefined,
    channels: readonly string[],
  ): Promise<Map<string, ChannelHistory> | undefined> {
    return this.read(threadId, (snapshot) => readDeltaHistory(snapshot, ns, id, channels));
  }

  /** `capture` is called at once, with what the thread last held, so that it can skip copying what is unchanged. */
  async putCheckpoint(
    threadId: string,
    writer: Writer,
    capture: (captureCache: CaptureCache) => CheckpointPut,
  ): Promise<Address> {
    const checkpoint = capture(this.#session.cache.of(threadId).captureCache);
    const { footing } = writer;
    // A run that stores only at its exit puts no input, and no writes before its checkpoint.
    const isUnderWay = footing?.lastWritten !== undefined || checkpoint.cause === "input";
    const movesClaim = writer.movesClaim && isUnderWay && !!this.#session.records.format?.role;
    const put = (call: CheckpointCall): Promise<void> => this.#writer.put(threadId, call);
    await (writer.store ?? put)({ ...writer, movesClaim, checkpoint }, put);
    if (footing && checkpoint.ns === "") {
      footing.reach(checkpoint.id);
      if (movesClaim) renewClaim(this, footing);
      else footing.stopRenewing?.();
    }
    // No saver is told of a breakpoint. It shows in that the run begins no further step.
    if (footing && movesClaim && checkpoint.parent)
      setTimeout(() => footing.lastWritten === checkpoint.parent && this.#dropClaim(footing));
    const { retention } = this.internals;
    if (retention && checkpoint.ns === "") await applyRetention(this.#session, threadId, retention);
    return checkpoint;
  }

  async putWrites(threadId: string, writer: Writer, capture: (captureCache: CaptureCache) => WritesPut): Promise<void> {
    const writes = capture(this.#session.cache.of(threadId).captureCache);
    if (writer.footing && writes.ns === "") writer.footing.lastWritten = writes.id;
    if (writes.writes.length > 0) await this.#writer.put(threadId, { ...writer, writes });
  }

  // The catalog

  threadIds(): AsyncGenerator<string> {
    return threadIds(this.#session.records);
  }

  listThreads(after: ThreadCursor | undefined): AsyncGenerator<ThreadEntry> {
    return recentThreads(this.#session.records, after);
  }

  async getThread(threadId: string): Promise<ThreadEntry | undefined> {
    return readThread(await this.#drained(threadId), threadId);
  }

  updateMetadata(threadId: string, patch: Node, only?: Existence): Promise<void> {
    return this.mutate(threadId, (tx) => planMetadata(tx, this.#session.records, patch, only));
  }

  delete(threadId: string): Promise<void> {
    return deleteThread(this.#session, threadId);
  }

  deleteIdle(idleMs: number, limit: number, tick: Tick): Promise<Expiry> {
    return deleteIdleThreads(this.#session, idleMs, limit, tick);
  }

  /** Erases the whole store, with the records that other layers keep in it. */
  clear(tick: Tick): Promise<void> {
    return clearStore(this.#session, tick);
  }

  watchThreads(listener: () => unknown, pollMs: number): () => void {
    return watchThreads(this.#session, listener, pollMs);
  }

  /** Measures one thread, or without an id the whole store. */
  async usage(threadId: string | undefined, tick: Tick): Promise<Usage> {
    if (threadId === undefined) return storeUsage(this.#session.records, tick);
    return threadUsage(await this.#drained(threadId), threadId, tick);
  }

  // Whole threads

  async prune(threadId: string, keepLast: number, tick: Tick): Promise<Pruned> {
    return pruneThread(await this.#drained(threadId), threadId, keepLast, tick);
  }

  async verify(threadId: string, tick: Tick): Promise<Verification> {
    return verifyThread(await this.#drained(threadId), threadId, tick);
  }

  /** Copies a thread to a free id in this store or another, and resolves to the number of its checkpoints. */
  async copy(from: string, target: ThreadStore, to: string, tick: Tick): Promise<number> {
    return copyThread(await this.#drained(from), from, target.#session, to, tick);
  }

  /** `threadId` is a function so that a bad id, like every other error, fails the stream. */
  export(threadId: () => string, options: LongOptions): ReadableStream<Uint8Array> {
    return exportThread(this.#session, threadId, options);
  }

  /** Resolves to the id of the new thread. */
  import(source: ExportSource, threadId: string | undefined, options: LongOptions): Promise<string> {
    return importThread(this.#session, source, threadId, options);
  }

  async close(): Promise<void> {
    await Promise.all([...this.beforeClose].map((finish) => finish()));
    await this.#session.drained();
    this.#session.cache.clear();
    await this.backend.close();
  }

  // For layers that keep records of their own in a thread

  /** Resolves to `undefined` if there is no such thread. `look` must read at least once, to confirm a cached head. */
  read<T>(threadId: string, look: (snapshot: Snapshot) => Promise<T>, guess?: StoredHead): Promise<T | undefined> {
    return this.#session.read(threadId, look, guess);
  }

  mutate<T>(threadId: string, plan: Plan<T>): Promise<T> {
    return this.#session.mutate(threadId, plan);
  }

  hold<T>(threadId: string, pause: () => Promise<T>): Promise<T> {
    return this.#session.hold(threadId, pause);
  }

  /** The thread's head as it is stored now, or `null` if it has none. */
  async readHead(threadId: string): Promise<StoredHead | null> {
    return (await readHead(this.#session.records, this.#session.cache.of(threadId))).head;
  }

  /** Reports changes to a thread. Those of other savers arrive only where the backend has notices. */
  subscribe(threadId: string, listener: ChangeListener): () => void {
    return this.#session.notifier.subscribe(threadId, listener);
  }

  /** Reports this saver's own changes to any thread, until the function that it returns is called. */
  onCommit(listener: (threadId: string) => void): () => void {
    const { commitListeners } = this.#session.notifier;
    commitListeners.add(listener);
    return () => commitListeners.delete(listener);
  }

  async #drained(threadId: string): Promise<Session> {
    await this.#session.drained(threadId);
    return this.#session;
  }
}
