import { equalBytes } from "../base/bytes.js";
import type { Tag } from "./tags.js";

/**
 * The engine's immutable copy of a value, which shares no object with the caller.
 * A `Uint8Array` appears only inside the node of a binary type.
 */
export type Data = undefined | null | boolean | number | bigint | string | Uint8Array | Node | PendingValue;

export const MAX_DEPTH: number = 256;

const MAX_INTERNED_KEYS = 12;
const MAX_INTERNED_LISTS = 256;
const keyLists = new Map<string | undefined, readonly string[]>();

/** Interns the key lists of small objects. Comparing a long chat is limited by CPU cache misses, and this cuts them. */
function internKeys(keys: readonly string[]): readonly string[] {
  if (keys.length > MAX_INTERNED_KEYS || keys.some((key) => key.length > 64)) return keys;
  const known = keyLists.get(keys.at(-1));
  if (known?.length === keys.length && known.every((key, i) => key === keys[i])) return known;
  if (keyLists.size >= MAX_INTERNED_LISTS) keyLists.clear();
  keyLists.set(keys.at(-1), keys);
  return keys;
}

/** Work done on the first items of a list, which a list that extends it takes over. It refers to no older list. */
interface Progress {
  /** How many items `hash` covers. */
  readonly hashed?: number;
  readonly hash?: number;
  /** The key under which a blob table remembers how the items were split. */
  readonly split?: object;
}

/** A list, or an object of the type that its tag names. */
export class Node {
  readonly tag: Tag;
  /** The name of each value; a list has none. */
  readonly keys: readonly string[] | undefined;
  readonly values: readonly Data[];
  /** The approximate size in bytes, before deduplication. */
  readonly size: number;
  readonly depth: number;
  /** The longest string among its values, at any depth. The first one wins a tie. */
  readonly text: string;
  /** Whether it contains a `PendingValue`, at any depth. */
  readonly pending: boolean;
  /** Remembered by `hashOf`. */
  hash = 0;
  progress: Progress | undefined;

  /** If a list begins with all the items of `prefix`, their size, depth and progress are reused. */
  constructor(tag: Tag, keys: readonly string[] | undefined, values: readonly Data[], prefix?: Node) {
    const measured = prefix?.values.length ?? 0;
    let size = (prefix?.size ?? 2) + values.length - measured;
    let depth = (prefix?.depth ?? 1) - 1;
    let text = prefix?.text ?? "";
    let pending = prefix?.pending ?? false;
    for (let i = measured; i < values.length; i++) {
      const value = values[i];
      if (value instanceof Node) {
        size += value.size;
        if (value.depth > depth) depth = value.depth;
        if (value.text.length > text.length) text = value.text;
        pending ||= value.pending;
      } else {
        size += sizeOf(value);
        if (typeof value === "string" && value.length > text.length) text = value;
        pending ||= value instanceof PendingValue;
      }
    }
    if (keys) for (const key of keys) size += key.length;
    this.tag = tag;
    this.keys = keys && internKeys(keys);
    // An array that grew by `push` has spare capacity, which a copy drops.
    this.values = values.length < 16 ? values.slice() : values;
    this.size = size;
    this.depth = depth + 1;
    this.text = text;
    this.pending = pending;
    this.progress = prefix?.progress;
  }
}

/** Data that is only available asynchronously: the bytes of a Blob, or what a user's serializer returns. */
export class PendingValue {
  readonly promise: Promise<Data>;

  constructor(promise: Promise<Data>) {
    this.promise = promise;
    // Avoids an unhandled rejection if the call fails on another value and never awaits this one.
    promise.catch(() => {});
  }
}

export function isPending(data: Data): boolean {
  return data instanceof PendingValue || (data instanceof Node && data.pending);
}

/** The same data with every `PendingValue` replaced by its result. */
export async function resolvePending(data: Data): Promise<Data> {
  if (data instanceof PendingValue) return data.promise;
  if (!(data instanceof Node && data.pending)) return data;
  return new Node(data.tag, data.keys, await Promise.all(data.values.map(resolvePending)));
}

export function sizeOf(data: Data): number {
  if (typeof data === "string") return data.length;
  if (typeof data === "number") return (data & 0xffff) === data ? 2 : 8;
  if (data instanceof Node) return data.size;
  if (data instanceof Uint8Array) return data.length;
  return typeof data === "bigint" ? data.toString(16).length : 1;
}

export function fieldOf(data: Data, key: string): Data {
  return data instanceof Node ? data.values[data.keys?.indexOf(key) ?? -1] : undefined;
}

function mix(hash: number, value: number): number {
  const product = Math.imul(hash ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** A weak hash, to find candidates for `equalData` and to choose where to split a list. It never proves equality. */
export function hashOf(data: Data): number {
  let hash = 1;
  if (data instanceof Node) {
    if (data.hash !== 0) return data.hash;
    const { values, progress } = data;
    hash = progress?.hash ?? hash;
    for (let i = progress?.hashed ?? 0; i < values.length; i++) hash = mix(hash, hashOf(values[i]));
    if (!data.keys && values.length >= 16) data.progress = { hashed: values.length, hash, split: progress?.split };
    if (data.keys) for (const key of data.keys) hash = mix(hash, hashOf(key));
    // Every JavaScript engine stores a 30-bit integer without allocating.
    data.hash = hash & 0x3fffffff;
    return data.hash;
  }
  if (typeof data === "number") return mix(mix(hash, data), (data % 1) * 0x7fffffff);
  if (data instanceof Uint8Array) {
    for (let i = 0; i < data.length; i++) hash = Math.imul(hash, 31) + (data[i] as number);
  } else if (!(data instanceof PendingValue)) {
    const text = String(data);
    for (let i = 0; i < text.length; i++) hash = (Math.imul(hash, 31) + text.charCodeAt(i)) | 0;
  }
  return mix(1, hash);
}

/** Deep equality. The order of an object's keys counts, unless `anyOrder` is set. */
export function equalData(a: Data, b: Data, anyOrder = false): boolean {
  if (Object.is(a, b)) return true;
  if (a instanceof Uint8Array) return b instanceof Uint8Array && equalBytes(a, b);
  if (!(a instanceof Node && b instanceof Node) || a.tag !== b.tag || a.size !== b.size) return false;
  if (a.values.length !== b.values.length) return false;
  return a.values.every((value, i) => {
    const key = a.keys?.[i];
    const j = key === b.keys?.[i] ? i : anyOrder ? (b.keys?.indexOf(key as string) ?? -1) : -1;
    return j >= 0 && equalData(value, b.values[j], anyOrder);
  });
}
