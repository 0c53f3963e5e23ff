// cbor-x reads the records. Its default entry compiles code at run time, which workerd and a strict CSP forbid, and its
// only other encoder would add 8 kB to every bundle, for a subset that takes a few lines to write.
// The application's `addExtension` is global and applies to tags, so cbor-x is given no tag to read.
import { Decoder } from "cbor-x/decode-no-eval";
import { MAX_DEPTH } from "./data.js";

/** What a stored record is made of. There are no maps: cbor-x would decode them as objects, and rename `__proto__`. */
export type Wire = undefined | null | boolean | number | bigint | string | Uint8Array | readonly Wire[];

// Private CBOR tags, which escape the values that would not survive a round trip through cbor-x.
const NEGATIVE_ZERO = 47001;
const BIGINT = 47002;
const CODE_UNITS = 47003;

/** Decoding UTF-8 drops a leading byte order mark, and encoding it replaces a lone surrogate. */
const LOSSY_IN_UTF8 = /^\uFEFF|\p{Surrogate}/u;

const MAX_NESTING = MAX_DEPTH + 16;
const LARGE_RECORD_BYTES = 1 << 16;

// CBOR's major types, and the values of the "additional information" that shares an item's first byte (RFC 8949).
const UNSIGNED_INTEGER = 0;
const NEGATIVE_INTEGER = 1;
const BYTE_STRING = 2;
const TEXT_STRING = 3;
const ARRAY = 4;
const TAG = 6;
const SIMPLE_OR_FLOAT = 7;
const FALSE = 20;
const ONE_BYTE = 24;
const TWO_BYTES = 25;
const EIGHT_BYTES = 27;

const SIMPLE_VALUES: readonly Wire[] = [false, true, null, undefined];
/** A head takes at most 5 bytes, a float 9, and a tag 3 more. */
const MAX_HEAD_BYTES = 9;

const decoder = new Decoder({ useRecords: false, copyBuffers: true });
const utf8 = new TextEncoder();
const scratch = new Uint8Array(LARGE_RECORD_BYTES);

export function encodeCbor(wire: Wire): Uint8Array {
  const room = maxBytesOf(wire);
  const out = room <= scratch.length ? scratch : new Uint8Array(room);
  return out.slice(0, write(out, 0, wire));
}

function maxBytesOf(wire: Wire): number {
  if (typeof wire === "string") return MAX_HEAD_BYTES + 3 * wire.length;
  if (typeof wire === "bigint") return maxBytesOf(wire.toString(16));
  if (Array.isArray(wire))
    return (wire as Wire[]).reduce((sum: number, item) => sum + maxBytesOf(item), MAX_HEAD_BYTES);
  return MAX_HEAD_BYTES + (wire instanceof Uint8Array ? wire.length : 0);
}

/** Each of these writes an item at `at`, and returns the offset after it. */
function write(out: Uint8Array, at: number, wire: Wire): number {
  if (typeof wire === "string") return writeText(out, at, wire);
  if (typeof wire === "number") return writeNumber(out, at, wire);
  if (typeof wire === "bigint") return write(out, writeHead(out, at, TAG, BIGINT), wire.toString(16));
  if (typeof wire !== "object" || wire === null) {
    return writeHead(out, at, SIMPLE_OR_FLOAT, FALSE + SIMPLE_VALUES.indexOf(wire));
  }
  if (wire instanceof Uint8Array) {
    at = writeHead(out, at, BYTE_STRING, wire.length);
    out.set(wire, at);
    return at + wire.length;
  }
  at = writeHead(out, at, ARRAY, wire.length);
  for (const item of wire) at = write(out, at, item);
  return at;
}

function writeHead(out: Uint8Array, at: number, major: number, argument: number): number {
  const length = argument < ONE_BYTE ? 0 : argument < 0x100 ? 1 : argument < 0x10000 ? 2 : 4;
  out[at++] = (major << 5) | (length === 0 ? argument : ONE_BYTE + (length >> 1));
  for (let i = length - 1; i >= 0; i--) out[at++] = argument >>> (8 * i);
  return at;
}

function writeNumber(out: Uint8Array, at: number, value: number): number {
  if (Object.is(value, -0)) return write(out, writeHead(out, at, TAG, NEGATIVE_ZERO), 0);
  if (value >>> 0 === value) return writeHead(out, at, UNSIGNED_INTEGER, value);
  if (value >> 0 === value) return writeHead(out, at, NEGATIVE_INTEGER, ~value);
  out[at] = (SIMPLE_OR_FLOAT << 5) | EIGHT_BYTES;
  new DataView(out.buffer).setFloat64(at + 1, value);
  return at + 9;
}

function writeText(out: Uint8Array, at: number, text: string): number {
  if (LOSSY_IN_UTF8.test(text)) return write(out, writeHead(out, at, TAG, CODE_UNITS), toCodeUnits(text));
  // The head's size depends on the length in bytes, so the text is written further on, and moved back.
  const start = at + MAX_HEAD_BYTES;
  const { written } = utf8.encodeInto(text, out.subarray(start));
  at = writeHead(out, at, TEXT_STRING, written);
  out.copyWithin(at, start, start + written);
  return at + written;
}

/** Throws on a length, type or tag that the stored format does not allow, or if its lists hold over `maxItems`. */
export function decodeCbor(bytes: Uint8Array, maxItems: number = Infinity): Wire {
  if (validate(bytes, maxItems).hasEscapes) return decodeByItem(new Cursor(bytes));
  try {
    return decodePlain(bytes);
  } catch {
    // The bytes are valid, but the application's `setSizeLimits`, which is global too, can forbid a long list.
    return decodeByItem(new Cursor(bytes));
  }
}

function decodePlain(bytes: Uint8Array): Wire {
  // cbor-x adds a property to the array that it reads, so it gets a view of its own.
  const wire = decoder.decode(bytes.subarray()) as Wire;
  // It also holds on to the last bytes that it read.
  if (bytes.length > LARGE_RECORD_BYTES) decoder.decode(Uint8Array.of(0));
  return wire;
}

/** Reads the lists, tags and counts of valid CBOR, and leaves the other items to cbor-x. */
function decodeByItem(cursor: Cursor): Wire {
  const start = cursor.at;
  const argument = cursor.next();
  if (cursor.major === UNSIGNED_INTEGER) return argument;
  if (cursor.major === ARRAY) {
    const items: Wire[] = [];
    while (items.length < argument) items.push(decodeByItem(cursor));
    return items;
  }
  if (cursor.major === TAG) return untag(argument, decodeByItem(cursor));
  return decodePlain(cursor.bytes.subarray(start, cursor.at));
}

function untag(tag: number, value: Wire): Wire {
  if (tag === NEGATIVE_ZERO) return -0;
  if (tag === BIGINT && typeof value === "string") {
    return value.startsWith("-") ? -BigInt(`0x${value.slice(1)}`) : BigInt(`0x${value}`);
  }
  return tag === CODE_UNITS ? fromCodeUnits(asBytes(value)) : malformed();
}

function toCodeUnits(text: string): Uint8Array {
  return new Uint8Array(new Uint16Array(text.length).map((_, i) => text.charCodeAt(i)).buffer);
}

/** A `TextDecoder` for UTF-16 would replace lone surrogates. */
function fromCodeUnits(bytes: Uint8Array): string {
  const units = new Uint16Array(new Uint8Array(bytes).buffer);
  let text = "";
  for (let i = 0; i < units.length; i += 4096) text += String.fromCharCode(...units.subarray(i, i + 4096));
  return text;
}

/** Steps through the items of CBOR, and into its lists and tags. */
class Cursor {
  readonly bytes: Uint8Array;
  at = 0;
  major = 0;
  info = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }

  /** Passes an item's head, and a string's content. Returns the head's argument: a value, a length or a tag. */
  next(): number {
    const { bytes } = this;
    const first = bytes[this.at++] ?? malformed();
    const major = first >> 5;
    const info = first & 31;
    if (info > EIGHT_BYTES) malformed();
    let argument = info < ONE_BYTE ? info : 0;
    if (info >= ONE_BYTE) {
      for (let left = 1 << (info - ONE_BYTE); left > 0; left--) argument = argument * 256 + (bytes[this.at++] ?? 0);
    }
    if (major === BYTE_STRING || major === TEXT_STRING) this.at += argument;
    this.major = major;
    this.info = info;
    return argument;
  }
}

/**
 * Checks every length, type and tag without building a value. cbor-x cannot be limited to a subset of CBOR: it would
 * build maps, errors and regular expressions from a damaged or forged record.
 */
function validate(bytes: Uint8Array, itemsLeft: number): { hasEscapes: boolean } {
  const cursor = new Cursor(bytes);
  let hasEscapes = false;
  const skipItem = (depth: number): void => {
    if (depth > MAX_NESTING) malformed();
    let argument = cursor.next();
    const { major, info } = cursor;
    if (major === BYTE_STRING || major === TEXT_STRING) return;
    if (major === ARRAY) {
      itemsLeft -= argument;
      if (itemsLeft < 0) malformed();
      for (; argument > 0; argument--) skipItem(depth + 1);
    } else if (major === TAG) {
      if (info !== TWO_BYTES || argument < NEGATIVE_ZERO || argument > CODE_UNITS) malformed();
      hasEscapes = true;
      skipItem(depth + 1);
    } else if (major === SIMPLE_OR_FLOAT) {
      if (info < FALSE || info === ONE_BYTE) malformed();
    } else if (major > NEGATIVE_INTEGER || info === EIGHT_BYTES) {
      // A map, or a 64-bit integer, which cbor-x would decode as a BigInt.
      malformed();
    }
  };
  skipItem(0);
  if (cursor.at !== bytes.length) malformed();
  return { hasEscapes };
}

export function malformed(): never {
  throw new SyntaxError("it is not in the expected form");
}

export function asList(wire: Wire): readonly Wire[] {
  return Array.isArray(wire) ? wire : malformed();
}

export function asText(wire: Wire): string {
  return typeof wire === "string" ? wire : malformed();
}

export function asCount(wire: Wire): number {
  return Number.isSafeInteger(wire) && (wire as number) >= 0 ? (wire as number) : malformed();
}

export function asBytes(wire: unknown): Uint8Array {
  return wire instanceof Uint8Array ? wire : malformed();
}

export function optional<T>(wire: Wire, read: (wire: Wire) => T): T | undefined {
  return wire === undefined ? undefined : read(wire);
}
