import type { IndexConfig } from "@langchain/langgraph-checkpoint";
import { invalidArgument } from "../../base/errors.js";
import type { LongOptions } from "../../base/progress.js";

/**
 * What an `EdgeStore` takes beside its saver.
 *
 * @example
 * const options: EdgeStoreOptions = {
 *   index: { dims: 384, embeddings, fields: ["text"] },
 *   ttl: { defaultTtl: 30 * 24 * 60 },
 * };
 */
export interface EdgeStoreOptions {
  /** Turns on search by meaning. `fields` are the paths of the texts to embed. Default: `["$"]`, the whole value. */
  readonly index?: StoreIndex | undefined;
  readonly ttl?: StoreTtl | undefined;
  /** About how much memory may hold the items that were last searched by meaning. Default: 32 MiB. */
  readonly cacheBytes?: number | undefined;
}

/** LangGraph's `IndexConfig`, but any object with the two methods will do for its embeddings. */
export interface StoreIndex extends Omit<IndexConfig, "embeddings"> {
  readonly embeddings: {
    embedDocuments(texts: string[]): Promise<readonly ArrayLike<number>[]>;
    embedQuery(text: string): Promise<ArrayLike<number>>;
  };
}

export interface StoreTtl {
  /** The minutes that an item lives, unless its put says otherwise. Default: for ever. */
  readonly defaultTtl?: number | undefined;
  /** Whether an item's time starts again when `get` or `search` returns it. Default: `true`. */
  readonly refreshOnRead?: boolean | undefined;
}

export interface PutOptions {
  /** The minutes that this item lives, in place of `defaultTtl`; `null` for ever. */
  readonly ttl?: number | null | undefined;
}

export interface SweepOptions extends LongOptions {
  /** The most items that one call deletes. Default: 1,000, which fits D1's free limit of queries. */
  readonly limit?: number | undefined;
}

/** A TTL in whole milliseconds, or `undefined` for ever. */
export function ttlMsOf(minutes: number | null | undefined, name: string): number | undefined {
  if (minutes === undefined || minutes === null || minutes === Infinity) return undefined;
  if (typeof minutes !== "number" || !(minutes > 0)) {
    throw invalidArgument(`${name} must be a number of minutes above 0; got ${String(minutes)}.`);
  }
  return Math.min(Math.ceil(minutes * 60_000), Number.MAX_SAFE_INTEGER);
}
