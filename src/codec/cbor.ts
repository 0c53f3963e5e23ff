// The default entry of cbor-x compiles code at run time, which workerd and a strict CSP forbid.
// The build replaces this one with a private, tree-shaken copy: see scripts/cbor-x.ts.
import { Decoder, Encoder, Tag } from "cbor-x/index-no-eval";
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

// In Node, cbor-x would otherwise put tag 64 on bytes, which the stored format does not allow.
const encoder = new Encoder({ useRecords: false, tagUint8Array: false });
const decoder = new Decoder({ useRecords: false, copyBuffers: true });

export function encodeCbor(wire: Wire): Uint8Array {
  const size = { maxBytes: 0 };
  const escaped = escapeWire(wire, size);
  // Left to itself, cbor-x grows its buffer to 12 times the length of a string and keeps it. A Worker has 128 MB.
  const isLarge = size.maxBytes > LARGE_RECORD_BYTES;
  if (isLarge) useNewBuffer(size.maxBytes + LARGE_RECORD_BYTES);
  // The result is a view on that buffer, so it is copied.
  const bytes = new Uint8Array(encoder.encode(escaped));
  if (isLarge) useNewBuffer(LARGE_RECORD_BYTES);
  return bytes;
}

/** Where the `Buffer` class exists, cbor-x calls its methods on the buffer that it is given. */
function useNewBuffer(length: number): void {
  const { Buffer } = globalThis as { Buffer?: { alloc(length: number): Uint8Array } };
  (encoder as Encoder & { useBuffer(buffer: Uint8Array): void }).useBuffer(
    Buffer?.alloc(length) ?? new Uint8Array(length),
  );
}

/** Applies the private tags, and adds to `size` the most that cbor-x reserves for the result. */
function escapeWire(wire: Wire, size: { maxBytes: number }): unknown {
  size.maxBytes += 9;
  if (typeof wire === "string") {
    size.maxBytes += 3 * wire.length;
    return LOSSY_IN_UTF8.test(wire) ? new Tag(toCodeUnits(wire), CODE_UNITS) : wire;
  }
  if (typeof wire === "bigint") return new Tag(escapeWire(wire.toString(16), size), BIGINT);
  if (typeof wire !== "object" || wire === null) return Object.is(wire, -0) ? new Tag(0, NEGATIVE_ZERO) : wire;
  if (!(wire instanceof Uint8Array)) return wire.map((item) => escapeWire(item, size));
  size.maxBytes += wire.length;
  return wire;
}

/** Throws on a length, type or tag that the stored format does not allow, or if its lists hold over `maxItems`. */
export function decodeCbor(bytes: Uint8Array, maxItems: number = Infinity): Wire {
  const { hasEscapes } = validate(bytes, maxItems);
  // cbor-x adds a property to the array that it reads, so it gets a view of its own.
  const wire: unknown = decoder.decode(bytes.subarray());
  // It also holds on to the last bytes that it read.
  if (bytes.length > LARGE_RECORD_BYTES) decoder.decode(Uint8Array.of(0));
  return hasEscapes ? unescapeWire(wire) : (wire as Wire);
}

function unescapeWire(wire: unknown): Wire {
  if (Array.isArray(wire)) return wire.map(unescapeWire);
  if (typeof wire !== "object" || wire === null || wire instanceof Uint8Array) return wire as Wire;
  const { tag, value } = wire as { tag: number; value: unknown };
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

// CBOR's major types, and the values of the "additional information" that shares an item's first byte (RFC 8949).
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

/**
 * Checks every length, type and tag without allocating. cbor-x cannot be limited to a subset of CBOR: it would build
 * maps, errors and regular expressions from a damaged or forged record.
 */
function validate(bytes: Uint8Array, itemsLeft: number): { hasEscapes: boolean } {
  let at = 0;
  let hasEscapes = false;
  const skipItem = (depth: number): void => {
    const first = bytes[at++] ?? malformed();
    const major = first >> 5;
    const info = first & 31;
    if (info > EIGHT_BYTES || depth > MAX_NESTING) malformed();
    let argument = info < ONE_BYTE ? info : 0;
    if (info >= ONE_BYTE) {
      for (let left = 1 << (info - ONE_BYTE); left > 0; left--) argument = argument * 256 + (bytes[at++] ?? 0);
    }

    if (major === BYTE_STRING || major === TEXT_STRING) {
      at += argument;
    } else if (major === ARRAY) {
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
  if (at !== bytes.length) malformed();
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
