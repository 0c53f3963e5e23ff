import { equalBytes } from "../base/bytes.js";
import { CheckpointError, type CheckpointErrorCode, messageOf } from "../base/errors.js";
import { type Data, hashOf, MAX_DEPTH, Node, PendingValue, sizeOf } from "./data.js";
import { brandOf, Bytes, type Fields } from "./kind.js";
import { LIST, RECORD, type Tag } from "./tags.js";
import type { Types } from "./types.js";

/** Lists shorter than this are cheaper to copy than to look up. */
const LONG_LIST = 8;
const MAX_HINTS = 64;

/**
 * What a thread's channels and long lists last held, by name. A capture compares with these and reuses their nodes
 * where nothing changed. They make it faster, and never change its result.
 */
export class Hints {
  readonly #nodes = new Map<string, Node>();

  get(name: string): Node | undefined {
    return this.#nodes.get(name);
  }

  set(name: string, data: Data): void {
    if (!(data instanceof Node)) return;
    if (this.#nodes.size >= MAX_HINTS && !this.#nodes.has(name)) this.#nodes.clear();
    this.#nodes.set(name, data);
  }

  get size(): number {
    let size = 0;
    for (const node of this.#nodes.values()) size += node.size;
    return size;
  }
}

export interface CaptureOptions {
  readonly types: Types;
  readonly maxSize: number;
  readonly hints?: Hints | undefined;
}

/** Copies a live value at once. `name` starts the path in an error, and finds the hint. */
export function capture(value: unknown, name: string, options: CaptureOptions): Data {
  return new Capture(name, options).run(value);
}

export function tooLarge(what: string, maxSize: number): CheckpointError {
  const message = `${what} is larger than the limit of ${maxSize} bytes. Store less, or raise the maxValueBytes option.`;
  return new CheckpointError("limit_exceeded", message);
}

/** In a class whose instances show no field, a getter gives away that they have private ones. */
function hasGetter(prototype: object | null): boolean {
  const above: object | null = prototype && Object.getPrototypeOf(prototype);
  if (!above) return false;
  return (
    Object.values(Object.getOwnPropertyDescriptors(prototype)).some((each) => each.get !== undefined) ||
    hasGetter(above)
  );
}

class Capture {
  readonly #types: Types;
  readonly #maxSize: number;
  readonly #hints: Hints | undefined;
  readonly #path: (string | number)[];
  readonly #ancestors: object[] = [];

  constructor(name: string, { types, maxSize, hints }: CaptureOptions) {
    this.#types = types;
    this.#maxSize = maxSize;
    this.#hints = hints;
    this.#path = [name];
  }

  run(value: unknown): Data {
    try {
      const data = this.#value(value, this.#hints?.get(this.#path[0] as string));
      this.#checkSize(sizeOf(data));
      if (data instanceof Node && data.depth > MAX_DEPTH) this.#tooDeep();
      return data;
    } catch (cause) {
      if (cause instanceof CheckpointError) throw cause;
      return this.#refuse("unsupported_value", `could not be read: ${messageOf(cause)}`, cause);
    }
  }

  #value(value: unknown, hint: Data): Data {
    if (typeof value === "function" || typeof value === "symbol") {
      this.#refuse("unsupported_value", `is a ${typeof value}, which cannot be stored. Keep it out of the state.`);
    }
    if (typeof value !== "object" || value === null || value instanceof PendingValue) return value as Data;
    if (value instanceof Bytes) {
      this.#checkSize(value.view.length);
      if (hint instanceof Uint8Array && equalBytes(value.view, hint)) return hint;
      return value.frozen ? value.view : value.view.slice();
    }
    if (this.#ancestors.includes(value)) {
      this.#refuse("unsupported_value", "is part of a cycle, which cannot be stored. Refer to it by an id.");
    }
    if (this.#ancestors.push(value) > MAX_DEPTH) this.#tooDeep();
    const earlier = hint instanceof Node ? hint : undefined;
    const data = Array.isArray(value) ? this.#list(value, earlier) : this.#object(value, earlier);
    this.#ancestors.pop();
    return data;
  }

  #child(step: string | number, value: unknown, hint: Data): Data {
    this.#path.push(step);
    const data = this.#value(value, hint);
    this.#path.pop();
    return data;
  }

  #list(list: readonly unknown[], hint: Node | undefined): Node {
    this.#checkSize(list.length);
    const name = list.length >= LONG_LIST ? this.#path.at(-1) : undefined;
    // A subgraph's input or a Send carries the same list under the same name, in another place.
    const earlier = hint?.tag === LIST ? hint : typeof name === "string" ? this.#hints?.get(name) : undefined;
    const before = earlier?.tag === LIST ? earlier.values : [];
    const { matches } = this.#types;
    let same = 0;
    while (same < before.length && same < list.length && matches(list[same], before[same])) same++;
    const start = earlier?.tag === LIST && same === before.length ? earlier : undefined;
    const values = before.slice(0, same);
    let places: Map<number, number> | undefined;
    // Only to refuse a huge list early: `run` checks the whole.
    let size = 0;
    for (let i = same, cursor = same; i < list.length; i++, cursor++) {
      const item = list[i];
      let data = before[cursor];
      if (cursor >= before.length || !matches(item, data)) {
        data = this.#child(i, item, data);
        if (name !== undefined && cursor < before.length && data instanceof Node) {
          // Items were removed or inserted: find this one, and go on comparing from there.
          places ??= new Map(before.map((old, place) => [hashOf(old), place]));
          const place = places.get(hashOf(data));
          if (place !== undefined && matches(item, before[place])) {
            cursor = place;
            data = before[place];
          }
        }
      }
      size += sizeOf(data);
      this.#checkSize(size);
      values.push(data);
    }
    const node = start && same === list.length ? start : new Node(LIST, undefined, values, start);
    // A few new items, as a task writes them, must not displace the list that they are about to join.
    if (typeof name === "string" && values.length * 2 > before.length) this.#hints?.set(name, node);
    return node;
  }

  #object(value: object, hint: Node | undefined): Data {
    const prototype: object | null = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return this.#fields(RECORD, value as Fields, hint);
    // Checked first, so that a huge Blob is never read.
    if (value instanceof Blob) this.#checkSize(value.size);
    const kind = this.#types.kindOf(value, prototype);
    if (kind) return this.#fields(kind.tag, kind.fields(value), hint);

    // Any other class is stored as its data.
    const { toJSON } = value as Fields;
    if (typeof toJSON === "function" && Object.getPrototypeOf(prototype) !== null) {
      const json: unknown = toJSON.call(value);
      if (json !== value) return this.#value(json, hint);
    }
    const brand = brandOf(value);
    if (/^(Number|String|Boolean|BigInt)$/.test(brand)) return value.valueOf() as Data;
    if (Object.keys(value).length === 0 && (brand !== "Object" || hasGetter(prototype))) {
      const type = brand === "Object" ? value.constructor.name : brand;
      this.#refuse("unsupported_value", `is a ${type}, whose data is hidden. Convert it, or add it to types.`);
    }
    return this.#fields(RECORD, value as Fields, hint);
  }

  #fields(tag: Tag, fields: Fields, hint: Node | undefined): Node {
    const keys = Object.keys(fields);
    const keysBefore = hint?.keys ?? [];
    const values: Data[] = [];
    let places: Map<string, number> | undefined;
    let unchanged = hint?.tag === tag && keysBefore.length === keys.length;
    let size = 0;
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i] as string;
      let place: number | undefined = i;
      if (keysBefore[i] !== key) {
        places ??= new Map(keysBefore.map((old, index) => [old, index]));
        place = places.get(key);
      }
      const before = place === undefined ? undefined : hint?.values[place];
      const data = this.#child(key, fields[key], before);
      unchanged &&= place === i && Object.is(data, before);
      size += sizeOf(data);
      this.#checkSize(size);
      values.push(data);
    }
    return unchanged && hint ? hint : new Node(tag, keys, values);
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
