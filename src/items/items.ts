import type { BackendLimits, Row } from "../backend/backend.js";
import { DamageError, MISSING } from "../base/errors.js";
import { asBytes, asCount, asList, decodeCbor, encodeCbor, malformed, optional, type Wire } from "../codec/cbor.js";
import { type Data, sizeOf } from "../codec/data.js";
import { fromWire, toWire } from "../codec/wire.js";
import { decodeEach, splitRecord } from "../storage/chunks.js";
import type { RecordStore } from "../storage/record-store.js";
import { parseRecord, plainRow, rowsOf } from "../storage/rows.js";
import { BODY_KEYS, bodyRange, itemKey, tailOf } from "./keys.js";

/** The most that an item's record holds beside its body. */
const STAMPS_BYTES = 64;
/** About what the objects of one item take in memory, beside its value and vectors. */
const OBJECT_BYTES = 512;
/** The items in one read by key. */
const PAGE_ITEMS = 256;

/** What the store knows of an item, apart from what was put. */
export interface Stamps {
  readonly path: string;
  /** Its place in its namespace. An overwrite keeps it. */
  readonly serial: number;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly expiry: { readonly ttlMs: number; readonly at: number } | undefined;
}

/** For an item whose record is damaged. It lies in the past, so a put does not build on the item. */
export const UNKNOWN_EXPIRY: Stamps["expiry"] = { ttlMs: 0, at: 0 };

/** An item's record. A body that is too large for it is a position, so that a refresh need not write it again. */
export interface Entry extends Stamps {
  readonly body: Uint8Array | number;
}

export interface Content {
  readonly value: Data;
  readonly dims: number;
  /** Its unit vectors, end to end. */
  readonly vectors: Float32Array;
}

export interface Item extends Stamps {
  readonly content: Content;
  /** About the memory that it takes. */
  readonly size: number;
}

export function isExpired({ expiry }: Stamps, time: number): boolean {
  return expiry !== undefined && expiry.at <= time;
}

export function itemOf({ path, serial, createdAt, updatedAt, expiry }: Stamps, content: Content): Item {
  const size = OBJECT_BYTES + path.length + sizeOf(content.value) + content.vectors.byteLength;
  return { path, serial, createdAt, updatedAt, expiry, content, size };
}

export function entryRow({ path, serial, createdAt, updatedAt, expiry, body }: Entry): Row {
  return plainRow(itemKey(path), [serial, createdAt, updatedAt, expiry && [expiry.ttlMs, expiry.at], body]);
}

/** About the size of an entry's row, before any compression. */
export function sizeOfEntry({ path, body }: Entry): number {
  return STAMPS_BYTES + path.length + (typeof body === "number" ? 0 : body.length);
}

export function parseExpiry(wire: Wire): Stamps["expiry"] {
  const [ttlMs, at] = asList(wire);
  return { ttlMs: asCount(ttlMs), at: asCount(at) };
}

export async function parseEntries(records: RecordStore, rows: readonly Row[]): Promise<Entry[]> {
  const bodies = await records.open(rows);
  return rows.map(({ key }, i) =>
    parseRecord(key, () => {
      const [serial, createdAt, updatedAt, expiry, body] = asList(decodeCbor(bodies[i] as Uint8Array));
      return {
        path: tailOf(key),
        serial: asCount(serial),
        createdAt: asCount(createdAt),
        updatedAt: asCount(updatedAt),
        expiry: optional(expiry, parseExpiry),
        body: body instanceof Uint8Array ? body : asCount(body),
      };
    }),
  );
}

/** The entries that exist among these paths, in their order. */
export async function* readEntries(records: RecordStore, paths: readonly string[]): AsyncGenerator<Entry[], void> {
  for (let at = 0; at < paths.length; at += PAGE_ITEMS) {
    const keys = paths.slice(at, at + PAGE_ITEMS).map(itemKey);
    yield await parseEntries(records, rowsOf(keys, (await records.read(keys)).values));
  }
}

/** Leaves room for a few long vectors, which a search would otherwise need more round trips for. */
export const MAX_INLINE_BODY: number = 32_000;

/** The body for an entry, and the unsealed rows that a large one needs beside it. */
export function encodeBody(content: Content, limits: BackendLimits): { body: Entry["body"]; rows: Row[] } {
  // Random, because a counter would make the writers of all namespaces wait for each other.
  const [high = 0, low = 0] = crypto.getRandomValues(new Uint32Array(2));
  const position = (high >>> 11) * 2 ** 32 + low;
  const place = {
    limits: { ...limits, valueBytes: limits.valueBytes - STAMPS_BYTES },
    keys: BODY_KEYS,
    position: () => position,
  };
  const rows = splitRecord(bodyRange(position).start, encodeCbor(contentToWire(content)), place, MAX_INLINE_BODY);
  return rows.length === 1 ? { body: (rows[0] as Row).value, rows: [] } : { body: position, rows };
}

export function contentToWire({ value, dims, vectors }: Content): Wire {
  return [toWire(value), dims, new Uint8Array(vectors.buffer, vectors.byteOffset, vectors.byteLength)];
}

export function parseContent(wire: Wire): Content {
  const [value, dims, bytes] = asList(wire);
  if (asBytes(bytes).length % Float32Array.BYTES_PER_ELEMENT !== 0) malformed();
  // The copy is aligned, as a Float32Array must be.
  const vectors = new Float32Array(new Uint8Array(asBytes(bytes)).buffer);
  if (vectors.length > 0 && vectors.length % asCount(dims) !== 0) malformed();
  return { value: fromWire(value), dims: asCount(dims), vectors };
}

/** The contents of the large ones among these entries, in order. */
async function* largeContents(records: RecordStore, entries: readonly Entry[]): AsyncGenerator<Content, void> {
  const keys = entries.flatMap(({ body }) => (typeof body === "number" ? bodyRange(body).start : []));
  const { values } = await records.read(keys);
  const gap = values.indexOf(undefined);
  const stubs = rowsOf(gap < 0 ? keys : keys.slice(0, gap), values);
  const source = { records, keys: BODY_KEYS, read: records.read.bind(records) };
  for await (const group of decodeEach(source, stubs, parseContent)) for (const { value } of group) yield value;
  throw new DamageError(keys[gap] as string, MISSING);
}

/**
 * Adds their contents to entries, in order, and in groups that hold one large item at most. An item that is replaced
 * while its chunks are read comes in its new form, or not at all if it was deleted.
 */
export async function* loadItems(records: RecordStore, entries: readonly Entry[]): AsyncGenerator<Item[], void> {
  const queue = [...entries];
  let large: AsyncGenerator<Content, void> | undefined;
  let group: Item[] = [];
  for (let at = 0; at < queue.length; at++) {
    const entry = queue[at] as Entry;
    const { path, body } = entry;
    if (typeof body !== "number") {
      const content = parseRecord(itemKey(path), () => parseContent(decodeCbor(body)));
      group.push(itemOf(entry, content));
      continue;
    }
    large ??= largeContents(records, queue.slice(at));
    try {
      group.push(itemOf(entry, (await large.next()).value as Content));
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      const [fresh] = (await readEntries(records, [path]).next()).value as Entry[];
      if (fresh?.body === body) throw error;
      if (fresh) queue[at--] = fresh;
      large = undefined;
    }
    yield group;
    group = [];
  }
  yield group;
}

/** The items that exist among these paths, expired ones included. */
export async function readItems(records: RecordStore, paths: readonly string[]): Promise<Item[]> {
  const items: Item[] = [];
  for await (const entries of readEntries(records, paths)) {
    for await (const group of loadItems(records, entries)) items.push(...group);
  }
  return items;
}
