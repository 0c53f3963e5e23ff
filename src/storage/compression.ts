import { viewOf } from "../base/bytes.js";
import { malformed } from "../codec/cbor.js";

// LZ77 and one Huffman code, as in DEFLATE, but made for rows of a few kilobytes. A long chat is read as hundreds of
// them, and a `DecompressionStream` for each would take longer than all the rest. docs/format.md gives the layout.

/** A row states its size in this many bits, so none inflates to more than 64 KiB. */
const SIZE_BITS = 16;
/** A row that would shrink more is padded, so that a small store cannot be forged to inflate to a huge one. */
const MAX_RATIO = 8;
/** A smaller row seldom saves the size of its code. */
const MIN_BYTES = 240;
const MIN_MATCH = 5;
/** Symbols below this are bytes. `MATCH + n` is a match whose length takes `n` more bits. */
const MATCH = 256;
const SYMBOLS = MATCH + SIZE_BITS + 1;
const MAX_CODE_BITS = 10;
const CODE_SPACE = 1 << MAX_CODE_BITS;
/** The code is stored as 4 bits for each symbol. The six values that are no length skip this many unused symbols. */
const SKIPS = [1, 2, 4, 10, 30, 120];
const HASH_BITS = 12;

/** A symbol times 16, plus how much shorter than the longest its code is. So it takes `1 << (entry & 15)` of the space. */
type Entry = number;

// Scratch space: to allocate these takes as long as to decompress a row.
const entryAt = /* @__PURE__ */ new Int16Array(CODE_SPACE);
const lastSeen = /* @__PURE__ */ new Uint16Array(1 << HASH_BITS);
const counts = /* @__PURE__ */ new Uint16Array(SYMBOLS);

const bitLength = (value: number): number => 32 - Math.clz32(value);

/** The three spare bytes let a reader take four at a time. */
const paddedLength = (bits: number, size: number): number => Math.ceil(Math.max(bits / 8 + 3, size / MAX_RATIO));

/** Judges by a sample. Two of its bytes are equal once in 64 times in base64, and less often in images and vectors. */
function looksRandom(bytes: Uint8Array): boolean {
  counts.fill(0);
  let pairs = 0;
  let equalPairs = 0;
  for (let at = 0, seen = 0; at < bytes.length; at += (bytes.length >> 8) | 1) {
    pairs += seen++;
    equalPairs += (counts[bytes[at] as number] as number)++;
  }
  return equalPairs * 48 < pairs;
}

/** Lists and counts the symbols. A match is followed by the rest of its length, and by where it copies from. */
function tokenize(bytes: Uint8Array): number[] {
  counts.fill(0);
  lastSeen.fill(0);
  const view = viewOf(bytes);
  const tokens: number[] = [];
  for (let at = 0; at < bytes.length; ) {
    let from = 0;
    let length = 0;
    if (at > 0 && at + MIN_MATCH <= bytes.length) {
      const hash = Math.imul(view.getInt32(at), 0x9e3779b1) >>> (32 - HASH_BITS);
      from = lastSeen[hash] as number;
      lastSeen[hash] = at;
      while (at + length < bytes.length && bytes[from + length] === bytes[at + length]) length++;
    }
    const symbol = length < MIN_MATCH ? (bytes[at++] as number) : MATCH + bitLength(length - MIN_MATCH);
    (counts[symbol] as number)++;
    tokens.push(symbol);
    if (symbol < MATCH) continue;
    tokens.push(length - MIN_MATCH, from);
    at += length;
  }
  return tokens;
}

/** Starts every code at the longest, and shortens first those that save the most bits for the space that they take. */
function chooseCode(total: number): Entry[] {
  const entries: Entry[] = [];
  for (let symbol = 0; symbol < SYMBOLS; symbol++) if (counts[symbol]) entries.push(symbol * 16);
  let free = CODE_SPACE - entries.length;
  for (let bar = total / 256; free > 0 && bar > total / 2 ** 14; bar *= 0.85) {
    for (let i = 0; i < entries.length; i++) {
      const entry = entries[i] as Entry;
      const space = 1 << (entry & 15);
      if (space > free || space === CODE_SPACE / 2 || (counts[entry >> 4] as number) < bar * space) continue;
      entries[i] = entry + 1;
      free -= space;
    }
  }
  return entries;
}

/** Lays the codes out in the space, shortest first, and returns where they end. */
function layOut(entries: readonly Entry[], place: (entry: Entry, start: number, end: number) => void): number {
  let end = 0;
  for (let saved = MAX_CODE_BITS - 1; saved >= 0; saved--) {
    for (const entry of entries) if ((entry & 15) === saved) place(entry, end, (end += 1 << saved));
  }
  return end;
}

/** Returns `undefined` unless it saves an eighth. The same bytes always give the same result. */
export function compress(bytes: Uint8Array): Uint8Array | undefined {
  const size = bytes.length;
  if (size < MIN_BYTES || size >= 1 << SIZE_BITS || looksRandom(bytes)) return undefined;
  const tokens = tokenize(bytes);
  const entries = chooseCode(tokens.length);

  // Writes past its end are dropped, and the result is then too long to be used.
  const output = new Uint8Array(size);
  let bit = 0;
  let pending = 0;
  const write = (value: number, bits: number): void => {
    pending = ((pending & 0xff) << bits) | value;
    let at = bit >> 3;
    for (bit += bits; at < bit >> 3; ) output[at++] = pending >> (bit - 8 * at);
  };
  write(size, SIZE_BITS);
  for (let symbol = 0, i = 0; symbol < SYMBOLS; ) {
    const entry = entries[i] ?? SYMBOLS * 16;
    const skip = SKIPS.findLastIndex((count) => symbol + count <= entry >> 4);
    write(skip < 0 ? (entries[i++] as Entry) & 15 : MAX_CODE_BITS + skip, 4);
    symbol += SKIPS[skip] ?? 1;
  }
  // The decoder's table serves here for each symbol's code, times 16, plus its length.
  layOut(entries, (entry, start) => {
    entryAt[entry >> 4] = (start >> (entry & 15)) * 16 + MAX_CODE_BITS - (entry & 15);
  });
  for (let i = 0; i < tokens.length; ) {
    const symbol = tokens[i++] as number;
    const code = entryAt[symbol] as number;
    write(code >> 4, code & 15);
    if (symbol < MATCH) continue;
    write(tokens[i++] as number, symbol - MATCH);
    write(tokens[i++] as number, bitLength(size));
  }
  const length = paddedLength(bit, size);
  write(0, 7);
  return length * 8 <= size * 7 ? output.subarray(0, length) : undefined;
}

/** The bits from this one on, in the high end of the result. At least 25 are valid. */
function windowAt(view: DataView, bit: number): number {
  return (bit >> 3) + 4 > view.byteLength ? malformed() : view.getInt32(bit >> 3) << (bit & 7);
}

function bitsAt(view: DataView, bit: number, bits: number): number {
  return bits && windowAt(view, bit) >>> (32 - bits);
}

/** Throws unless the input gives exactly the size that it states. It never builds more than that. */
export function decompress(input: Uint8Array): Uint8Array {
  const view = viewOf(input);
  const size = bitsAt(view, 0, SIZE_BITS);
  let bit = SIZE_BITS;
  const entries: Entry[] = [];
  for (let symbol = 0; symbol < SYMBOLS; bit += 4) {
    const step = bitsAt(view, bit, 4);
    if (step < MAX_CODE_BITS) entries.push(symbol++ * 16 + step);
    else symbol += SKIPS[step - MAX_CODE_BITS] as number;
  }
  entryAt.fill(-1);
  const used = layOut(entries, (entry, start, end) => entryAt.fill(entry, start, end));
  if (used > CODE_SPACE || size > MAX_RATIO * input.length) malformed();

  const output = new Uint8Array(size);
  for (let at = 0; at < size; ) {
    // One read serves two symbols if the first is a byte.
    const window = windowAt(view, bit);
    let entry = entryAt[window >>> (32 - MAX_CODE_BITS)] as Entry;
    if (entry >>> 4 < MATCH && at + 1 < size) {
      const bits = MAX_CODE_BITS - (entry & 15);
      output[at++] = entry >> 4;
      bit += bits;
      entry = entryAt[(window << bits) >>> (32 - MAX_CODE_BITS)] as Entry;
    }
    if (entry < 0) malformed();
    bit += MAX_CODE_BITS - (entry & 15);
    const symbol = entry >> 4;
    if (symbol < MATCH) output[at++] = symbol;
    else {
      const end = at + MIN_MATCH + bitsAt(view, bit, symbol - MATCH);
      bit += symbol - MATCH;
      let from = bitsAt(view, bit, bitLength(size));
      bit += bitLength(size);
      if (from >= at || end > size) malformed();
      while (at < end) output[at++] = output[from++] as number;
    }
  }
  return paddedLength(bit, size) === input.length ? output : malformed();
}
