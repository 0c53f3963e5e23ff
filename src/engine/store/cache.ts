import { compareKeys } from "../../backend/keys.js";
import { sizeOf } from "../../codec/data.js";
import { type Content, type Item, itemOf, type Stamps } from "./items.js";
import type { Namespace } from "./namespaces.js";

/** About what the objects of one item take, beside its value and vectors. */
const OVERHEAD_BYTES = 512;

/**
 * The items of a namespace. Each is as it was at `version` or later, so they are exact once the namespace is found to
 * be at that version still. It is never changed, and so is safe to hold across an `await`.
 */
export interface Cached {
  readonly id: string;
  readonly version: number;
  readonly items: readonly Item[];
  /** If not all of them fit: the path from which on they are left out. */
  readonly rest: string | undefined;
}

/** What a commit made of an item. Without `content`, that stayed as it was. */
export interface Update {
  readonly path: string;
  readonly after: Stamps | undefined;
  readonly content: Content | undefined;
}

export function sizeOfItems(items: readonly Item[]): number {
  let bytes = 0;
  for (const { path, content } of items) {
    bytes += OVERHEAD_BYTES + path.length + sizeOf(content.value) + content.vectors.byteLength;
  }
  return bytes;
}

/** At a later version, without the items that `isStale` picks, and with `fresh` ones. */
export function revise(cached: Cached, version: number, isStale: (item: Item) => boolean, fresh: Item[]): Cached {
  const { id, rest } = cached;
  const covered = fresh.filter(({ path }) => rest === undefined || path < rest);
  return { id, version, rest, items: cached.items.filter((item) => !isStale(item)).concat(covered) };
}

/** Holds the namespaces that were last searched by vector, within a number of bytes. */
export class ItemCache {
  readonly maxBytes: number;
  /** Least recently used first. */
  readonly #spaces = new Map<string, { readonly cached: Cached; readonly bytes: number }>();
  #bytes = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  /** What is held of this life of the namespace, at any version. */
  get({ space, id }: Namespace): Cached | undefined {
    const held = this.#spaces.get(space);
    if (held?.cached.id !== id) return undefined;
    this.#spaces.delete(space);
    this.#spaces.set(space, held);
    return held.cached;
  }

  set(space: string, cached: Cached): void {
    const held = this.#spaces.get(space)?.cached;
    if (held?.id === cached.id && held.version > cached.version) return;
    this.#drop(space);
    this.#hold(space, cached);
    for (const [oldest, { cached: victim, bytes }] of this.#spaces) {
      if (this.#bytes <= this.maxBytes) break;
      const room = this.maxBytes - (this.#bytes - bytes);
      this.#drop(oldest);
      // Dropping all of a namespace that has just outgrown the cache would have each search read all of it again.
      if (room > 0) this.#hold(oldest, shorten(victim, room));
    }
  }

  /** Follows a commit of our own, so that the next search need not read it back. */
  advance(from: Namespace, to: Namespace, updates: readonly Update[]): void {
    if (to.count === 0) this.#drop(to.space);
    const cached = this.get(from);
    if (cached?.version !== from.version) return;
    const paths = new Set(updates.map(({ path }) => path));
    const old = new Map(cached.items.filter(({ path }) => paths.has(path)).map((item) => [item.path, item.content]));
    const fresh = updates.flatMap(({ path, after, content = old.get(path) }) =>
      after && content ? itemOf(after, content) : [],
    );
    const revised = revise(cached, to.version, ({ path }) => paths.has(path), fresh);
    this.set(to.space, revised);
  }

  #hold(space: string, cached: Cached): void {
    if (cached.items.length === 0) return;
    const bytes = sizeOfItems(cached.items);
    this.#spaces.set(space, { cached, bytes });
    this.#bytes += bytes;
  }

  #drop(space: string): void {
    this.#bytes -= this.#spaces.get(space)?.bytes ?? 0;
    this.#spaces.delete(space);
  }
}

/** The first items, by path, that fit in `room`. Some must not. */
function shorten(cached: Cached, room: number): Cached {
  const items = [...cached.items].sort((a, b) => compareKeys(a.path, b.path));
  let bytes = 0;
  const cut = items.findIndex((item) => {
    bytes += sizeOfItems([item]);
    return bytes > room;
  });
  return { ...cached, items: items.slice(0, cut), rest: items[cut]?.path };
}
