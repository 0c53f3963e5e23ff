import { asCount, asText, malformed, type Wire } from "./cbor.js";
import { type Data, MAX_DEPTH, Node, sizeOf } from "./data.js";
import { BLOB, COMMON_NAMES, GROUP, LIST, RUN, TEXT } from "./tags.js";

// On the wire a list is `[LIST, ...items]` and an object `[tag, key, value, key, value, ...]`. Every array starts
// with a tag, so plain data cannot be mistaken for a type or a reference.

/** A run of blobs never crosses a multiple of this position. That limits how much a damaged count can request. */
export const MAX_RUN: number = 4096;

const NAME_INDEX = new Map(COMMON_NAMES.map((name, index) => [name, index]));

export function nameToWire(name: string): Wire {
  return NAME_INDEX.get(name) ?? name;
}

export function nameFromWire(wire: Wire): string {
  return asText(typeof wire === "number" ? COMMON_NAMES[wire] : wire);
}

/** Converts data to its stored form, all inline, except for strings that `replace` turns into references. */
export function toWire(data: Data, replace?: (text: string) => Wire): Wire {
  if (typeof data === "string" && replace) return replace(data);
  if (!(data instanceof Node)) return data as Wire;
  const wire: Wire[] = [data.tag];
  data.values.forEach((value, i) => {
    if (data.keys) wire.push(nameToWire(data.keys[i] as string));
    wire.push(toWire(value, replace));
  });
  return wire;
}

/** Calls `visit` for each run of blobs that the wire refers to. All must lie below the position `limit`. */
export function visitReferences(wire: Wire, limit: number, visit: (position: number, count: number) => void): void {
  if (!Array.isArray(wire)) return;
  const [tag] = wire as Wire[];
  if (tag === BLOB || tag === TEXT || tag === RUN || tag === GROUP) {
    const position = asCount(wire[1]);
    const count = tag === RUN ? asCount(wire[2]) : 1;
    if (count > MAX_RUN || position + count > limit) malformed();
    visit(position, count);
  } else {
    for (const part of wire as Wire[]) visitReferences(part, limit, visit);
  }
}

/**
 * The reverse of `toWire`, with references resolved by `blobAt`. Nested references can expand a few bytes to any size,
 * so it throws above `maxSize`.
 */
export function fromWire(wire: Wire, blobAt: (position: number) => Data = malformed, maxSize = Infinity): Data {
  if (!Array.isArray(wire)) return wire as Data;
  const parts = wire as Wire[];
  const [tag] = parts;
  if (tag === BLOB) return blobAt(asCount(parts[1]));
  if (tag === TEXT) {
    const blob = blobAt(asCount(parts[1]));
    return blob instanceof Node ? blob.text : asText(blob as Wire);
  }
  if (tag === RUN || tag === GROUP) malformed();

  const keys: string[] | undefined = tag === LIST ? undefined : [];
  const values: Data[] = [];
  let size = 0;
  const add = (value: Data): void => {
    size += sizeOf(value) + 1;
    if (size > maxSize) malformed();
    values.push(value);
  };
  for (let i = 1; i < parts.length; i++) {
    const part = parts[i];
    const [partTag, position, count] = Array.isArray(part) ? (part as Wire[]) : [];
    if (partTag === GROUP) {
      const group = blobAt(asCount(position));
      if (!(group instanceof Node) || !group.keys !== !keys) malformed();
      for (const value of group.values) add(value);
      for (const key of group.keys ?? []) keys?.push(key);
    } else if (keys) {
      keys.push(nameFromWire(part));
      add(fromWire(parts[++i], blobAt, maxSize - size));
    } else if (partTag === RUN) {
      for (let at = asCount(position), end = at + asCount(count); at < end; at++) add(blobAt(at));
    } else {
      add(fromWire(part, blobAt, maxSize - size));
    }
  }
  const node = new Node(typeof tag === "string" ? tag : asCount(tag), keys, values);
  return node.depth > MAX_DEPTH ? malformed() : node;
}
