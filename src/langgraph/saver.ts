import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  type PendingWrite,
} from "@langchain/langgraph-checkpoint";
import type { Backend } from "../backend/backend.js";
import { optionalId, requireCount, requireId, toId } from "../base/arguments.js";
import { inThread, invalidArgument, throwIfAborted } from "../base/errors.js";
import { type LongOptions, ticker } from "../base/progress.js";
import { type Data, Node, settle } from "../codec/data.js";
import { BARE_RECORD, RECORD } from "../codec/tags.js";
import { Cipher } from "../storage/cipher.js";
import { Records } from "../storage/storage.js";
import { readThread, recentThreads, threadIds, updateMetadata } from "../threads/catalog/catalog.js";
import { deleteIdleThreads, deleteThread, type Expiry } from "../threads/catalog/delete.js";
import { storeUsage, threadUsage, type Usage } from "../threads/catalog/usage.js";
import { readHistory } from "../threads/checkpoints/delta-history.js";
import { listThread } from "../threads/checkpoints/list.js";
import { readTuple } from "../threads/checkpoints/read.js";
import { Writer } from "../threads/checkpoints/writer.js";
import { type Verification, verifyThread } from "../threads/integrity/verify.js";
import { type Pruned, pruneThread } from "../threads/prune/prune.js";
import { Engine } from "../threads/session/session.js";
import { copyThread, type ExportSource, exportThread, importThread } from "../threads/transfer/transfer.js";
import { INTERNALS } from "./internals.js";
import type {
  DeleteIdleOptions,
  EdgeSaverOptions,
  ImportOptions,
  ListThreadsOptions,
  PruneOptions,
  Retention,
  ThreadInfo,
} from "./options.js";
import {
  captureCheckpoint,
  captureWrites,
  checkpointIdOf,
  configOf,
  inOrder,
  loadThread,
  loadTuple,
  loadWrites,
  namespaceOf,
  THREAD_ID,
  tokenOf,
} from "./tuples.js";
import { Values } from "./values.js";

const MIB = 1024 * 1024;
/** A prune reads the whole thread, so retention lets this many checkpoints pile up at least. */
const MIN_PRUNE_INTERVAL = 32;

/** Runs `work` at once, and names the thread in what it throws. */
async function about<T>(threadId: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw inThread(error, threadId);
  }
}

/**
 * A LangGraph checkpoint saver on any `Backend`. The savers for IndexedDB, Durable Objects, D1 and memory are this
 * class with a backend picked. The constructor does no I/O, and there is nothing to set up.
 *
 * @example
 * const graph = builder.compile({ checkpointer: new EdgeSaver(new MemoryBackend()) });
 */
export class EdgeSaver extends BaseCheckpointSaver {
  readonly #engine: Engine;
  readonly #writer: Writer;
  readonly #values: Values;
  readonly #retention: Retention | undefined;

  constructor(backend: Backend, options: EdgeSaverOptions = {}) {
    super(options.serde);
    if (typeof backend?.read !== "function" || typeof backend.commit !== "function" || !backend.limits) {
      throw invalidArgument("EdgeSaver needs a Backend: an object with read, commit and limits.");
    }
    const maxSize = requireCount(options.maxValueBytes ?? 32 * MIB, "maxValueBytes", 1);
    const cacheBytes = requireCount(options.cacheBytes ?? 16 * MIB, "cacheBytes", 0);
    if (options.retention) requireCount(options.retention.keepLast, "retention.keepLast", 1);
    const cipher = options.encryption ? new Cipher(options.encryption.key) : undefined;
    this.#engine = new Engine(new Records(backend, cipher), { cacheBytes, maxSize });
    this.#writer = new Writer(this.#engine);
    this.#values = new Values(maxSize, options.types, options.serde);
    this.#retention = options.retention;
    INTERNALS.set(this, { engine: this.#engine, writer: this.#writer, values: this.#values });
  }

  /** The checkpoint that the config names, or the last one of its thread and namespace. */
  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const threadId = optionalId(config?.configurable?.thread_id, THREAD_ID);
    if (threadId === undefined) return undefined;
    return about(threadId, async () => {
      const [ns, id] = [namespaceOf(config), checkpointIdOf(config)];
      const tuple = await this.#engine.view(threadId, (snapshot) => readTuple(snapshot, ns, id));
      const cache = this.#engine.cache.of(threadId);
      if (ns === "") cache.midRun = false;
      if (!tuple) return undefined;
      // A run reads the state that it goes on from, so its first put will be much like this.
      for (const [channel, data] of tuple.values) cache.hints.set(channel, data);
      return loadTuple(this.#values, threadId, tuple);
    });
  }

  /** Checkpoints, last first, read a page at a time. Without a thread id it goes through one thread after another. */
  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id, checkpoint_ns } = config?.configurable ?? {};
    const only = optionalId(thread_id, THREAD_ID);
    const matches = options.filter && Object.keys(options.filter).length > 0 && this.#values.matcher(options.filter);
    const query = {
      ns: checkpoint_ns === undefined || checkpoint_ns === null ? undefined : namespaceOf(config),
      id: checkpointIdOf(config),
      before: checkpointIdOf(options.before),
      filter: matches ? async (data: Data) => matches((await this.#values.load([data]))[0]) : undefined,
    };
    let limit = requireCount(options.limit ?? Infinity, "limit", 0);
    for await (const threadId of only === undefined ? threadIds(this.#engine.records) : [only]) {
      if (limit === 0) return;
      for await (const tuple of listThread(this.#engine, threadId, { ...query, limit })) {
        limit--;
        yield await about(threadId, () => loadTuple(this.#values, threadId, tuple));
      }
    }
  }

  /** Stores a checkpoint as it is at this call. It resolves once the store has all of it. */
  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const threadId = requireId(config?.configurable?.thread_id, THREAD_ID);
    return about(threadId, async () => {
      const cache = this.#engine.cache.of(threadId);
      const put = captureCheckpoint(this.#values, cache.hints, config, checkpoint, metadata, newVersions);
      await this.#writer.queue.push(threadId, { token: tokenOf(config, threadId), checkpoint: put });
      if (this.#retention && put.ns === "") await this.#retain(threadId, this.#retention);
      return configOf(threadId, put.ns, put.id);
    });
  }

  async #retain(threadId: string, { keepLast, onError = console.warn }: Retention): Promise<void> {
    const unpruned = this.#engine.cache.of(threadId).head?.unpruned ?? 0;
    if (unpruned >= Math.max(keepLast, MIN_PRUNE_INTERVAL))
      await this.pruneThread(threadId, { keepLast }).catch(onError);
  }

  /** Stores a task's writes as they are at this call. They may come before their checkpoint. */
  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    const threadId = requireId(config?.configurable?.thread_id, THREAD_ID);
    return about(threadId, async () => {
      const put = captureWrites(this.#values, this.#engine.cache.of(threadId).hints, config, writes, taskId, taskPath);
      if (writes.length > 0) await this.#writer.queue.push(threadId, { token: tokenOf(config, threadId), writes: put });
    });
  }

  /** What LangGraph replays to rebuild DeltaChannels, read in a few round trips however many ancestors there are. */
  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const { config, channels } = options;
    const threadId = optionalId(config?.configurable?.thread_id, THREAD_ID);
    const histories = new Map(channels.map((channel): [string, DeltaChannelHistory] => [channel, { writes: [] }]));
    if (threadId === undefined || channels.length === 0) return Object.fromEntries(histories);
    return about(threadId, async () => {
      const [ns, id] = [namespaceOf(config), checkpointIdOf(config)];
      const stored = await this.#engine.view(threadId, (snapshot) => readHistory(snapshot, ns, id, channels));
      for (const [channel, { seed, steps }] of stored ?? []) {
        const writes = await loadWrites(this.#values, steps.flatMap(inOrder));
        histories.set(channel, seed ? { writes, seed: (await this.#values.load(seed))[0] } : { writes });
      }
      return Object.fromEntries(histories);
    });
  }

  /** Removes a thread and all its bytes, in one commit. An unknown thread is no error. */
  async deleteThread(threadId: string): Promise<void> {
    const id = requireId(threadId, "threadId");
    await this.#writer.queue.alone(id, () => deleteThread(this.#engine, id));
  }

  /**
   * The threads of the store, last used first. It reads no checkpoints.
   *
   * @example
   * for await (const thread of saver.listThreads({ filter: { owner }, limit: 50 })) show(thread.metadata.title);
   */
  async *listThreads(options: ListThreadsOptions = {}): AsyncGenerator<ThreadInfo> {
    const matches = this.#values.matcher(options.filter ?? {});
    let left = requireCount(options.limit ?? Infinity, "limit", 0);
    if (left === 0) return;
    const after = options.after && {
      threadId: toId(options.after.threadId, "after.threadId"),
      usedAt: requireCount(new Date(options.after.updatedAt).getTime(), "after.updatedAt", 0),
    };
    for await (const entry of recentThreads(this.#engine.records, after)) {
      throwIfAborted(options.signal);
      const thread = loadThread(this.#values, entry);
      if (!matches(thread.metadata)) continue;
      yield thread;
      if (--left === 0) return;
    }
  }

  /** One thread as `listThreads` gives it, or `undefined` if there is none. */
  async getThread(threadId: string): Promise<ThreadInfo | undefined> {
    const entry = await readThread(this.#engine, await this.#afterCalls(threadId));
    return entry && loadThread(this.#values, entry);
  }

  /**
   * Merges fields into a thread's metadata, and removes those set to `undefined`. It creates a thread that does not
   * exist yet, and does not count as a use of one that does.
   *
   * @example
   * await saver.updateThread(threadId, { title: "Trip to Lisbon" });
   */
  async updateThread(threadId: string, metadata: Record<string, unknown>): Promise<void> {
    const id = requireId(threadId, "threadId");
    return about(id, async () => {
      const patch = this.#values.capture(metadata, "metadata");
      if (!(patch instanceof Node && (patch.tag === RECORD || patch.tag === BARE_RECORD))) {
        throw invalidArgument("metadata must be a plain object.");
      }
      this.#writer.noteUse();
      await this.#writer.queue.alone(id, async () => updateMetadata(this.#engine, id, (await settle(patch)) as Node));
    });
  }

  /**
   * Copies a thread, with its history and metadata, to an id that is free. The copy shares nothing with its source.
   *
   * @example
   * await saver.copyThread(threadId, newThreadId());
   */
  async copyThread(from: string, to: string, options: LongOptions = {}): Promise<void> {
    const target = requireId(to, "The target's id");
    await copyThread(this.#engine, await this.#afterCalls(from), this.#engine, target, ticker(options));
    this.#writer.noteUse();
  }

  /**
   * Removes all but the last checkpoints of a thread, and whatever only they needed. What stays reads as before.
   *
   * @example
   * const { bytes } = await saver.pruneThread(threadId, { keepLast: 10 });
   */
  async pruneThread(threadId: string, options: PruneOptions): Promise<Pruned> {
    const keepLast = requireCount(options?.keepLast, "keepLast", 1);
    return pruneThread(this.#engine, this.#writer, await this.#afterCalls(threadId), keepLast, ticker(options));
  }

  /**
   * Deletes threads that nothing has written to for `idleMs`, longest idle first.
   *
   * @example
   * const { deleted, done } = await saver.deleteIdleThreads({ idleMs: 30 * 86_400_000 });
   */
  async deleteIdleThreads(options: DeleteIdleOptions): Promise<Expiry> {
    const idleMs = requireCount(options?.idleMs, "idleMs", 0);
    return deleteIdleThreads(this.#engine, idleMs, requireCount(options.limit ?? 1000, "limit", 1), ticker(options));
  }

  /**
   * A thread as a file that any saver can import. The file is not encrypted, even if the store is.
   *
   * @example
   * const file = await new Response(saver.exportThread(threadId)).blob();
   */
  exportThread(threadId: string, options: LongOptions = {}): ReadableStream<Uint8Array> {
    return exportThread(this.#engine, () => this.#afterCalls(threadId), options);
  }

  /**
   * Makes a thread from an export file, and resolves to its id. A bad file, or an id in use, changes nothing.
   *
   * @example
   * const threadId = await saver.importThread(file, { threadId: newThreadId() });
   */
  async importThread(source: ExportSource, options: ImportOptions = {}): Promise<string> {
    const target = options.threadId === undefined ? undefined : requireId(options.threadId, "threadId");
    const threadId = await importThread(this.#engine, source, target, options);
    this.#writer.noteUse();
    return threadId;
  }

  /**
   * Measures a thread, or without an id the whole store, by reading it.
   *
   * @example
   * const { bytes, checkpoints } = await saver.usage(threadId);
   */
  async usage(threadId?: string, options: LongOptions = {}): Promise<Usage> {
    if (threadId === undefined) return storeUsage(this.#engine, ticker(options));
    return threadUsage(this.#engine, await this.#afterCalls(threadId), ticker(options));
  }

  /**
   * Reads every record of a thread, and reports those that are missing or damaged.
   *
   * @example
   * const { ok, problems } = await saver.verify(threadId);
   */
  async verify(threadId: string, options: LongOptions = {}): Promise<Verification> {
    return verifyThread(this.#engine, await this.#afterCalls(threadId), ticker(options));
  }

  /** Waits for the writes in flight, then lets go of the connection and the cache. A later call opens them again. */
  async close(): Promise<void> {
    await this.#writer.queue.drained();
    this.#engine.cache.clear();
    await this.#engine.records.backend.close?.();
  }

  /** Checks a thread's id, and resolves to it once the writes that this saver has begun on it have ended. */
  async #afterCalls(threadId: string): Promise<string> {
    const id = requireId(threadId, "threadId");
    return this.#writer.queue.alone(id, async () => id);
  }
}
