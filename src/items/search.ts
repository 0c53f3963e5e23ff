import { compareKeys } from "../backend/keys.js";
import { now } from "../base/clock.js";
import { invalidArgument, quote } from "../base/errors.js";
import type { RecordStore } from "../storage/record-store.js";
import type { ItemCache } from "./cache.js";
import { isExpired, type Item, loadItems, readEntries } from "./items.js";
import { nameOf, orderRange, parseOrderKey, spaceOf } from "./keys.js";
import { namespacesUnder } from "./namespaces.js";
import { scanEach } from "./scan.js";
import { bestScore } from "./vectors.js";
import { visitItems } from "./visit.js";

export interface Query {
  readonly prefix: readonly string[];
  /** Picks the items that match, in their order. */
  readonly filter: ((items: readonly Item[]) => Promise<Item[]>) | undefined;
  readonly offset: number;
  readonly limit: number;
}

export interface Hit {
  readonly item: Item;
  /** `-Infinity` where there is none. */
  readonly score: number;
}

/** Items in the order in which their namespaces, and then they, were created. It stops reading when it has enough. */
export async function searchInOrder(records: RecordStore, { prefix, filter, offset, limit }: Query): Promise<Hit[]> {
  const hits = new Map<string, Hit>();
  if (limit === 0) return [];
  const time = now();
  const namespaces = (await namespacesUnder(records, prefix)).sort((a, b) => compareKeys(a.id, b.id));
  const cursors = namespaces.map(({ space, count }) => ({ range: orderRange(space), count }));
  let skip = offset;
  for await (const page of scanEach(records, cursors, filter ? undefined : 2 * (offset + limit))) {
    const paths = page.flatMap(({ rows }) => rows.map(({ key }) => parseOrderKey(key).path));
    for await (const entries of readEntries(records, paths)) {
      let wanted = entries.filter((entry) => !isExpired(entry, time));
      if (!filter) {
        // Every item counts, so those before the offset need not be loaded.
        const skipped = Math.min(skip, wanted.length);
        wanted = wanted.slice(skipped);
        skip -= skipped;
      }
      for await (const items of loadItems(records, wanted)) {
        for (const item of filter ? await filter(items) : items) {
          if (skip > 0) skip--;
          else if (hits.set(item.path, { item, score: -Infinity }).size === limit) return [...hits.values()];
        }
      }
    }
  }
  return [...hits.values()];
}

/** Items by their best cosine with a unit vector. Ties, and the items without a vector at the end, are in order. */
export async function searchByVector(
  records: RecordStore,
  cache: ItemCache,
  { prefix, filter, offset, limit }: Query,
  vector: Float64Array,
): Promise<Hit[]> {
  if (limit === 0) return [];
  const time = now();
  const namespaces = await namespacesUnder(records, prefix, cache.known);
  const ids = new Map<string, string>();
  for (const { space, id } of namespaces) ids.set(space, id);
  const wanted = offset + limit;
  const hits: (Hit & { readonly id: string })[] = [];
  // Only the best so far are kept, so a search that is larger than the cache still takes bounded memory.
  const keepBest = (): number => {
    hits.sort((a, b) =>
      a.score === b.score ? compareKeys(a.id, b.id) || a.item.serial - b.item.serial : b.score - a.score,
    );
    hits.splice(wanted);
    return hits[wanted - 1]?.score ?? -Infinity;
  };
  let floor = -Infinity;
  for await (const items of visitItems(records, cache, namespaces)) {
    const live = items.filter((item) => !isExpired(item, time));
    for (const item of filter ? await filter(live) : live) {
      const { dims, vectors } = item.content;
      if (vectors.length > 0 && dims !== vector.length) throw otherDims(item, vector.length);
      const score = bestScore(vector, vectors);
      if (score < floor) continue;
      if (hits.push({ item, score, id: ids.get(spaceOf(item.path)) as string }) > 2 * wanted) floor = keepBest();
    }
  }
  keepBest();
  return hits.slice(offset);
}

function otherDims({ path, content }: Item, dims: number): Error {
  const { namespace, key } = nameOf(path);
  return invalidArgument(
    `The item ${quote(key)} in ${quote(namespace.join("."))} was indexed with ${content.dims} dimensions, ` +
      `but index.dims is ${dims}. Use the embeddings that it was put with, or put it again.`,
  );
}
