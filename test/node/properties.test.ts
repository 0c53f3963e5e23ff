import { crc32 as crc32ByZlib } from "node:zlib";
import fc from "fast-check";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { decode as decodeByLibrary } from "cbor-x";
import { expect, it, onTestFinished, vi } from "vitest";
import {
  compareKeys,
  decodeKey,
  encodeKey,
  keyAfter,
  ordinal,
  parseOrdinal,
  prefixRange,
} from "../../src/backend/keys.js";
import { crc32, crc32OfText } from "../../src/base/bytes.js";
import { uniqueId } from "../../src/base/clock.js";
import { decodeCbor, encodeCbor } from "../../src/codec/cbor.js";
import { decodeAsReleased } from "../released/cbor-decoder.js";
import { at, exportBytes, put, valuesAt } from "../support/checkpoints.js";

const RUNS = { seed: 1, numRuns: 2000 };

const unit = fc.oneof(
  fc.constantFrom(...' !"}~\0\x7fa\ufeff\uffff😀'.split("")),
  fc.nat(0xffff).map(String.fromCharCode),
);
const anyString = fc.oneof(fc.string({ unit, maxLength: 4 }), fc.string({ unit, minLength: 130, maxLength: 300 }));
const tuple = fc.array(fc.string({ unit, maxLength: 3 }), { minLength: 1, maxLength: 3 });

function compareTuples(a, b) {
  const differs = a.findIndex((part, i) => part !== b[i]);
  if (differs < 0 || differs === b.length) return Math.sign(a.length - b.length);
  return a[differs] < b[differs] ? -1 : 1;
}

it("gives back the tuple of any key, which is printable ASCII", () => {
  const property = fc.property(tuple, (parts) => {
    expect(decodeKey(encodeKey(...parts))).toEqual(parts);
    expect(encodeKey(...parts)).toMatch(/^[ -~]+$/);
  });
  fc.assert(property, RUNS);
});

it("sorts keys as their tuples, and bounds a prefix exactly", () => {
  const property = fc.property(tuple, tuple, tuple, fc.boolean(), (shared, ownA, ownB, bare) => {
    const a = bare ? shared : [...shared, ...ownA];
    for (const b of [ownB, [...shared, ...ownB]]) {
      const [keyA, keyB] = [encodeKey(...a), encodeKey(...b)];
      const { start, end } = prefixRange(keyA);
      expect(compareKeys(keyA, keyB)).toBe(compareTuples(a, b));
      expect(start <= keyB && keyB < end).toBe(a.every((part, i) => part === b[i]));
      expect(keyAfter(keyA) <= keyB).toBe(keyA < keyB);
    }
  });
  fc.assert(property, RUNS);
});

it("sorts ordinals by value", () => {
  const number = fc.oneof(fc.nat(2000), fc.maxSafeNat());
  const property = fc.property(number, number, (a, b) => {
    expect(parseOrdinal(ordinal(a))).toBe(a);
    expect(compareKeys(ordinal(a), ordinal(b))).toBe(Math.sign(a - b));
  });
  fc.assert(property, RUNS);
});

it("computes the standard CRC-32", () => {
  expect(crc32(new TextEncoder().encode("123456789"))).toBe(0xcbf43926);
  expect(crc32OfText("123456789")).toBe(0xcbf43926);
  fc.assert(
    fc.property(
      fc.string({ maxLength: 400, size: "max" }),
      fc.uint8Array({ maxLength: 100, size: "max" }),
      (key, bytes) => {
        expect(crc32(bytes, crc32OfText(key))).toBe(crc32ByZlib(Buffer.concat([Buffer.from(key), bytes])));
      },
    ),
    RUNS,
  );
});

const wireOf = (...leaves) =>
  fc.letrec((tie) => ({
    wire: fc.oneof(...leaves, fc.constantFrom(null, undefined, true, false), fc.array(tie("wire"))),
  })).wire;

/** Numbers and lengths at which CBOR changes its form. */
const near = (...edges) => fc.tuple(fc.constantFrom(...edges), fc.integer({ min: -2, max: 2 })).map(([a, b]) => a + b);
const edgeNumber = near(...[24, 2 ** 8, 2 ** 16, 2 ** 31, 2 ** 32, 2 ** 53, 2 ** 64].flatMap((edge) => [edge, -edge]));
const edgeText = fc.tuple(
  fc.constantFrom("a", "é", "€", "😀", "\ufeff", "\ud800"),
  near(8, 24, 32, 64, 85, 256, 21_845, 65_536),
);

it.each([
  ["this decoder", decodeCbor],
  ["the released decoder", decodeAsReleased],
])("gives back any record from its CBOR, with %s", (_, decode) => {
  const wire = wireOf(
    fc.double(),
    fc.float(),
    fc.maxSafeInteger(),
    edgeNumber,
    fc.constantFrom(-0, NaN, Infinity, -Infinity),
    fc.bigInt(),
    anyString,
    edgeText.map(([character, count]) => character.repeat(count)),
    fc.uint8Array(),
    near(24, 256).map((length) => new Uint8Array(length).fill(length)),
    near(24, 256).map((length) => Array(length).fill(length)),
  );
  fc.assert(
    fc.property(wire, (value) => {
      expect(decode(encodeCbor(value))).toStrictEqual(value);
    }),
    RUNS,
  );
});

it.each([
  ["text", "a".repeat(4_000_000)],
  ["bytes", new Uint8Array(4_000_000)],
])("encodes large %s in under five times the memory, into a buffer of its own", (_, value) => {
  const before = process.memoryUsage().arrayBuffers;
  const bytes = encodeCbor([value]);
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(4.5 * value.length);
  expect(bytes.buffer.byteLength).toBe(value.length + 6);
  expect(Buffer.from(decodeAsReleased(bytes)[0]).equals(Buffer.from(value))).toBe(true);
});

it("makes ids of 32 hex digits under any clock, which rise while it stands still", () => {
  const clock = vi.spyOn(Date, "now");
  onTestFinished(() => clock.mockRestore());
  for (const time of [Date.UTC(2040, 0), Date.UTC(2000, 0), 1.5, 0, -1]) {
    clock.mockReturnValue(time);
    const ids = Array.from({ length: 1000 }, uniqueId);
    expect(ids.filter((id) => !/^[0-9a-f]{32}$/.test(id))).toEqual([]);
    expect(ids).toEqual(ids.toSorted());
    expect(new Set(ids.map((id) => id.slice(-12))).size).toBe(ids.length);
  }
});

it("writes standard CBOR, which a stock decoder reads", () => {
  const wire = wireOf(
    fc.integer(),
    fc.maxSafeInteger(),
    fc.double({ min: 0.1 }),
    fc.string({ unit: "grapheme", maxLength: 99 }),
  );
  fc.assert(
    fc.property(wire, (value) => {
      expect(decodeByLibrary(encodeCbor(value))).toStrictEqual(value);
    }),
    RUNS,
  );
});

it("reads each of a series of values as it was put, though they share parts, here and after an import", async () => {
  const value = fc.anything({
    key: fc.oneof(fc.constantFrom("__proto__", "lc", "id", "0"), anyString),
    values: [anyString, fc.double(), fc.maxSafeInteger(), fc.boolean(), fc.constantFrom(null, undefined)],
    maxDepth: 3,
    maxKeys: 12,
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withNullPrototype: true,
  });
  const picks = fc.array(fc.array(fc.nat(5), { maxLength: 60, size: "max" }), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(fc.array(value, { minLength: 6, maxLength: 6 }), picks, async (pool, series) => {
    const [saver, other] = [new InMemorySaver(), new InMemorySaver()];
    const states = series.map((pick) => {
      const list = pick.map((n) => pool[n]);
      return { one: list[0], list, record: Object.fromEntries(list.map((item, i) => [`k${pick[i] * i}`, item])) };
    });
    let config = at("t");
    for (const [i, state] of states.entries()) config = await put(saver, config, `c${i}`, state);
    await other.importThread(await exportBytes(saver, "t"));
    for (const [i, state] of states.entries()) {
      for (const reader of [saver, other]) expect(await valuesAt(reader, at("t", `c${i}`))).toStrictEqual(state);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
