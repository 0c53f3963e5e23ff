import type { Row } from "../backend/backend.js";
import { compareKeys } from "../backend/keys.js";
import { equalBytes } from "../base/bytes.js";
import { type Content, type Item, itemOf, type Stamps } from "./items.js";
import { tailOf } from "./keys.js";
import { markOf, type Namespace } from "./namespaces.js";

/**
 * The cached items of a namespace. Each was read at the version with this `mark` or later, so all are current if the
 * namespace is still at that version. It is immutable, and so is safe to hold across an `await`.
 */
export interface Cached {
  readonly id: string;
  readonly mark: number;
  readonly items: readonly Item[];
  /** The path of the first item that did not fit, if any. Later items are left out too. */
  readonly rest: string | undefined;
}

/** A committed change to an item. `content` is absent if it did not change. */
export interface Update {
  readonly path: string;
  readonly after: Stamps | undefined;
  readonly content: Content | undefined;
}

interface Held {
  /** As it was last seen. */
  namespace: Namespace;
  readonly cached: Cached;
  readonly size: number;
}

export function sizeOfItems(items: readonly Item[]): number {
  return items.reduce((sum, { size }) => sum + size, 0);
}

/** At a later version, without the items that `isStale` picks, and with `fresh` ones. */
export function revise(cached: Cached, mark: number, isStale: (item: Item) => boolean, fresh: Item[]): Cached {
  const { id, rest } = cached;
  const covered = fresh.filter(({ path }) => rest === undefined || path < rest);
  return { id, mark, rest, items: cached.items.filter((item) => !isStale(item)).concat(covered) };
}

/** Holds the namespaces that were last searched by vector, within a number of bytes. */
export class ItemCache {
  readonly maxBytes: number;
  /** By space, least recently used first. */
  readonly #spaces = new Map<string, Held>();
  #size = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  /** The namespace in a row, if that very row has been read before. */
  readonly known = ({ key, value }: Row): Namespace | undefined => {
    const namespace = this.#spaces.get(tailOf(key))?.namespace;
    return equalBytes(namespace?.bytes, value) ? namespace : undefined;
  };

  /** What is held of this life of the namespace, at any version. */
  get(namespace: Namespace): Cached | undefined {
    const { space, id } = namespace;
    const held = this.#spaces.get(space);
    if (held?.cached.id !== id) return undefined;
    held.namespace = namespace;
    this.#spaces.delete(space);
    this.#spaces.set(space, held);
    return held.cached;
  }

  set(namespace: Namespace, cached: Cached): void {
    this.#drop(namespace.space);
    this.#hold(namespace, cached);
    for (const [space, oldest] of this.#spaces) {
      if (this.#size <= this.maxBytes) break;
      this.#drop(space);
      // Dropping all of a namespace that has just outgrown the cache would have each search read all of it again.
      if (this.#size < this.maxBytes) this.#hold(oldest.namespace, shorten(oldest.cached, this.maxBytes - this.#size));
    }
  }

  /** Follows a commit of our own, so that the next search need not read it back. */
  advance(from: Namespace, to: Namespace, updates: readonly Update[]): void {
    if (to.count === 0) this.#drop(to.space);
    const cached = this.get(from);
    if (cached?.mark !== markOf(from)) return;
    const paths = new Set(updates.map(({ path }) => path));
    const contentOf = (path: string): Content | undefined => cached.items.find((item) => item.path === path)?.content;
    const fresh = updates.flatMap(({ path, after, content = after && contentOf(path) }) =>
      after && content ? itemOf(after, content) : [],
    );
    const revised = revise(cached, markOf(to), ({ path }) => paths.has(path), fresh);
    this.set(to, revised);
  }

  #hold(namespace: Namespace, cached: Cached): void {
    if (cached.items.length === 0) return;
    const size = sizeOfItems(cached.items);
    this.#spaces.set(namespace.space, { namespace, cached, size });
    this.#size += size;
  }

  #drop(space: string): void {
    this.#size -= this.#spaces.get(space)?.size ?? 0;
    this.#spaces.delete(space);
  }
}

/** Keeps the first items, by path, that fit in `room`. The caller ensures that not all do. */
function shorten(cached: Cached, room: number): Cached {
  const items = [...cached.items].sort((a, b) => compareKeys(a.path, b.path));
  let bytes = 0;
  const cut = items.findIndex((item) => {
    bytes += item.size;
    return bytes > room;
  });
  return { ...cached, items: items.slice(0, cut), rest: items[cut]?.path };
}
