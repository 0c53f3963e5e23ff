import {
  BaseStore,
  type Operation,
  type OperationResults,
  type PutOperation,
  type SearchItem,
} from "@langchain/langgraph-checkpoint";
import { nestedOptions, optionsOf, requireCount } from "../../base/arguments.js";
import { now } from "../../base/clock.js";
import { CheckpointError, DamageError, invalidArgument, quote } from "../../base/errors.js";
import { LONG_OPTIONS, ticker } from "../../base/progress.js";
import { resolvePending } from "../../codec/data.js";
import { type Change, type Item, ItemStore, nameOf, type Swept } from "../../items/index.js";
import { coreOf } from "../core.js";
import type { EdgeSaver } from "../saver.js";
import { Embedder } from "./embedder.js";
import { allowFence, checkOf } from "./fence.js";
import { listNamespaces } from "./listing.js";
import { type EdgeStoreOptions, type PutOptions, type SweepOptions, ttlMsOf } from "./options.js";
import { labelsOf, refuseReservedRoot } from "./labels.js";
import { type Request, requestOf, type Settings } from "./requests.js";

const CACHE_BYTES = 32 * 1024 * 1024;

/** The default message for damage gives advice about threads, which does not apply to items. */
function rethrow(error: unknown): never {
  if (!(error instanceof DamageError)) throw error;
  const message = `The record ${quote(error.key)} ${error.problem}. Put its item again, or delete it.`;
  throw new CheckpointError("damaged", message, { cause: error.cause });
}

/**
 * LangGraph's long-term memory, kept beside a saver's threads, with the saver's types and encryption. The constructor
 * does no I/O, and there is nothing to set up.
 *
 * @example
 * const store = new EdgeStore(saver, { index: { dims: 384, embeddings } });
 * const graph = builder.compile({ checkpointer: saver, store });
 */
export class EdgeStore extends BaseStore {
  readonly #items: ItemStore;
  readonly #settings: Settings;
  readonly #embedder: Embedder | undefined;
  readonly #refreshOnRead: boolean;

  constructor(saver: EdgeSaver, options: EdgeStoreOptions = {}) {
    super();
    const { threads, records, values } = coreOf(saver, "EdgeStore's first argument");
    options = optionsOf(options, "EdgeStore", { index: true, ttl: true, cacheBytes: true });
    const index = nestedOptions(options.index, "index", { dims: true, embeddings: true, fields: true });
    const ttl = optionsOf(options.ttl, "ttl", { defaultTtl: true, refreshOnRead: true });
    this.#embedder = index && new Embedder(index);
    this.#settings = { values, fields: this.#embedder?.fields, ttlMs: ttlMsOf(ttl.defaultTtl, "ttl.defaultTtl") };
    this.#refreshOnRead = ttl.refreshOnRead ?? true;
    this.#items = new ItemStore(records, requireCount(options.cacheBytes ?? CACHE_BYTES, "cacheBytes", 0), (notice) =>
      threads.internals.session.notifier.committed(notice, null),
    );
    allowFence(this);
  }

  /**
   * Runs several operations. The reads see the store as it was before the writes, and of two writes to one item the
   * last counts. If one operation is refused, none is applied.
   *
   * @example
   * const [item] = await store.batch([{ namespace, key: "a" }, { namespace, key: "b", value: { done: true } }]);
   */
  async batch<Op extends Operation[]>(operations: Op): Promise<OperationResults<Op>> {
    if (!Array.isArray(operations)) throw invalidArgument("batch needs a list of operations.");
    const requests = operations.map((operation) => requestOf(operation, this.#settings));
    return (await this.#run(requests, checkOf(operations)).catch(rethrow)) as OperationResults<Op>;
  }

  /**
   * Stores a value as it is at this call. `index` names the fields to embed in place of the store's, or none.
   *
   * @example
   * await store.put(["users", userId], "draft", { text }, false, { ttl: 60 });
   */
  override async put(
    namespace: string[],
    key: string,
    value: NonNullable<PutOperation["value"]>,
    index?: false | string[],
    options?: PutOptions,
  ): Promise<void> {
    refuseReservedRoot(labelsOf(namespace, false));
    const operation = { namespace, key, value, index, options };
    await this.batch([operation]);
  }

  /** The item, or `null` if there is none. */
  override async get(namespace: string[], key: string): ReturnType<BaseStore["get"]> {
    return super.get(labelsOf(namespace, false), key);
  }

  /** Removes an item. An unknown one is no error. */
  override async delete(namespace: string[], key: string): Promise<void> {
    return super.delete(labelsOf(namespace, false), key);
  }

  /** Finds the items in a namespace and below it, by `filter` or by the meaning of `query`. */
  override async search(
    namespacePrefix: string[],
    options?: Parameters<BaseStore["search"]>[1],
  ): Promise<SearchItem[]> {
    options = optionsOf(options, "search", { filter: true, limit: true, offset: true, query: true });
    return super.search(labelsOf(namespacePrefix, true), options);
  }

  /** Lists the namespaces that hold items. */
  override async listNamespaces(options?: Parameters<BaseStore["listNamespaces"]>[0]): Promise<string[][]> {
    const names = { prefix: true, suffix: true, maxDepth: true, limit: true, offset: true } as const;
    options = optionsOf(options, "listNamespaces", names);
    return super.listNamespaces({ ...options, limit: options.limit ?? undefined });
  }

  /**
   * Frees the space of expired items, which no read shows in any case, and of large puts that a crash cut short.
   *
   * @example
   * const { deleted, done } = await store.sweepExpiredItems({ signal: AbortSignal.timeout(10_000) });
   */
  async sweepExpiredItems(options: SweepOptions = {}): Promise<Swept> {
    options = optionsOf(options, "sweepExpiredItems", { ...LONG_OPTIONS, limit: true });
    const limit = requireCount(options.limit ?? 1000, "limit", 1);
    return this.#items.sweep(limit, ticker(options)).catch(rethrow);
  }

  async #run(requests: readonly Request[], check?: () => Promise<unknown>): Promise<unknown[]> {
    const [changes, vectors] = await Promise.all([this.#changesOf(requests), this.#queryVectors(requests)]);
    const time = now();
    const paths = new Set(requests.flatMap((request) => (request.kind === "get" ? request.path : [])));
    const gotten = await this.#items.get([...paths]);
    const byPath = new Map(gotten.map((item) => [item.path, item]));
    const shown = [...gotten];
    const results: unknown[] = [];
    for (const request of requests) {
      if (request.kind === "get") {
        const item = byPath.get(request.path);
        results.push(item ? await this.#present(item) : null);
      } else if (request.kind === "search") {
        const hits = await this.#items.search(request.query, vectors.get(request.text));
        const found: SearchItem[] = [];
        for (const { item, score } of hits) {
          shown.push(item);
          found.push({ ...(await this.#present(item)), score: score === -Infinity ? undefined : score });
        }
        results.push(found);
      } else results.push(request.kind === "list" ? await listNamespaces(this.#items, request.listing) : null);
    }
    if (this.#refreshOnRead) await this.#items.refresh(shown, time);
    // As late as can be, since embedding takes long. A deletion brings nothing back.
    if (changes.some(({ kind }) => kind === "put")) await check?.();
    await this.#items.apply(changes);
    return results;
  }

  async #changesOf(requests: readonly Request[]): Promise<Change[]> {
    const writes = requests.filter((request) => request.kind === "put" || request.kind === "delete");
    const last = [...new Map(writes.map((write) => [write.path, write])).values()];
    const values = await Promise.all(
      last.map(async (write) => (write.kind === "put" ? resolvePending(write.value) : null)),
    );
    const embedded = await this.#embedder?.documents(last.map((write) => (write.kind === "put" ? write.texts : [])));
    return last.map((write, i) => {
      if (write.kind === "delete") return write;
      const vectors = embedded?.[i] ?? new Float32Array();
      const dims = write.texts.length > 0 ? vectors.length / write.texts.length : 0;
      return { kind: "put", path: write.path, content: { value: values[i], dims, vectors }, ttlMs: write.ttlMs };
    });
  }

  async #queryVectors(requests: readonly Request[]): Promise<Map<string | undefined, Float64Array | undefined>> {
    const texts = new Set(requests.flatMap((request) => (request.kind === "search" && request.text) || []));
    return new Map(
      await Promise.all([...texts].map(async (text) => [text, await this.#embedder?.query(text)] as const)),
    );
  }

  async #present({ path, content, createdAt, updatedAt }: Item): Promise<SearchItem> {
    const [value] = (await this.#settings.values.load([content.value])) as [SearchItem["value"]];
    return { value, ...nameOf(path), createdAt: new Date(createdAt), updatedAt: new Date(updatedAt) };
  }
}
