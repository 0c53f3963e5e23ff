// The default entry of cbor-x compiles code at run time, which workerd and a strict CSP forbid.
// The application may use this entry too, and its `addExtension` is global. Extensions apply only to tags and to
// instances of classes, so cbor-x is given no tag to read, and neither a tag nor bytes to write.
import { Decoder, Encoder } from "cbor-x/index-no-eval";
import { concatBytes } from "../base/bytes.js";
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

const encoder = new Encoder({ useRecords: false });
const decoder = new Decoder({ useRecords: false, copyBuffers: true });

export function encodeCbor(wire: Wire): Uint8Array {
  const parts = encodeParts(wire);
  return parts ? concatBytes(parts) : encodePlain(wire);
}

/** The CBOR of a wire that holds bytes or needs a private tag. Any other gives `undefined`, and is encoded whole. */
function encodeParts(wire: Wire): Uint8Array[] | undefined {
  if (typeof wire === "string") return LOSSY_IN_UTF8.test(wire) ? tagged(CODE_UNITS, toCodeUnits(wire)) : undefined;
  if (typeof wire === "bigint") return tagged(BIGINT, wire.toString(16));
  if (typeof wire !== "object" || wire === null) return Object.is(wire, -0) ? tagged(NEGATIVE_ZERO, 0) : undefined;
  if (wire instanceof Uint8Array) return [encodeHead(BYTE_STRING, wire.length), wire];
  const items = wire.map(encodeParts);
  if (!items.some(Boolean)) return undefined;
  return [encodeHead(ARRAY, wire.length), ...items.flatMap((parts, i) => parts ?? [encodePlain(wire[i])])];
}

function tagged(tag: number, value: Wire): Uint8Array[] {
  return [encodeHead(TAG, tag), encodeCbor(value)];
}

/** An item starts as the integer of its length or tag does, but for the major type. */
function encodeHead(major: number, argument: number): Uint8Array {
  const head = encodePlain(argument);
  head[0] = (major << 5) | (head[0] as number);
  return head;
}

function encodePlain(wire: Wire): Uint8Array {
  // Left to itself, cbor-x grows its buffer to 12 times the length of a string and keeps it. A Worker has 128 MB.
  const maxBytes = reservedBytes(wire);
  const isLarge = maxBytes > LARGE_RECORD_BYTES;
  if (isLarge) useNewBuffer(maxBytes + LARGE_RECORD_BYTES);
  // The result is a view on that buffer, so it is copied.
  const bytes = new Uint8Array(encoder.encode(wire));
  if (isLarge) useNewBuffer(LARGE_RECORD_BYTES);
  return bytes;
}

/** The most that cbor-x reserves for a wire. */
function reservedBytes(wire: Wire): number {
  if (Array.isArray(wire)) return (wire as Wire[]).reduce((sum: number, item) => sum + reservedBytes(item), 9);
  return typeof wire === "string" ? 9 + 3 * wire.length : 9;
}

/** Where the `Buffer` class exists, cbor-x calls its methods on the buffer that it is given. */
function useNewBuffer(length: number): void {
  const { Buffer } = globalThis as { Buffer?: { alloc(length: number): Uint8Array } };
  (encoder as Encoder & { useBuffer(buffer: Uint8Array): void }).useBuffer(
    Buffer?.alloc(length) ?? new Uint8Array(length),
  );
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
