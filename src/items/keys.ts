import type { KeyRange } from "../backend/backend.js";
import { decodeKey, encodeKey, ordinal, parseOrdinal, prefixRange } from "../backend/keys.js";
import { quote } from "../base/errors.js";
import type { ChunkKeys } from "../storage/chunks.js";
import { PREFIX } from "../storage/keyspace.js";
import type { StagingArea } from "../storage/staging.js";

// A "space" is the encoded labels of a namespace. A "path" names an item: its space, an empty part, and its key.
// No label is empty, so that part tells the two apart. docs/internals/format.md describes the records.

const STORE = PREFIX.item;

export const BODY_KEYS: ChunkKeys = { chunks: (position) => encodeKey(PREFIX.chunk, STORE, ordinal(position)) };

/** A body that does not fit one commit is staged under its position. */
export const ITEM_STAGING: StagingArea = {
  markers: prefixRange(`${STORE} g `),
  rangesOf: (markerKey) => [bodyRange(parseOrdinal(tailOf(markerKey).trimEnd()))],
};

export function pathOf(namespace: readonly string[], key: string): string {
  return encodeKey(...namespace, "", key);
}

export function spaceOf(path: string): string {
  return path.slice(0, path.indexOf("  ") + 1);
}

export function nameOf(path: string): { namespace: string[]; key: string } {
  const parts = decodeKey(path);
  return { namespace: parts.slice(0, -2), key: parts.at(-1) as string };
}

/** Names an item at the start of a message. */
export function describeItem(path: string): string {
  const { namespace, key } = nameOf(path);
  return `The item ${quote(key)} in ${quote(namespace.join("."))}`;
}

/** What follows the compartment: the space in a namespace's key, the path in an item's. */
export function tailOf(key: string): string {
  return key.slice(`${STORE} i `.length);
}

export function namespaceKey(space: string): string {
  return `${STORE} n ${space}`;
}

export function itemKey(path: string): string {
  return `${STORE} i ${path}`;
}

/** The items of one namespace, without those of the namespaces below it. */
export function itemRange(space: string): KeyRange {
  return prefixRange(itemKey(`${space} `));
}

export function orderKey(path: string, serial: number): string {
  const space = spaceOf(path);
  return orderRange(space, serial).start + path.slice(space.length + 1);
}

/** The order entries of a namespace, or the one with this serial. */
export function orderRange(space: string, serial?: number): KeyRange {
  return prefixRange(`${STORE} o ${space} ${serial === undefined ? "" : `${ordinal(serial)} `}`);
}

/** One small row for each item in the store. */
export const ORDER_ENTRIES: KeyRange = /* @__PURE__ */ prefixRange(`${STORE} o `);

export function parseOrderKey(key: string): { path: string; serial: number } {
  const tail = tailOf(key);
  const space = spaceOf(tail);
  const [serial = "", name = ""] = tail.slice(space.length + 1).split(" ");
  return { path: `${space} ${name} `, serial: parseOrdinal(serial) };
}

export function expiryKey(expiresAt: number, path: string): string {
  return `${STORE} x ${ordinal(expiresAt)} ${path}`;
}

/** The expiry entries up to and including this time. */
export function expiredRange(time: number): KeyRange {
  return { start: `${STORE} x `, end: prefixRange(expiryKey(time, "")).end };
}

export function pathOfExpiryKey(key: string): string {
  const tail = tailOf(key);
  return tail.slice(tail.indexOf(" ") + 1);
}

export function uploadKey(position: number): string {
  return `${ITEM_STAGING.markers.start}${ordinal(position)} `;
}

/** A large body: its stub, which stands at the start, and its chunks. */
export function bodyRange(position: number): KeyRange {
  return prefixRange(BODY_KEYS.chunks(position));
}
