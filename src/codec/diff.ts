import { concatBytes } from "../base/bytes.js";
import { asBytes, asCount, asList, asText, malformed, type Wire } from "./cbor.js";
import { type Data, equalData, hashOf, Node, sizeOf } from "./data.js";
import { cutsOf } from "./segments.js";
import { fromWire, nameFromWire, nameToWire, toWire } from "./wire.js";

// The difference between two values, at any depth. Its size follows what has changed, and not what has stayed.

/** `[WHOLE, wire]`: a value that has nothing in common with the old one. */
const WHOLE = 0;
/** `[SPLICE, head, tail, middle]`: text or bytes that keep so much of the old value's start and end. */
const SPLICE = 1;
/** `[PARTS, ...parts]`: a part is `[start, count]` to keep old items, or `[key, index, diff]` to change the one at `index`. */
const PARTS = 2;

/** A smaller value is given whole. */
const MIN_SIZE = 64;

type Content = string | Uint8Array;

const isContent = (data: Data): data is Content => typeof data === "string" || data instanceof Uint8Array;

/** The longest length up to `most` that is in both lists. */
function longestInBoth(most: number, lengths: readonly number[], others: readonly number[]): number {
  const known = new Set(others);
  return lengths.reduce((best, length) => (length > best && length <= most && known.has(length) ? length : best), 0);
}

function splice(now: Content, old: Content, bySegment: boolean): Wire {
  const [cuts = [], oldCuts = []] = bySegment ? [now, old].map(cutsOf) : [];
  const fromEnd = (offsets: number[]): number[] => offsets.map((offset) => (offsets.at(-1) as number) - offset);
  const most = Math.min(now.length, old.length);
  let [head, tail] = [0, 0];
  while (head < most && now[head] === old[head]) head++;
  if (bySegment) head = longestInBoth(head, cuts, oldCuts);
  while (head + tail < most && now[now.length - 1 - tail] === old[old.length - 1 - tail]) tail++;
  if (bySegment) tail = longestInBoth(tail, fromEnd(cuts), fromEnd(oldCuts));
  return [SPLICE, head, tail, now.slice(head, now.length - tail)];
}

/** Finds the old item that a new one is, or else the one that it is most likely made from. */
function matcher(now: Node, old: Node): (i: number, expected: number) => number {
  let places: Map<string | number, number> | undefined;
  const idOf = ({ keys, values }: Node, i: number): string | number => keys?.[i] ?? hashOf(values[i]);
  return (i, expected) => {
    if (now.keys ? now.keys[i] === old.keys?.[expected] : equalData(now.values[i], old.values[expected]))
      return expected;
    places ??= new Map(old.values.map((_, j) => [idOf(old, j), j] as const).reverse());
    return places.get(idOf(now, i)) ?? (now.keys ? old.values.length : expected);
  };
}

function parts(now: Node, old: Node, bySegment: boolean): Wire {
  const find = matcher(now, old);
  const list: Wire[][] = [];
  let expected = 0;
  for (const [i, value] of now.values.entries()) {
    const at = find(i, expected);
    const last = list.at(-1);
    if (at >= old.values.length || !equalData(value, old.values[at])) {
      list.push([now.keys && nameToWire(now.keys[i] as string), at, diff(value, old.values[at], bySegment)]);
    } else if (last?.length === 2 && at === (last[0] as number) + (last[1] as number)) (last[1] as number)++;
    else list.push([at, 1]);
    if (at < old.values.length) expected = at + 1;
  }
  return [PARTS, ...list];
}

/** What `patch` needs to make `now` of `old`. With `bySegment`, content keeps only whole segments of the old. */
export function diff(now: Data, old: Data, bySegment: boolean): Wire {
  if (sizeOf(now) >= MIN_SIZE) {
    if (now instanceof Node && old instanceof Node && now.tag === old.tag) return parts(now, old, bySegment);
    if (isContent(now) && isContent(old) && typeof now === typeof old) return splice(now, old, bySegment);
  }
  return [WHOLE, toWire(now)];
}

export function patch(old: Data, wire: Wire): Data {
  const [kind, ...rest] = asList(wire);
  if (kind === WHOLE) return fromWire(rest[0]);
  if (kind === SPLICE && isContent(old)) {
    const pieces = [old.slice(0, asCount(rest[0])), rest[2], old.slice(old.length - asCount(rest[1]))];
    return typeof old === "string" ? pieces.map(asText).join("") : concatBytes(pieces.map(asBytes));
  }
  if (kind !== PARTS || !(old instanceof Node)) return malformed();
  const keys: string[] = [];
  const values: Data[] = [];
  for (const part of rest.map(asList)) {
    if (part.length === 3) {
      if (old.keys) keys.push(nameFromWire(part[0]));
      values.push(patch(old.values[asCount(part[1])], part[2]));
      continue;
    }
    const end = asCount(part[0]) + asCount(part[1]);
    if (end > old.values.length) malformed();
    for (let i = asCount(part[0]); i < end; i++) {
      if (old.keys) keys.push(old.keys[i] as string);
      values.push(old.values[i]);
    }
  }
  return new Node(old.tag, old.keys && keys, values);
}
