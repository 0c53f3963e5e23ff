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
import { idIfGiven, optionalId, optionsOf, requireCount, requireDelay, requireId, toId } from "../base/arguments.js";
import { invalidArgument, throwIfAborted } from "../base/errors.js";
import { LONG_OPTIONS, type LongOptions, type Tick, ticker } from "../base/progress.js";
import { Node } from "../codec/data.js";
import { NULL_PROTOTYPE_RECORD, RECORD } from "../codec/tags.js";
import { listScopes } from "../storage/scopes.js";
import type { Expiry, ExportSource, Pruned, Usage, Verification } from "../threads/index.js";
import { attachCore, type SaverCore } from "./core.js";
import { about, deltaHistories, type Listings, listTuples } from "./history.js";
import { openCore } from "./open.js";
import {
  type DeleteIdleOptions,
  type EdgeSaverOptions,
  type ImportOptions,
  type ListScopesOptions,
  type ListThreadsOptions,
  type PruneOptions,
  saverOptions,
  type SubscribeThreadsOptions,
  type ThreadInfo,
} from "./options.js";
import { readStart } from "./start.js";
import { captureCheckpoint, captureWrites, configOf, loadListedThread, loadThread, THREAD_ID } from "./tuples.js";
import { nextTextVersion } from "./versions.js";
import { fenceOf, writerOf } from "./writer.js";

function tickerOf(options: LongOptions, method: string): Tick {
  return ticker(optionsOf(options, method, LONG_OPTIONS));
}

/**
 * A LangGraph checkpoint saver on any `Backend`. Each adapter's saver is this class with its backend picked.
 * The constructor does no I/O, and there is nothing to set up.
 *
 * @example
 * const graph = builder.compile({ checkpointer: new EdgeSaver(new MemoryBackend()) });
 */
export class EdgeSaver extends BaseCheckpointSaver {
  readonly #core: SaverCore;
  readonly #threads: SaverCore["threads"];
  readonly #values: SaverCore["values"];
  readonly #listings: Listings = new WeakMap();

  constructor(backend: Backend, options: EdgeSaverOptions = {}) {
    options = saverOptions(options, "A saver", {});
    super(options.serde);
    this.#core = openCore(backend, options, EdgeSaver);
    this.#threads = this.#core.threads;
    this.#values = this.#core.values;
    attachCore(this, this.#core);
  }

  /** The checkpoint that the config names, or the last one of its thread and namespace. */
  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const threadId = optionalId(config?.configurable?.thread_id, THREAD_ID);
    if (threadId === undefined) return undefined;
    return about(threadId, () => readStart(this, this.#core, threadId, config));
  }

  /** Checkpoints, last first, read a page at a time. Without a thread id it goes through one thread after another. */
  list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    return listTuples(this.#core, this.#listings, config, options);
  }

  /** Stores a checkpoint as it is at this call. It resolves once the store has all of it. */
  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const threadId = requireId(config?.configurable?.thread_id, THREAD_ID);
    const fence = fenceOf(config, threadId);
    return about(threadId, async () => {
      try {
        fence?.check?.();
        const writer = writerOf(config, threadId, checkpoint);
        const { ns, id } = await this.#threads.putCheckpoint(threadId, writer, (captureCache) =>
          captureCheckpoint(
            this.#values,
            captureCache,
            config,
            checkpoint,
            fence?.labels ? { ...fence.labels, ...metadata } : metadata,
            newVersions,
          ),
        );
        if (ns === "") fence?.onCheckpoint?.(checkpoint);
        return configOf(threadId, ns, id);
      } catch (error) {
        fence?.onPutError?.(error);
        throw error;
      }
    });
  }

  /** Stores a task's writes as they are at this call. They may come before their checkpoint. */
  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    const threadId = requireId(config?.configurable?.thread_id, THREAD_ID);
    fenceOf(config, threadId)?.check?.(writes);
    return about(threadId, () =>
      this.#threads.putWrites(threadId, writerOf(config, threadId), (captureCache) =>
        captureWrites(this.#values, captureCache, config, writes, taskId, taskPath),
      ),
    );
  }

  /** What LangGraph replays to rebuild DeltaChannels, read in a few round trips however many ancestors there are. */
  override getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    return deltaHistories(this.#core, this.#listings, options);
  }

  /** Versions are numbers, but a thread that came from a saver with text versions goes on with text. */
  override getNextVersion(current: number | undefined): number {
    return typeof current === "string" ? (nextTextVersion(current) as never) : super.getNextVersion(current);
  }

  /** Removes a thread and all its bytes, in one commit. An unknown thread is no error. */
  async deleteThread(threadId: string): Promise<void> {
    await this.#threads.delete(requireId(threadId, "threadId"));
  }

  /**
   * The threads of the store, last used first. It reads no checkpoints.
   *
   * @example
   * for await (const thread of saver.listThreads({ filter: { owner }, limit: 50 })) show(thread.metadata.title);
   */
  async *listThreads(options: ListThreadsOptions = {}): AsyncGenerator<ThreadInfo> {
    options = optionsOf(options, "listThreads", { filter: true, limit: true, after: true, signal: true });
    const matches = this.#values.matcher(options.filter ?? {});
    let left = requireCount(options.limit ?? Infinity, "limit", 0);
    if (left === 0) return;
    const after = options.after && {
      threadId: toId(options.after.threadId, "after.threadId"),
      usedAt: requireCount(new Date(options.after.updatedAt).getTime(), "after.updatedAt", 0),
    };
    for await (const entry of this.#threads.listThreads(after)) {
      throwIfAborted(options.signal);
      const thread = loadListedThread(this.#values, entry);
      if (!matches(thread.metadata)) continue;
      yield thread;
      if (--left === 0) return;
    }
  }

  /**
   * Calls the listener once at the start, and then whenever a thread is created, moved, renamed or deleted, by any
   * saver of this scope. Returns the function that unsubscribes.
   *
   * @example
   * const unsubscribe = saver.subscribeThreads(() => showThreads(saver.listThreads({ limit: 50 })));
   */
  subscribeThreads(listener: () => unknown, options: SubscribeThreadsOptions = {}): () => void {
    if (typeof listener !== "function") throw invalidArgument("subscribeThreads needs a function to call.");
    const { pollMs } = optionsOf(options, "subscribeThreads", { pollMs: true });
    return this.#threads.watchThreads(listener, requireDelay(pollMs ?? 2000, "pollMs"));
  }

  /** One thread as `listThreads` gives it, or `undefined` if there is none. */
  async getThread(threadId: string): Promise<ThreadInfo | undefined> {
    const entry = await this.#threads.getThread(requireId(threadId, "threadId"));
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
      if (!(patch instanceof Node && (patch.tag === RECORD || patch.tag === NULL_PROTOTYPE_RECORD))) {
        throw invalidArgument("metadata must be a plain object.");
      }
      await this.#threads.updateMetadata(id, patch);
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
    await this.#threads.copy(requireId(from, "threadId"), this.#threads, target, tickerOf(options, "copyThread"));
  }

  /**
   * Removes all but the last checkpoints of a thread, and whatever only they needed. What stays reads as before.
   *
   * @example
   * const { bytes } = await saver.pruneThread(threadId, { keepLast: 10 });
   */
  async pruneThread(threadId: string, options: PruneOptions): Promise<Pruned> {
    options = optionsOf(options, "pruneThread", { ...LONG_OPTIONS, keepLast: true });
    const keepLast = requireCount(options.keepLast, "keepLast", 1);
    return this.#threads.prune(requireId(threadId, "threadId"), keepLast, ticker(options));
  }

  /**
   * Deletes threads that nothing has written to for `idleMs`, longest idle first.
   *
   * @example
   * const { deleted, done } = await saver.deleteIdleThreads({ idleMs: 30 * 86_400_000 });
   */
  async deleteIdleThreads(options: DeleteIdleOptions): Promise<Expiry> {
    options = optionsOf(options, "deleteIdleThreads", { ...LONG_OPTIONS, idleMs: true, limit: true });
    const idleMs = requireCount(options.idleMs, "idleMs", 0);
    return this.#threads.deleteIdle(idleMs, requireCount(options.limit ?? 1000, "limit", 1), ticker(options));
  }

  /**
   * A thread as a file that any saver can import. The file is not encrypted, even if the store is.
   *
   * @example
   * const file = await new Response(saver.exportThread(threadId)).blob();
   */
  exportThread(threadId: string, options: LongOptions = {}): ReadableStream<Uint8Array> {
    const checked = (): string => {
      optionsOf(options, "exportThread", LONG_OPTIONS);
      return requireId(threadId, "threadId");
    };
    return this.#threads.export(checked, options);
  }

  /**
   * Makes a thread from an export file, and resolves to its id. A bad file, or an id in use, changes nothing.
   *
   * @example
   * const threadId = await saver.importThread(file, { threadId: newThreadId() });
   */
  async importThread(source: ExportSource, options: ImportOptions = {}): Promise<string> {
    options = optionsOf(options, "importThread", { ...LONG_OPTIONS, threadId: true });
    return this.#threads.import(source, idIfGiven(options.threadId, "threadId"), options);
  }

  /**
   * Measures a thread, or without an id the whole store, by reading it.
   *
   * @example
   * const { bytes, checkpoints } = await saver.usage(threadId);
   */
  async usage(threadId?: string, options: LongOptions = {}): Promise<Usage> {
    return this.#threads.usage(idIfGiven(threadId, "threadId"), tickerOf(options, "usage"));
  }

  /**
   * Reads every record of a thread, and reports those that are missing or damaged.
   *
   * @example
   * const { ok, problems } = await saver.verify(threadId);
   */
  async verify(threadId: string, options: LongOptions = {}): Promise<Verification> {
    return this.#threads.verify(requireId(threadId, "threadId"), tickerOf(options, "verify"));
  }

  /**
   * Erases this saver's scope: its threads and its `EdgeStore` items. Without a scope, it erases only what has none.
   *
   * @example
   * await new D1Saver(env.DB, { scope: userId }).clear();
   */
  async clear(options: LongOptions = {}): Promise<void> {
    await this.#threads.clear(tickerOf(options, "clear"));
  }

  /**
   * The scopes that have been written to and not cleared, in order. Call it on a saver without a scope.
   *
   * @example
   * for await (const scope of saver.listScopes()) await new D1Saver(env.DB, { scope }).deleteIdleThreads({ idleMs });
   */
  async *listScopes(options: ListScopesOptions = {}): AsyncGenerator<string> {
    const { limit, after } = optionsOf(options, "listScopes", { limit: true, after: true });
    yield* listScopes(this.#core.records, optionalId(after, "after"), requireCount(limit ?? Infinity, "limit", 0));
  }

  /** Waits for the writes in flight, then closes the connection and empties the cache. A later call opens them again. */
  async close(): Promise<void> {
    await this.#threads.close();
  }
}
