import type { KeyRange } from "../backend/backend.js";
import type { RecordStore } from "../storage/record-store.js";
import { type Cached, type ItemCache, revise, sizeOfItems } from "./cache.js";
import { type Item, loadItems, parseEntries, readEntries } from "./items.js";
import { itemKey, itemRange, orderRange, parseOrderKey, spaceOf } from "./keys.js";
import { markOf, type Namespace } from "./namespaces.js";
import { scanEach } from "./scan.js";

/** What the cache holds of each namespace, brought up to its version by reading only the items that changed. */
async function catchUp(
  records: RecordStore,
  cache: ItemCache,
  namespaces: readonly Namespace[],
): Promise<Map<string, Cached>> {
  const current = new Map<string, Cached>();
  const behind: { namespace: Namespace; cached: Cached; serials: Set<number> }[] = [];
  for (const namespace of namespaces) {
    const cached = cache.get(namespace);
    if (!cached) continue;
    const missed = namespace.marks.toReversed().indexOf(cached.mark);
    if (missed === 0) current.set(namespace.space, cached);
    else if (missed > 0) behind.push({ namespace, cached, serials: new Set(namespace.recent.slice(-missed)) });
  }

  const cursors = behind.flatMap(({ namespace, serials }) =>
    [...serials].map((serial) => ({ range: orderRange(namespace.space, serial), count: 1 })),
  );
  const paths = new Set<string>();
  for await (const page of scanEach(records, cursors)) {
    for (const { rows } of page) for (const { key } of rows) paths.add(parseOrderKey(key).path);
  }
  const fresh = new Map(behind.map(({ namespace }): [string, Item[]] => [namespace.space, []]));
  let room = cache.maxBytes;
  for await (const entries of readEntries(records, [...paths])) {
    for await (const items of loadItems(records, entries)) {
      room -= sizeOfItems(items);
      // More has changed than the cache holds, so these namespaces are read again from the start.
      if (room < 0) return current;
      for (const item of items) fresh.get(spaceOf(item.path))?.push(item);
    }
  }
  for (const { namespace, cached, serials } of behind) {
    const isStale = ({ path, serial }: Item): boolean => serials.has(serial) || paths.has(path);
    const revised = revise(cached, markOf(namespace), isStale, fresh.get(namespace.space) ?? []);
    current.set(namespace.space, revised);
    cache.set(namespace, revised);
  }
  return current;
}

/** The part of a namespace that the cache lacks. */
interface Gap {
  readonly namespace: Namespace;
  readonly cached: Cached | undefined;
  range: KeyRange | undefined;
  count: number;
  readonly largest: number | undefined;
  /** What has been read and fits the cache, and the path of the first item that did not. */
  readonly kept: Item[];
  rest: string | undefined;
}

/**
 * All items of some namespaces, expired ones included, in no set order. They come from the cache where it is current,
 * and fill it where it has room.
 */
export async function* visitItems(
  records: RecordStore,
  cache: ItemCache,
  namespaces: readonly Namespace[],
): AsyncGenerator<readonly Item[], void> {
  const current = await catchUp(records, cache, namespaces);
  const held: Item[] = [];
  for (const { items } of current.values()) for (const item of items) held.push(item);
  yield held;

  const gaps = new Map<string, Gap>();
  for (const namespace of namespaces) {
    const cached = current.get(namespace.space);
    if (cached && cached.rest === undefined) continue;
    const whole = itemRange(namespace.space);
    const range = cached?.rest === undefined ? whole : { ...whole, start: itemKey(cached.rest) };
    const count = namespace.count - (cached?.items.length ?? 0);
    gaps.set(namespace.space, {
      namespace,
      cached,
      range,
      count,
      largest: namespace.largest,
      kept: [],
      rest: undefined,
    });
  }
  if (gaps.size === 0) return;

  // A search that is larger than the cache must not evict its own first items, or the next search would miss on all.
  let room = cache.maxBytes - sizeOfItems(held);
  for await (const page of scanEach(records, [...gaps.values()])) {
    const rows = page.flatMap((part) => part.rows);
    for await (const items of loadItems(records, await parseEntries(records, rows))) {
      for (const item of items) {
        const gap = gaps.get(spaceOf(item.path)) as Gap;
        room -= item.size;
        if (room >= 0) gap.kept.push(item);
        else gap.rest ??= item.path;
      }
      yield items;
    }
  }
  for (const { namespace, cached, kept, rest } of gaps.values()) {
    if (kept.length === 0) continue;
    cache.set(namespace, {
      id: namespace.id,
      mark: markOf(namespace),
      items: (cached?.items ?? []).concat(kept),
      rest,
    });
  }
}
