import type { KeyRange } from "../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../backend/keys.js";
import { requireId } from "../base/arguments.js";
import { asList, asText, type Wire } from "../codec/cbor.js";
import { type ItemVersion, parsePath } from "../items/index.js";
import { PREFIX } from "../storage/keyspace.js";

// Threads and items share sync's marks, its feed and its queries.

/** A thread or an item. */
export type Subject =
  { readonly threadId: string; readonly path?: undefined } | { readonly path: string; readonly threadId?: undefined };

/** The keys of one kind of row, of which each subject has at most one. */
export class SubjectKeys {
  readonly range: KeyRange;
  readonly itemRange: KeyRange;
  readonly #prefix: string;

  constructor(...prefix: readonly string[]) {
    this.#prefix = encodeKey(...prefix);
    this.range = prefixRange(this.#prefix);
    this.itemRange = prefixRange(this.keyOf({ path: "" }));
  }

  /** An item's path follows the empty id, which no thread has. */
  keyOf({ threadId = "", path = "" }: Subject): string {
    return this.#prefix + encodeKey(threadId) + path;
  }

  subjectOf(key: string): Subject {
    const tail = key.slice(this.#prefix.length);
    return tail.startsWith(" ") ? { path: tail.slice(1) } : { threadId: decodeKey(tail)[0] as string };
  }
}

/** The marks of what has changed. */
export const MARKS: SubjectKeys = /* @__PURE__ */ new SubjectKeys(PREFIX.changed);

/** Like a thread's tag, it changes with every change to the item. It is empty if the store never had the item. */
export function tagOfItem(version: ItemVersion | undefined): string {
  return version ? `${version.revision}.${version.stamp}.${version.expiresAt}` : "";
}

export function asThreadId(wire: Wire): string {
  return requireId(asText(wire), "The thread's id");
}

export function subjectToWire({ threadId, path }: Subject): Wire {
  return threadId ?? [path];
}

export function parseSubject(wire: Wire): Subject {
  return Array.isArray(wire) ? { path: parsePath(asList(wire)[0]) } : { threadId: asThreadId(wire) };
}
