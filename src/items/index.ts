// The facade of this folder: the storage behind EdgeStore. It knows nothing of LangChain.

import { now } from "../base/clock.js";
import { isRefusal } from "../base/conflict.js";
import { hasCode } from "../base/errors.js";
import type { Tick } from "../base/progress.js";
import { type BatchPolicy, Queue } from "../base/queue.js";
import type { RecordStore } from "../storage/record-store.js";
import { ItemCache } from "./cache.js";
import { type Change, needsRefresh } from "./changes.js";
import { isExpired, type Item, readItems } from "./items.js";
import { liveNamespaces } from "./namespaces.js";
import { type Hit, type Query, searchByVector, searchInOrder } from "./search.js";
import { sweep, type Swept } from "./sweep.js";
import { applyChanges } from "./write.js";

export { browseItems } from "./browse.js";
export type { Change } from "./changes.js";
export { copyItems } from "./copy.js";
export { isExpired, type Item, readItems } from "./items.js";
export { describeItem, nameOf, ORDER_ENTRIES, parseOrderKey, pathOf } from "./keys.js";
export {
  compareVersions,
  firstVersions,
  type ItemSide,
  itemSideToWire,
  parseItemSide,
  parsePath,
  readItemSides,
  readVersions,
  type StoredItemSide,
  storeItemSides,
} from "./replication.js";
export type { Hit, Query } from "./search.js";
export type { Swept } from "./sweep.js";
export { unitVector } from "./vectors.js";
export { decodeVersion, type ItemVersion, nextVersion, versionKey, versionRow } from "./versions.js";

/** Stands for the items where a notice names a thread. */
export const ITEMS_NOTICE: string = "\ufffeitems";

/** Calls that overlap share commits, where they would otherwise race for one namespace. */
const JOIN_ALL: BatchPolicy<readonly Change[]> = {
  joins: () => true,
  expectsMore: () => false,
  retriesAlone: isRefusal,
};

export class ItemStore {
  readonly #records: RecordStore;
  readonly #cache: ItemCache;
  readonly #queue = new Queue();
  readonly #notify: (notice: string) => void;

  constructor(records: RecordStore, cacheBytes: number, notify: (notice: string) => void) {
    this.#notify = notify;
    this.#records = records;
    this.#cache = new ItemCache(cacheBytes);
  }

  /** The items at these paths that exist and have not expired. */
  async get(paths: readonly string[]): Promise<Item[]> {
    const time = now();
    return (await readItems(this.#records, paths)).filter((item) => !isExpired(item, time));
  }

  /** By similarity to a unit vector, or without one in the order of creation. */
  search(query: Query, vector: Float64Array | undefined): Promise<Hit[]> {
    return vector ? searchByVector(this.#records, this.#cache, query, vector) : searchInOrder(this.#records, query);
  }

  /** The labels of the namespaces under a prefix that pass a test and hold a live item. */
  namespaces(prefix: readonly string[], accepts: (labels: readonly string[]) => boolean): Promise<string[][]> {
    return liveNamespaces(this.#records, prefix, accepts);
  }

  async apply(changes: readonly Change[]): Promise<void> {
    if (changes.length === 0) return;
    await this.#queue.batch("", changes, JOIN_ALL, (calls) => applyChanges(this.#records, this.#cache, calls.flat()));
    if (this.#records.format?.role) this.#notify(ITEMS_NOTICE);
  }

  /** Restarts the time to live of items that were read at `time`. */
  async refresh(items: readonly Item[], time: number): Promise<void> {
    const paths = new Set(items.filter((item) => needsRefresh(item, time)).map(({ path }) => path));
    await this.apply([...paths].map((path) => ({ kind: "refresh", path }))).catch((error: unknown) => {
      // A full store must stay readable.
      if (!hasCode(error, "storage_full")) throw error;
    });
  }

  sweep(limit: number, tick: Tick): Promise<Swept> {
    return sweep(this.#records, this.#cache, limit, tick);
  }
}
