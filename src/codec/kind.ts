import type { Data, Node } from "./data.js";
import type { Tag } from "./tags.js";

export type Fields = Record<string, unknown>;

/** How the objects of one type are taken apart and put together. Only these are ever revived. */
export interface Kind<T extends object = object> {
  readonly tag: Tag;
  /** An object with exactly this prototype is of this kind, without a test. */
  readonly prototype?: object | null;
  test(value: object): boolean;
  fields(value: T): Fields;
  build?(fields: Fields): unknown;
  /** In place of `build`, for a kind so common that an object for its fields would cost too much. */
  revive?(node: Node, revive: (data: Data) => unknown): unknown;
  /** A faster way to learn whether `fields` would give what the node holds. It may err towards `false`. */
  matches?(value: T, node: Node, matches: (value: unknown, data: Data) => boolean): boolean;
}

/** Raw bytes among a kind's fields. They come back to `build` as a `Uint8Array`, which it must copy. */
export class Bytes {
  readonly view: Uint8Array;
  /** Whether nobody can change them, so that they need no copy. */
  readonly frozen: boolean;

  constructor(view: Uint8Array, frozen = false) {
    this.view = view;
    this.frozen = frozen;
  }
}

/** Makes a field without going through a getter or a setter that the object inherits. */
export function defineOwn(target: object, key: string, value: unknown): void {
  Object.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true });
}

/** Assignment that treats `__proto__` as any other key. */
export function setOwn(target: object, key: string, value: unknown): void {
  if (key === "__proto__") defineOwn(target, key, value);
  else (target as Fields)[key] = value;
}

/** The name of a built-in class, which also holds for an object from another realm. */
export function brandOf(value: object): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}
