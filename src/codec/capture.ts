import { equalBytes } from "../base/bytes.js";
import { CheckpointError, type CheckpointErrorCode, messageOf } from "../base/errors.js";
import { type Data, hashOf, MAX_DEPTH, Node, PendingValue, sizeOf } from "./data.js";
import { LIST, RECORD, type Tag } from "./tags.js";
import { brandOf, type Fields, RawBytes } from "./type-codec.js";
import type { TypeRegistry } from "./type-registry.js";

/** Lists shorter than this are cheaper to copy than to look up. */
const LONG_LIST = 8;
const MAX_CACHED_VALUES = 64;

/**
 * The last captured value of each channel and long list of a thread, by name. `capture` reuses the nodes of the parts
 * that are unchanged. This affects only its speed, never its result.
 */
export class CaptureCache {
  readonly #nodes = new Map<string, Node>();

  get(name: string): Node | undefined {
    return this.#nodes.get(name);
  }

  set(name: string, data: Data): void {
    if (!(data instanceof Node)) return;
    if (this.#nodes.size >= MAX_CACHED_VALUES && !this.#nodes.has(name)) this.#nodes.clear();
    this.#nodes.set(name, data);
  }

  get size(): number {
    let size = 0;
    for (const node of this.#nodes.values()) size += node.size;
    return size;
  }
}

export interface CaptureOptions {
  readonly types: TypeRegistry;
  readonly maxSize: number;
  readonly cache?: CaptureCache | undefined;
}

/** Copies a live value synchronously. `name` is its key in the cache, and starts the path in an error message. */
export function capture(value: unknown, name: string, options: CaptureOptions): Data {
  return new Capture(name, options).run(value);
}

export function tooLarge(what: string, maxSize: number): CheckpointError {
  const message = `${what} is larger than the limit of ${maxSize} bytes. Store less, or raise the maxValueBytes option.`;
  return new CheckpointError("limit_exceeded", message);
}

/** A `#field` in the source of a class, or the helper that esbuild, TypeScript or Babel compiles one to. */
const PRIVATE_FIELD = /[\s.;{}]#[\p{L}_$]|__privateAdd|classPrivateField/u;

/** Whether a class has getters or private fields, which is where an instance without own keys keeps its data. */
function hidesData(prototype: object | null): boolean {
  const parent: object | null = prototype && Object.getPrototypeOf(prototype);
  if (!parent) return false;
  return (
    Object.values(Object.getOwnPropertyDescriptors(prototype)).some((each) => each.get !== undefined) ||
    PRIVATE_FIELD.test(String(prototype?.constructor)) ||
    hidesData(parent)
  );
}

class Capture {
  readonly #types: TypeRegistry;
  readonly #maxSize: number;
  readonly #cache: CaptureCache | undefined;
  readonly #path: (string | number)[];
  readonly #ancestors: object[] = [];

  constructor(name: string, { types, maxSize, cache }: CaptureOptions) {
    this.#types = types;
    this.#maxSize = maxSize;
    this.#cache = cache;
    this.#path = [name];
  }

  run(value: unknown): Data {
    try {
      const data = this.#value(value, this.#cache?.get(this.#path[0] as string));
      this.#checkSize(sizeOf(data));
      if (data instanceof Node && data.depth > MAX_DEPTH) this.#tooDeep();
      return data;
    } catch (cause) {
      if (cause instanceof CheckpointError) throw cause;
      return this.#refuse("unsupported_value", `could not be read: ${messageOf(cause)}`, cause);
    }
  }

  #value(value: unknown, previous: Data): Data {
    if (typeof value === "function" || typeof value === "symbol") {
      this.#refuse("unsupported_value", `is a ${typeof value}, which cannot be stored. Keep it out of the state.`);
    }
    if (typeof value !== "object" || value === null || value instanceof PendingValue) return value as Data;
    if (value instanceof RawBytes) {
      this.#checkSize(value.view.length);
      if (previous instanceof Uint8Array && equalBytes(value.view, previous)) return previous;
      return value.frozen ? value.view : value.view.slice();
    }
    if (this.#ancestors.includes(value)) {
      this.#refuse("unsupported_value", "is part of a cycle, which cannot be stored. Refer to it by an id.");
    }
    if (this.#ancestors.push(value) > MAX_DEPTH) this.#tooDeep();
    const cached = previous instanceof Node ? previous : undefined;
    const data = Array.isArray(value) ? this.#list(value, cached) : this.#object(value, cached);
    this.#ancestors.pop();
    return data;
  }

  #child(step: string | number, value: unknown, previous: Data): Data {
    this.#path.push(step);
    const data = this.#value(value, previous);
    this.#path.pop();
    return data;
  }

  #list(list: readonly unknown[], previous: Node | undefined): Node {
    this.#checkSize(list.length);
    const name = list.length >= LONG_LIST ? this.#path.at(-1) : undefined;
    // A subgraph's input or a Send holds the same list at another path, so a long list is also looked up by name.
    const cached = previous?.tag === LIST ? previous : typeof name === "string" ? this.#cache?.get(name) : undefined;
    const before = cached?.tag === LIST ? cached.values : [];
    const { matches } = this.#types;
    let same = 0;
    while (same < before.length && same < list.length && matches(list[same], before[same])) same++;
    const prefix = cached?.tag === LIST && same === before.length ? cached : undefined;
    const values = before.slice(0, same);
    let indexes: Map<number, number> | undefined;
    // This counts only the new items, to refuse a huge list early. `run` checks the total.
    let size = 0;
    for (let i = same, cursor = same; i < list.length; i++, cursor++) {
      const item = list[i];
      let data = before[cursor];
      if (cursor >= before.length || !matches(item, data)) {
        data = this.#child(i, item, data);
        if (name !== undefined && cursor < before.length && data instanceof Node) {
          // Items were removed or inserted: find this one, and go on comparing from there.
          indexes ??= new Map(before.map((old, oldIndex) => [hashOf(old), oldIndex]));
          const oldIndex = indexes.get(hashOf(data));
          if (oldIndex !== undefined && matches(item, before[oldIndex])) {
            cursor = oldIndex;
            data = before[oldIndex];
          }
        }
      }
      size += sizeOf(data);
      this.#checkSize(size);
      values.push(data);
    }
    const node = prefix && same === list.length ? prefix : new Node(LIST, undefined, values, prefix);
    // A task's write of a few new items must not evict the cached list that they will be appended to.
    if (typeof name === "string" && values.length * 2 > before.length) this.#cache?.set(name, node);
    return node;
  }

  #object(value: object, previous: Node | undefined): Data {
    const prototype: object | null = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return this.#fields(RECORD, value as Fields, previous);
    // Checked first, so that a huge Blob is never read.
    if (value instanceof Blob) this.#checkSize(value.size);
    const codec = this.#types.codecFor(value, prototype);
    if (codec) return this.#fields(codec.tag, codec.fields(value), previous);

    // Any other class is stored as its data.
    const { toJSON } = value as Fields;
    if (typeof toJSON === "function" && Object.getPrototypeOf(prototype) !== null) {
      const json: unknown = toJSON.call(value);
      if (json !== value) return this.#value(json, previous);
    }
    const brand = brandOf(value);
    if (/^(Number|String|Boolean|BigInt)$/.test(brand)) return value.valueOf() as Data;
    if (Object.keys(value).length === 0 && (brand !== "Object" || hidesData(prototype))) {
      const type = brand === "Object" ? value.constructor.name : brand;
      this.#refuse("unsupported_value", `is a ${type}, whose data is hidden. Convert it, or add it to types.`);
    }
    return this.#fields(RECORD, value as Fields, previous);
  }

  #fields(tag: Tag, fields: Fields, previous: Node | undefined): Node {
    const keys = Object.keys(fields);
    const keysBefore = previous?.keys ?? [];
    const values: Data[] = [];
    let indexes: Map<string, number> | undefined;
    let unchanged = previous?.tag === tag && keysBefore.length === keys.length;
    let size = 0;
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i] as string;
      let oldIndex: number | undefined = i;
      if (keysBefore[i] !== key) {
        indexes ??= new Map(keysBefore.map((old, index) => [old, index]));
        oldIndex = indexes.get(key);
      }
      const before = oldIndex === undefined ? undefined : previous?.values[oldIndex];
      const data = this.#child(key, fields[key], before);
      unchanged &&= oldIndex === i && Object.is(data, before);
      size += sizeOf(data);
      this.#checkSize(size);
      values.push(data);
    }
    return unchanged && previous ? previous : new Node(tag, keys, values);
  }

  #checkSize(size: number): void {
    if (size > this.#maxSize) throw tooLarge(`The value at ${this.#where()}`, this.#maxSize);
  }

  #tooDeep(): never {
    this.#refuse("limit_exceeded", `is nested deeper than the limit of ${MAX_DEPTH}. Flatten it.`);
  }

  #refuse(code: CheckpointErrorCode, problem: string, cause?: unknown): never {
    throw new CheckpointError(code, `The value at ${this.#where()} ${problem}`, { cause });
  }

  #where(): string {
    const [name, ...steps] = this.#path;
    const path = steps.map((step) => (/^[A-Z_$][\w$]*$/i.test(`${step}`) ? `.${step}` : `[${JSON.stringify(step)}]`));
    const whole = `${name}${path.join("")}`;
    return whole.length > 200 ? `${whole.slice(0, 200)}…` : whole;
  }
}
