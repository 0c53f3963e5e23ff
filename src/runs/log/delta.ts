import { asCount, type Wire } from "../../codec/cbor.js";
import { type Data, equalData, Node, sizeOf } from "../../codec/data.js";
import { diff, patch } from "../../codec/diff.js";
import { LIST, type Tag } from "../../codec/tags.js";
import { nameFromWire, nameToWire, toWire } from "../../codec/wire.js";
import { weigh } from "../../threads/index.js";

// Many events carry the whole state, and each token repeats its metadata. So a field is stored as its difference from
// the last field of the same name, starting from the channels of the checkpoint that the run began at.

/** `[SAME]`: the field's last value. */
const SAME = -2;
/** `[EXTENDS, count, ...items]`: the first items of the field's last list, and then these. Only format 2 wrote it. */
const EXTENDS = -3;
/** `[REMEMBER, wire]`: a value that later fields may refer to. */
const REMEMBER = -4;
/** `[CHANGED, diff]`: the field's last value with a change, which later fields may refer to. */
const CHANGED = -5;
/** `[EXCERPT, diff]`: the same, but later fields still refer to the last value. */
const EXCERPT = -6;

/** A smaller value is stored as it is. */
const MIN_SIZE = 24;
/** How many names are remembered beside the base's. Events that are keyed by ids would otherwise all stay in memory. */
const MAX_NAMES = 256;
/** The items of a tuple count as fields, named by their position. */
const MAX_TUPLE = 2;

/** Stands for a value that refers to a checkpoint which has since been pruned. */
export const UNAVAILABLE: unique symbol = Symbol("unavailable");
type Decoded = Data | typeof UNAVAILABLE;

export type BaseFields = Iterable<readonly [name: string, value: Data]>;

function itemsOf(data: Decoded): readonly Data[] {
  return data instanceof Node && data.tag === LIST ? data.values : [];
}

function tupleField(name: string, length: number, index: number): string | undefined {
  // A list of one may just wrap the list of that name, as a model's batch of prompts does.
  if (length === 1) return name;
  return length <= MAX_TUPLE ? `${name}.${index}` : undefined;
}

export class DeltaEncoder {
  readonly #last: Map<string, Data>;
  readonly #channels: ReadonlySet<string>;
  readonly #bySegment: boolean;

  constructor(base: BaseFields, bySegment: boolean = false) {
    this.#bySegment = bySegment;
    this.#last = new Map(base);
    this.#channels = new Set(this.#last.keys());
  }

  encode(data: Data, name?: string): Wire {
    if (sizeOf(data) < MIN_SIZE) return toWire(data);
    if (name === undefined) return this.#parts(data, "");
    const last = this.#last.get(name);
    if (last === undefined && this.#last.size >= this.#channels.size + MAX_NAMES) return this.#parts(data, name);
    if (equalData(data, last)) return [SAME];
    // A few new items, as a node returns them, must not displace the whole that they are about to join.
    const isExcerpt = sizeOf(data) * 2 < sizeOf(last) || itemsOf(data).length * 2 < itemsOf(last).length - MAX_TUPLE;
    const change = last === undefined ? undefined : diff(data, last, this.#bySegment);
    // A channel is compared with itself. Anything else may wrap channels, whose own last values are then the better base.
    const needed = this.#channels.has(name) ? Math.min(sizeOf(data), sizeOf(last)) / 2 : sizeOf(data) * 0.9;
    const saves = change && sizeOf(data) - weigh(change, 1) >= needed;
    if (isExcerpt) return saves ? [EXCERPT, change] : this.#parts(data, name);
    const wire = saves ? [CHANGED, change] : [REMEMBER, this.#parts(data, name)];
    this.#last.set(name, data);
    return wire;
  }

  #parts(data: Data, name: string): Wire {
    if (!(data instanceof Node)) return data as Wire;
    const { tag, keys, values } = data;
    if (keys)
      return [tag, ...values.flatMap((value, i) => [nameToWire(keys[i] as string), this.encode(value, keys[i])])];
    return [tag, ...values.map((value, i) => this.encode(value, tupleField(name, values.length, i)))];
  }
}

export class DeltaDecoder {
  readonly #last: Map<string, Decoded>;

  constructor(base: BaseFields) {
    this.#last = new Map(base);
  }

  decode(wire: Wire, name = ""): Decoded {
    if (!Array.isArray(wire)) return wire as Data;
    const [tag, ...parts] = wire as Wire[];
    const last = this.#last.has(name) ? this.#last.get(name) : UNAVAILABLE;
    if (tag === SAME) return last;
    if (tag === REMEMBER) return this.#remember(name, this.decode(parts[0], name));
    if (tag === CHANGED || tag === EXCERPT) {
      const value = last === UNAVAILABLE ? last : patch(last, parts[0]);
      return tag === CHANGED ? this.#remember(name, value) : value;
    }
    if (tag === EXTENDS) {
      const kept: readonly Decoded[] = last === UNAVAILABLE ? [last] : itemsOf(last).slice(0, asCount(parts[0]));
      return this.#remember(
        name,
        nodeOf(LIST, undefined, [...kept, ...parts.slice(1).map((part) => this.decode(part))]),
      );
    }
    if (tag === LIST)
      return nodeOf(
        tag,
        undefined,
        parts.map((part, i) => this.decode(part, tupleField(name, parts.length, i))),
      );
    const keys = parts.filter((_, i) => i % 2 === 0).map(nameFromWire);
    return nodeOf(
      typeof tag === "string" ? tag : asCount(tag),
      keys,
      keys.map((key, i) => this.decode(parts[2 * i + 1], key)),
    );
  }

  #remember(name: string, value: Decoded): Decoded {
    this.#last.set(name, value);
    return value;
  }
}

function nodeOf(tag: Tag, keys: readonly string[] | undefined, values: readonly Decoded[]): Decoded {
  return values.includes(UNAVAILABLE) ? UNAVAILABLE : new Node(tag, keys, values as Data[]);
}
