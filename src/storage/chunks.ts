import type { BackendLimits, Row } from "../backend/backend.js";
import { encodeKey, ordinal } from "../backend/keys.js";
import { concatBytes } from "../base/bytes.js";
import { DamageError, MISSING } from "../base/errors.js";
import { asCount, decodeCbor, malformed, type Wire } from "../codec/cbor.js";
import { ENVELOPE_BYTES } from "./envelope.js";
import type { Reader } from "./paging.js";
import type { RecordStore } from "./record-store.js";
import { parseRecord, plainRow } from "./rows.js";

// A large record is a stub, `[CHUNKED, position, count]`, and that many chunks. No other record starts with -1.
const CHUNKED = -1;
/** Keeps a page of records within 8 MB. */
const INLINE_BYTES = 8000;
/** Chromium moves values over 64 KiB into files of their own, which can go missing. */
const CHUNK_BYTES = 60_000;
/** The chunks in one read. */
const PAGE_CHUNKS = 64;

/** Gives the key prefix of the chunks at each position. */
export interface ChunkKeys {
  chunks(position: number): string;
}

export interface Decoded<T> {
  readonly key: string;
  readonly value: T;
  /** The size of its key and its CBOR, however little room they take in the store. */
  readonly bytes: number;
  /** The position of its chunks, if it has any. */
  readonly chunks: number | undefined;
  /** Its CBOR. */
  readonly body: Uint8Array;
}

function chunkKey(keys: ChunkKeys, position: number, index: number): string {
  return keys.chunks(position) + encodeKey(ordinal(index));
}

/** The unsealed rows of a record with this CBOR, its own row last. `position` is asked only if it needs chunks. */
export function splitRecord(
  key: string,
  body: Uint8Array,
  place: { limits: BackendLimits; keys: ChunkKeys; position: () => number },
  inlineBytes: number = INLINE_BYTES,
): Row[] {
  const step = Math.min(CHUNK_BYTES, place.limits.valueBytes - ENVELOPE_BYTES);
  if (body.length <= Math.min(inlineBytes, step)) return [{ key, value: body }];
  const position = place.position();
  const rows: Row[] = [];
  for (let at = 0; at < body.length; at += step) {
    rows.push({ key: chunkKey(place.keys, position, rows.length), value: body.subarray(at, at + step) });
  }
  rows.push(plainRow(key, [CHUNKED, position, rows.length]));
  return rows;
}

export interface Source extends Reader {
  readonly records: RecordStore;
  readonly keys: ChunkKeys;
  /** Gets each record as it is decoded. It can end the read by throwing. */
  readonly meter?: ((wire: Wire) => void) | undefined;
}

interface Stub {
  readonly position: number;
  readonly count: number;
}

function stubOf(wire: Wire): Stub | undefined {
  if (!Array.isArray(wire) || wire[0] !== CHUNKED) return undefined;
  return { position: asCount(wire[1]), count: asCount(wire[2]) || malformed() };
}

/** The opened chunks of several records in order, read together in pages. */
async function* chunksOf(source: Source, stubs: readonly Stub[]): AsyncGenerator<Uint8Array, void> {
  const keys = (function* (): Generator<string> {
    for (const { position, count } of stubs) for (let i = 0; i < count; i++) yield chunkKey(source.keys, position, i);
  })();
  for (;;) {
    const page = Array.from({ length: PAGE_CHUNKS }, (): string | undefined => keys.next().value);
    const wanted = page.filter((key) => key !== undefined);
    const { values } = await source.read(wanted);
    for (const [i, key] of wanted.entries()) {
      const value = values[i];
      if (!value) throw new DamageError(key, MISSING);
      yield* await source.records.open([{ key, value }]);
    }
  }
}

async function joinChunks(chunks: AsyncGenerator<Uint8Array, void>, count: number): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  while (parts.length < count) parts.push((await chunks.next()).value as Uint8Array);
  return concatBytes(parts);
}

/**
 * Opens and parses rows, and fetches the chunks of those that have some. It yields them in order and in groups, so
 * that a caller who keeps none holds only one large record at a time. A group is emptied when the next is asked for.
 */
export async function* decodeEach<T>(
  source: Source,
  rows: readonly Row[],
  parse: (wire: Wire, key: string) => T,
): AsyncGenerator<Decoded<T>[]> {
  const bodies = await source.records.open(rows);
  const opened = rows.map((row, i) =>
    parseRecord(row.key, () => {
      const wire = decodeCbor(bodies[i] as Uint8Array);
      return { key: row.key, wire, stub: stubOf(wire) };
    }),
  );
  const stubs = opened.flatMap(({ stub }) => stub ?? []);
  const chunks = chunksOf(source, stubs);
  const group: Decoded<T>[] = [];
  const add = (key: string, body: Uint8Array, inline?: Wire, chunks?: number): void => {
    const wire = chunks === undefined ? inline : parseRecord(key, () => decodeCbor(body));
    source.meter?.(wire);
    const value = parseRecord(key, () => parse(wire, key));
    group.push({ key, value, bytes: key.length + body.length, chunks, body });
  };
  for (const [i, { key, wire, stub }] of opened.entries()) {
    if (!stub) add(key, bodies[i] as Uint8Array, wire);
    else {
      // A suspended generator keeps its variables alive, so none of them may hold on to a large record.
      await joinChunks(chunks, stub.count).then((body) => add(key, body, wire, stub.position));
      yield group;
      group.length = 0;
    }
  }
  yield group;
}

/** As `decodeEach`, but row by row, so that a damaged record is reported and skipped. */
export async function* decodeSound<T>(
  source: Source,
  rows: readonly Row[],
  parse: (wire: Wire, key: string) => T,
  onDamage: (recordKey: string, error: DamageError) => void,
): AsyncGenerator<Decoded<T>[]> {
  for (const row of rows) {
    try {
      yield* decodeEach(source, [row], parse);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      onDamage(row.key, error);
    }
  }
}

export async function decodeAll<T>(
  source: Source,
  rows: readonly Row[],
  parse: (wire: Wire, key: string) => T,
): Promise<T[]> {
  const values: T[] = [];
  if (rows.length === 0) return values;
  for await (const group of decodeEach(source, rows, parse)) for (const { value } of group) values.push(value);
  return values;
}
