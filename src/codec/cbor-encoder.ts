// Records need so little of CBOR that this writes them. The encoder of cbor-x would add 7 kB to a gzipped bundle,
// and needs a copy of each record first, with the values that it would change taken out.

/** What a record is made of. There are no maps: cbor-x would make objects of them, and change some keys. */
export type Wire = undefined | null | boolean | number | bigint | string | Uint8Array | readonly Wire[];

// Values that would not come back from cbor-x as they were travel under CBOR tags of our own.
export const NEGATIVE_ZERO: number = 47001;
export const BIGINT: number = 47002;
export const CODE_UNITS: number = 47003;

const UNSAFE_TEXT = /^\uFEFF|\p{Surrogate}/u;
const SIMPLE_VALUES: readonly Wire[] = [false, true, null, undefined];

// The major types.
const UNSIGNED = 0;
const NEGATIVE = 1;
const BYTES = 2;
const TEXT = 3;
const ARRAY = 4;
const TAG = 6;
const SIMPLE = 7;

const utf8 = new TextEncoder();
/** Nearly every record fits this. The buffer that a larger one needs is not kept. */
const scratch = new Uint8Array(1 << 16);
let out = scratch;
let at = 0;

export function encodeCbor(wire: Wire): Uint8Array {
  at = 0;
  write(wire);
  const bytes = out.slice(0, at);
  out = scratch;
  return bytes;
}

function reserve(length: number): void {
  if (at + length <= out.length) return;
  const larger = new Uint8Array(Math.max(2 * out.length, at + length + scratch.length));
  larger.set(out.subarray(0, at));
  out = larger;
}

function writeHead(major: number, argument: number): void {
  const width = argument < 24 ? 0 : argument < 0x100 ? 1 : argument < 0x10000 ? 2 : 4;
  reserve(5);
  out[at++] = (major << 5) | (width === 0 ? argument : 24 + (width >> 1));
  for (let shift = 8 * (width - 1); shift >= 0; shift -= 8) out[at++] = argument >>> shift;
}

function writeBytes(major: number, bytes: Uint8Array): void {
  writeHead(major, bytes.length);
  reserve(bytes.length);
  out.set(bytes, at);
  at += bytes.length;
}

function writeTagged(tag: number, wire: Wire): void {
  writeHead(TAG, tag);
  write(wire);
}

/** Keys and ids are short and nearly always ASCII, for which a loop beats a call to the TextEncoder. */
function writeAscii(text: string): boolean {
  const start = at;
  let all = 0;
  writeHead(TEXT, text.length);
  reserve(text.length);
  for (let i = 0; i < text.length; i++) all |= out[at++] = Math.min(text.charCodeAt(i), 0x80);
  if (all >= 0x80) at = start;
  return all < 0x80;
}

function writeText(text: string): void {
  if (text.length <= 64 && writeAscii(text)) return;
  if (!UNSAFE_TEXT.test(text)) return writeBytes(TEXT, utf8.encode(text));
  const units = new Uint16Array(text.length).map((_, i) => text.charCodeAt(i));
  writeTagged(CODE_UNITS, new Uint8Array(units.buffer));
}

function writeNumber(value: number): void {
  if (Object.is(value, -0)) return writeTagged(NEGATIVE_ZERO, 0);
  if ((value | 0) === value) return value < 0 ? writeHead(NEGATIVE, -1 - value) : writeHead(UNSIGNED, value);
  reserve(9);
  out[at] = (SIMPLE << 5) | 27;
  new DataView(out.buffer).setFloat64(at + 1, value);
  at += 9;
}

function write(wire: Wire): void {
  if (typeof wire === "string") writeText(wire);
  else if (typeof wire === "number") writeNumber(wire);
  else if (typeof wire === "bigint") writeTagged(BIGINT, wire.toString(16));
  else if (wire instanceof Uint8Array) writeBytes(BYTES, wire);
  else if (typeof wire !== "object" || wire === null) writeHead(SIMPLE, 20 + SIMPLE_VALUES.indexOf(wire));
  else {
    writeHead(ARRAY, wire.length);
    for (const part of wire) write(part);
  }
}
