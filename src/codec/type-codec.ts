import type { Data, Node } from "./data.js";
import type { Tag } from "./tags.js";

export type Fields = Record<string, unknown>;

/** Converts the objects of one type to fields and back. A type without a codec is never instantiated on a read. */
export interface TypeCodec<T extends object = object> {
  readonly tag: Tag;
  /** An object with exactly this prototype uses this codec, and `test` is skipped. */
  readonly prototype?: object | null;
  test(value: object): boolean;
  fields(value: T): Fields;
  build?(fields: Fields): unknown;
  /** Replaces `build` for a very common type, to avoid allocating an object for its fields. */
  revive?(node: Node, revive: (data: Data) => unknown): unknown;
  /** A fast check that `fields(value)` equals the node. A false negative is safe, and a false positive is not. */
  matches?(value: T, node: Node, matches: (value: unknown, data: Data) => boolean): boolean;
}

/** Raw bytes among a codec's fields. They come back to `build` as a `Uint8Array`, which it must copy. */
export class RawBytes {
  readonly view: Uint8Array;
  /** Set if nothing else can change the bytes, so they need no copy. */
  readonly frozen: boolean;

  constructor(view: Uint8Array, frozen = false) {
    this.view = view;
    this.frozen = frozen;
  }
}

/** Defines an own property, bypassing any inherited getter or setter. */
export function defineOwn(target: object, key: string, value: unknown): void {
  Object.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true });
}

/** Assignment that treats `__proto__` like any other key. */
export function setOwn(target: object, key: string, value: unknown): void {
  if (key === "__proto__") defineOwn(target, key, value);
  else (target as Fields)[key] = value;
}

/** The name of an object's built-in class. Unlike `instanceof`, it works across realms. */
export function brandOf(value: object): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}
