import type { Backend, KeyRange, Row } from "../backend/backend.js";
import { assert, assertEqual } from "./assert.js";
import { accept, assertHolds, type Checks, row } from "./fixture.js";
import { seeded } from "./seeded.js";

// A backend may state limits that no test could fill.
const MOST_BYTES = 32 * 1024 * 1024;
const MOST_ROWS = 10_000;

const numbered = (index: number): string => `k ${String(index).padStart(5, "0")} `;
const rangeOf = ({ key }: Row): KeyRange => ({ start: key, end: `${key}!` });
const keyOf = ({ key }: Row): string => key;
const KEY_BYTES = 8;

/** How many rows of this size fit in one commit. */
function batchOf({ limits }: Backend, rowBytes: number): number {
  return Math.min(limits.batchRows, MOST_ROWS, Math.floor(Math.min(limits.batchBytes, MOST_BYTES) / rowBytes));
}

async function putAll(backend: Backend, rows: readonly Row[], batch: number): Promise<void> {
  for (let at = 0; at < rows.length; at += batch) await accept(backend, { puts: rows.slice(at, at + batch) });
}

export const LIMITS: Checks = {
  async "are large enough for the core"(fixture) {
    const { valueBytes, batchBytes, batchRows } = (await fixture.backendWith()).limits;
    assert(valueBytes >= 4096, "limits.valueBytes to be at least 4,096");
    assert(batchBytes > valueBytes, "limits.batchBytes to be more than limits.valueBytes");
    assert(batchRows >= 16, "limits.batchRows to be at least 16");
  },

  async "allow a full batch of the largest values"(fixture) {
    const backend = await fixture.backendWith();
    const valueBytes = Math.min(backend.limits.valueBytes, MOST_BYTES - KEY_BYTES);
    const length = batchOf(backend, valueBytes + KEY_BYTES);
    const source = seeded(1).bytes(valueBytes + length);
    const puts = Array.from({ length }, (_, i) => ({ key: numbered(i), value: source.subarray(i, i + valueBytes) }));
    await accept(backend, { puts });
    await assertHolds(backend, puts);
  },

  async "allow a full batch of puts, and one of deletes"(fixture) {
    const backend = await fixture.backendWith();
    const puts = Array.from({ length: batchOf(backend, KEY_BYTES + 1) }, (_, i) => row(numbered(i), i % 256));
    await accept(backend, { puts });
    await assertHolds(backend, puts);
    const split = Math.min(500, puts.length >> 1);
    await accept(backend, { deleteRanges: puts.slice(1, split).map(rangeOf), deletes: puts.slice(split).map(keyOf) });
    await assertHolds(backend, puts.slice(0, 1));
  },

  async "do not apply to the rows of a range that is deleted"(fixture) {
    const backend = await fixture.backendWith();
    const rows = Array.from({ length: 1200 }, (_, i) => row(numbered(i), i % 256));
    await putAll(backend, rows, batchOf(backend, KEY_BYTES + 1));
    await accept(backend, { deleteRanges: [{ start: numbered(1), end: numbered(rows.length) }] });
    await assertHolds(backend, rows.slice(0, 1));
  },

  async "do not apply to a read of 1,000 keys and 300 scans"(fixture) {
    const backend = await fixture.backendWith();
    const rows = Array.from({ length: 1000 }, (_, i) => row(numbered(i), i % 256));
    await putAll(backend, rows, batchOf(backend, KEY_BYTES + 1));
    const scans = Array.from({ length: 300 }, (_, i) => ({
      start: numbered(3 * i),
      end: numbered(3 * i + 5),
      limit: i + 1,
    }));
    const expected = {
      values: rows.map(({ value }) => value),
      scans: scans.map(({ limit }, i) => rows.slice(3 * i, 3 * i + Math.min(limit, 5))),
    };
    assertEqual(await backend.read({ keys: rows.map(keyOf), scans }), expected, "result");
  },

  async "allow keys of 75 kB that differ only at the end"(fixture) {
    const backend = await fixture.backendWith();
    // A backend with small values is not meant for the longest ids, so it gets keys in proportion.
    const keyBytes = Math.min(75_000, Math.ceil(backend.limits.valueBytes * 1.25));
    const length = Math.max(1, Math.min(30, batchOf(backend, keyBytes + KEY_BYTES + 1)));
    // Quotes double in JSON and in SQL, which makes them the worst case.
    const puts = Array.from({ length }, (_, i) => row('"'.repeat(keyBytes) + numbered(i), i));
    await accept(backend, { puts });
    const scans = puts.map((put) => ({ ...rangeOf(put), limit: 2 }));
    const expected = { values: puts.map(({ value }) => value), scans: puts.map((put) => [put]) };
    assertEqual(await backend.read({ keys: puts.map(keyOf), scans }), expected, "result");

    const deleteRanges = puts.slice(1, 15).map(rangeOf);
    await accept(backend, { expect: puts, deleteRanges, deletes: puts.slice(15).map(keyOf) });
    await assertHolds(backend, puts.slice(0, 1));
  },
};
