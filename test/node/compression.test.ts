import { deflateRawSync, inflateRawSync } from "node:zlib";
import fc from "fast-check";
import { expect, it } from "vitest";
import { concatBytes } from "../../src/base/bytes.js";
import { compress, decompress } from "../../src/storage/compression.js";
import { prose, randomFor } from "../support/prose.js";
import { seeded } from "../support/seeded.js";

const utf8 = (text) => new TextEncoder().encode(text);
const same = (a, b) => Buffer.compare(a, b) === 0;
const REFUSAL = "not in the expected form";

/** Stretches of skewed bytes, of one byte, and of copies from earlier on. */
function mixture(seed, size, alphabet, copies) {
  const { below } = seeded(seed);
  const bytes = new Uint8Array(size);
  for (let at = 0; at < size; ) {
    const end = Math.min(size, at + 1 + below(2 ** below(15)));
    let from = at > 0 && below(4) < copies ? (below(3) ? below(at) : at - 1) : -1;
    while (at < end) bytes[at++] = from < 0 ? below(1 + below(1 + below(alphabet))) * 37 : bytes[from++];
  }
  return bytes;
}

it("gives back what it took, and saves at least an eighth or declines", () => {
  const size = fc.oneof(fc.integer({ min: 0, max: 3000 }), fc.constantFrom(511, 512, 32_768, 60_000, 65_535, 65_536));
  let compressed = 0;
  fc.assert(
    fc.property(fc.nat(), size, fc.constantFrom(1, 2, 3, 30, 256), fc.nat(3), (...shape) => {
      const bytes = mixture(...shape);
      const packed = compress(bytes);
      if (!packed) return;
      compressed++;
      expect(packed.length).toBeLessThanOrEqual((bytes.length * 7) / 8);
      // A stored body is a view that starts after its header.
      expect(same(decompress(concatBytes([Uint8Array.of(9), packed]).subarray(1)), bytes)).toBe(true);
    }),
    { seed: 1, numRuns: 400 },
  );
  expect(compressed).toBeGreaterThan(200);
});

it("gives the same bytes whatever it did before", () => {
  const [a, b] = [mixture(1, 2000, 30, 1), mixture(2, 50_000, 256, 2)];
  const first = compress(a).slice();
  decompress(compress(b));
  expect(compress(a)).toEqual(first);
});

const { below } = seeded(1);
const words = (first, letters, length) =>
  Array.from({ length }, () => (below(6) ? String.fromCharCode(first + below(1 + below(letters))) : " ")).join("");

it.each([
  ["prose", prose(randomFor(1), 2000)],
  ["JSON", JSON.stringify(Array.from({ length: 40 }, (_, id) => ({ id, price: below(999), inStock: id % 3 > 0 })))],
  ["Cyrillic", words(0x430, 32, 1000)],
  ["Chinese", words(0x4e00, 20_000, 700)],
])("stores a row of %s as its size and standard DEFLATE", (_, text) => {
  const packed = Buffer.from(compress(utf8(text)));
  expect([packed.readUint16BE(0), inflateRawSync(packed.subarray(2)).toString()]).toEqual([utf8(text).length, text]);
});

it.each([600, 2000, 60_000])("declines %i bytes of an image, of base64 or of a vector", (size) => {
  const noise = seeded(size).bytes(size);
  const vector = Float32Array.from({ length: size / 4 }, () => (below(2 ** 24) - 2 ** 23) / 2 ** 27);
  const samples = [noise, utf8(Buffer.from(noise).toString("base64").slice(0, size)), new Uint8Array(vector.buffer)];
  expect(samples.map(compress)).toEqual([undefined, undefined, undefined]);
});

it("refuses a row that gives more or less than its stated size", () => {
  for (const bytes of [utf8(prose(randomFor(1), 2000)), new Uint8Array(2000)]) {
    for (const stated of [0, 1, 1500, 1999, 2001, 65_535]) {
      const packed = compress(bytes);
      packed.set([stated >> 8, stated & 255]);
      expect(() => decompress(packed), `${stated}`).toThrow(REFUSAL);
    }
  }
});

it("never inflates more than eightfold, even where the row is otherwise sound", () => {
  const packed = compress(new Uint8Array(60_000));
  expect(packed.length).toBe(7500);
  // All but its first bytes are padding.
  expect(packed.subarray(200).some(Boolean)).toBe(false);
  expect(() => decompress(packed.subarray(0, 200))).toThrow(REFUSAL);
});

it("refuses a bomb without building it", () => {
  const bomb = concatBytes([Uint8Array.of(255, 255), deflateRawSync(Buffer.alloc(50_000_000))]);
  const before = process.memoryUsage().arrayBuffers;
  expect(() => decompress(bomb)).toThrow(REFUSAL);
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(1_000_000);
});

it("refuses a mutated row, or gives exactly its stated size", () => {
  const { below, bytes } = seeded(2);
  const rows = [1, 2, 3].map((copies) => [...compress(mixture(copies, 1000, 30, copies))]);
  const outcomes = { refused: 0, read: 0 };
  for (let round = 0; round < 5000; round++) {
    const row = rows[below(3)];
    const input = Uint8Array.from(row.toSpliced(below(1 + below(row.length)), below(3), ...bytes(below(3))));
    let size;
    try {
      size = decompress(input).length;
    } catch (error) {
      if (!error.message.includes(REFUSAL)) throw error;
    }
    if (size !== undefined) expect(size).toBe(input[0] * 256 + input[1]);
    outcomes[size === undefined ? "refused" : "read"]++;
  }
  expect(Math.min(outcomes.refused, outcomes.read)).toBeGreaterThan(200);
});
