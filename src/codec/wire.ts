import { concatBytes } from "../base/bytes.js";
import { asBytes, asCount, asText, malformed, type Wire } from "./cbor.js";
import { type Data, MAX_DEPTH, Node, sizeOf } from "./data.js";
import { BLOB, COMMON_NAMES, GROUP, JOINED_BYTES, JOINED_TEXT, LIST, RUN, SLICE, TEXT } from "./tags.js";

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

/** What can be stored in pieces. The offsets in a string count UTF-16 code units. */
export type Content = string | Uint8Array;

/** The part of a blob that a slice refers to: the bytes of a binary value, or else the longest string. */
export function contentOf(data: Data): Content {
  const last = data instanceof Node ? data.values.at(-1) : data;
  if (last instanceof Uint8Array) return last;
  return data instanceof Node ? data.text : typeof data === "string" ? data : "";
}

/** A part of the content, which shares its memory. */
export function sliceOf(content: Content, start: number, end: number): Content {
  return typeof content === "string" ? content.slice(start, end) : content.subarray(start, end);
}

/** Converts data to its stored form, all inline, except for what `replace` turns into references. */
export function toWire(data: Data, replace?: (leaf: Wire) => Wire): Wire {
  if (!(data instanceof Node)) return replace ? replace(data as Wire) : (data as Wire);
  const wire: Wire[] = [data.tag];
  data.values.forEach((value, i) => {
    if (data.keys) wire.push(nameToWire(data.keys[i] as string));
    wire.push(toWire(value, replace));
  });
  return wire;
}

/** Calls `visit` for each run of blobs that the wire refers to. All must lie below the position `limit`. */
export function visitReferences(
  wire: Wire,
  limit: number,
  visit: (position: number, count: number, reference: readonly Wire[]) => void,
): void {
  if (!Array.isArray(wire)) return;
  const [tag] = wire as Wire[];
  if (tag === BLOB || tag === TEXT || tag === RUN || tag === GROUP || tag === SLICE) {
    const position = asCount(wire[1]);
    const count = tag === RUN ? asCount(wire[2]) : 1;
    if (count > MAX_RUN || position + count > limit) malformed();
    visit(position, count, wire);
  } else {
    for (const part of wire as Wire[]) visitReferences(part, limit, visit);
  }
}

/** The total length of the strings and bytes that a wire joins from pieces, known without reading those. */
export function joinedLength(wire: Wire): number {
  if (!Array.isArray(wire)) return 0;
  if (wire[0] === JOINED_TEXT || wire[0] === JOINED_BYTES) return asCount(wire[1]);
  return (wire as Wire[]).reduce((sum: number, part) => sum + joinedLength(part), 0);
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
  if (tag === SLICE) {
    const content = contentOf(blobAt(asCount(parts[1])));
    const start = asCount(parts[2]);
    const end = start + asCount(parts[3]);
    return end > content.length ? malformed() : sliceOf(content, start, end);
  }
  if (tag === JOINED_TEXT || tag === JOINED_BYTES) {
    const list = fromWire(parts[2], blobAt, Math.min(maxSize, asCount(parts[1])));
    if (!(list instanceof Node) || list.keys) malformed();
    const pieces = list.values as Wire[];
    // Unlike `join`, `+` copies nothing until the text is used, so the versions of a text share their pieces.
    const joined =
      tag === JOINED_TEXT
        ? pieces.reduce((text: string, piece) => text + asText(piece), "")
        : concatBytes(pieces.map(asBytes));
    return joined.length === parts[1] ? joined : malformed();
  }
  if (tag === RUN || tag === GROUP) malformed();

  const keys: string[] | undefined = tag === LIST ? undefined : [];
  const values: Data[] = [];
  let size = 0;
  const add = (value: Data): void => {
    // A list of pieces must count for no more than the text that they make.
    size += sizeOf(value) || 1;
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
