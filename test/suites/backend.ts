import { describe, expect, it } from "vitest";
import { allKeys, allRows, commit, EVERYTHING, get, row } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { seeded } from "../support/seeded.js";

const PRINTABLE = Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index));
const numbered = (index) => `k ${String(index).padStart(5, "0")} `;
// Vitest compares typed arrays far too slowly for megabytes.
const same = (a, b) => a.length === b.length && a.every((byte, index) => byte === b[index]);

/** The Backend contract, as plainly as it can be written. */
class Model {
  rows = new Map<string, Uint8Array>();

  keysIn({ start, end }) {
    return [...this.rows.keys()].filter((key) => key >= start && key < end).sort();
  }

  read({ keys, scans }) {
    return {
      values: keys.map((key) => this.rows.get(key)),
      scans: scans.map((scan) =>
        (scan.reverse ? this.keysIn(scan).reverse() : this.keysIn(scan))
          .slice(0, scan.limit)
          .map((key) => ({ key, value: this.rows.get(key) })),
      ),
    };
  }

  commit(change) {
    if (change.expect.some(({ key, value }) => this.rows.get(key)?.join() !== value?.join())) return false;
    for (const key of [...change.deleteRanges.flatMap((range) => this.keysIn(range)), ...change.deletes]) {
      this.rows.delete(key);
    }
    for (const { key, value } of change.puts) this.rows.set(key, value);
    return true;
  }
}

export function backendSuite(harness: Harness): void {
  async function backendWith(...puts) {
    const backend = (await harness.open()).backend();
    if (puts.length > 0) await commit(backend, { puts });
    return backend;
  }

  describe("reading", () => {
    it("finds nothing in a new store", async () => {
      const result = await (await backendWith()).read({ keys: ["a"], scans: [{ ...EVERYTHING, limit: 1 }] });
      expect(result).toEqual({ values: [undefined], scans: [[]] });
    });

    it("accepts an empty read and an empty commit", async () => {
      const backend = await backendWith();
      expect(await backend.read({ keys: [], scans: [] })).toEqual({ values: [], scans: [] });
      expect(await commit(backend, {})).toBe(true);
    });

    it("answers keys in the order asked, repeats included", async () => {
      const backend = await backendWith(row("a", 1), row("b", 2));
      const { values } = await backend.read({ keys: ["b", "missing", "a", "b"], scans: [] });
      expect(values.map((value) => value?.[0])).toEqual([2, undefined, 1, 2]);
    });

    it("scans from the start up to but without the end, in both directions", async () => {
      const backend = await backendWith(...["a", "b", "c", "d", "e", "f"].map((key) => row(key)));
      const scans = [false, true].flatMap((reverse) =>
        [1, 3, 4, 5, Number.MAX_SAFE_INTEGER].map((limit) => ({ start: "b", end: "f", limit, reverse })),
      );
      const result = await backend.read({ keys: [], scans });
      const found = result.scans.map((rows) => rows.map(({ key }) => key).join(""));
      expect(found.join(" ")).toBe("b bcd bcde bcde bcde e edc edcb edcb edcb");
    });

    it("keeps apart and orders keys that a store might fold together", async () => {
      const keys = [...PRINTABLE, "a ", "a  ", "007", "7.0", "1e3", "null", "__proto__", "'; --", '\\"', "\\u0041"];
      const backend = await backendWith(...keys.map((key, index) => row(key, index)));
      expect(await allKeys(backend)).toEqual(keys.toSorted());
      const { values } = await backend.read({ keys, scans: [] });
      expect(values.map((value) => value[0])).toEqual([...keys.keys()]);
    });

    it("returns every byte, an empty value, and only the viewed part of a buffer", async () => {
      const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
      const puts = [{ key: "all", value: bytes }, row("empty"), { key: "view", value: bytes.subarray(7, 10) }];
      expect(await allRows(await backendWith(...puts))).toEqual([puts[0], row("empty"), row("view", 7, 8, 9)]);
    });

    it("shares rows among the backends of a store, and with no other store", async () => {
      const store = await harness.open();
      await commit(store.backend(), { puts: [row("a", 1)] });
      expect(await allRows(store.backend())).toEqual([row("a", 1)]);
      expect(await allRows(await backendWith())).toEqual([]);
    });

    it("works again after close", async () => {
      const backend = await backendWith(row("a", 1));
      await backend.close?.();
      expect(await commit(backend, { puts: [row("b", 2)] })).toBe(true);
      expect(await allKeys(backend)).toEqual(["a", "b"]);
    });
  });

  describe("committing", () => {
    it.each([
      ["another value", row("a", 1, 3)],
      ["a shorter value", row("a", 1)],
      ["a longer value", row("a", 1, 2, 0)],
      ["no value where there is one", { key: "a", value: undefined }],
      ["no value where there is an empty one", { key: "b", value: undefined }],
      ["an empty value where there is none", row("missing")],
    ])("changes nothing when it expects %s", async (_, wrong) => {
      const before = [row("a", 1, 2), row("b"), row("c", 3)];
      const backend = await backendWith(...before);
      const change = { deleteRanges: [{ start: "c", end: "d" }], deletes: ["b"], puts: [row("a", 9), row("z", 9)] };
      expect(await commit(backend, { ...change, expect: [row("c", 3), wrong, row("c", 3)] })).toBe(false);
      expect(await allRows(backend)).toEqual(before);
    });

    it("checks, then deletes, then puts", async () => {
      const backend = await backendWith(row("a", 1), row("b"), row("c", 3), row("d", 4));
      const accepted = await commit(backend, {
        expect: [row("a", 1), row("b"), { key: "e", value: undefined }],
        deleteRanges: [{ start: "a", end: "c" }],
        deletes: ["d", "missing"],
        puts: [row("a", 5), row("d", 6), row("e", 7)],
      });
      expect(accepted).toBe(true);
      expect(await allRows(backend)).toEqual([row("a", 5), row("c", 3), row("d", 6), row("e", 7)]);
    });

    it("lets one of several racing first writers win", async () => {
      const store = await harness.open();
      const claim = (index) =>
        commit(store.backend(), { expect: [{ key: "a", value: undefined }], puts: [row("a", index)] });
      const results = await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map(claim));
      expect(results.filter(Boolean)).toHaveLength(1);
      expect(await allRows(store.backend())).toEqual([row("a", results.indexOf(true))]);
    });

    it("never shows a reader half of a commit", async () => {
      const store = await harness.open();
      const [writer, reader] = [store.backend(), store.backend()];
      const write = (round) => commit(writer, { puts: ["a", "b", "c", "d"].map((key) => row(key, round)) });
      const scans = [{ start: "b", end: "e", limit: 3, reverse: true }];
      await write(0);
      for (let round = 1; round <= 20; round++) {
        const read = () => reader.read({ keys: ["a"], scans });
        const [early, , late] = await Promise.all([read(), write(round), read()]);
        for (const { values, scans } of [early, late]) {
          expect(scans[0].map(({ value }) => value)).toEqual([values[0], values[0], values[0]]);
        }
        expect(await get(reader, "a")).toEqual(Uint8Array.of(round));
      }
    });
  });

  describe("at its limits", () => {
    it("takes a full batch of the largest values", async () => {
      const backend = await backendWith();
      const { valueBytes, batchBytes } = backend.limits;
      const source = seeded(1).bytes(valueBytes + 1000);
      const puts = Array.from({ length: Math.floor(batchBytes / (valueBytes + 8)) }, (_, index) => ({
        key: numbered(index),
        value: source.subarray(index, index + valueBytes),
      }));
      expect(valueBytes).toBeGreaterThanOrEqual(4096);
      expect(await commit(backend, { puts })).toBe(true);
      const rows = await allRows(backend);
      expect(rows.map(({ value }, index) => same(value, puts[index].value))).toEqual(puts.map(() => true));
    });

    it("puts, reads and deletes a full batch of rows", async () => {
      const backend = await backendWith();
      const keys = Array.from({ length: backend.limits.batchRows }, (_, index) => numbered(index));
      expect(keys.length).toBeGreaterThanOrEqual(1000);
      await commit(backend, { puts: keys.map((key, index) => row(key, index % 256)) });

      const scans = Array.from({ length: 300 }, (_, index) => ({
        start: numbered(3 * index),
        end: numbered(3 * index + 5),
        limit: index + 1,
      }));
      const result = await backend.read({ keys: keys.slice(0, 1000), scans });
      expect(result.values.map((value) => value[0])).toEqual(keys.slice(0, 1000).map((_, index) => index % 256));
      expect(result.scans.map((rows) => rows.map(({ key }) => key))).toEqual(
        scans.map(({ limit }, index) => keys.slice(3 * index, 3 * index + Math.min(limit, 5))),
      );

      await commit(backend, {
        deleteRanges: keys.slice(1, 500).map((key) => ({ start: key, end: `${key}!` })),
        deletes: keys.slice(500),
      });
      expect(await allKeys(backend)).toEqual([keys[0]]);
    });

    it("handles many keys of 75 kB that differ only at the end", async () => {
      // Quotes double in JSON, which makes these the worst case for D1.
      const keys = Array.from({ length: 30 }, (_, index) => '"'.repeat(75_000) + numbered(index));
      const puts = keys.map((key, index) => row(key, index));
      const backend = await backendWith(...puts);
      const ranges = keys.map((key) => ({ start: key, end: `${key}!` }));
      const { values, scans } = await backend.read({ keys, scans: ranges.map((range) => ({ ...range, limit: 2 })) });
      expect(values.map((value) => value[0])).toEqual([...keys.keys()]);
      expect(scans.map((rows) => rows.map(({ key }) => keys.indexOf(key)))).toEqual(keys.map((_, index) => [index]));

      const change = { expect: puts, deleteRanges: ranges.slice(1, 15), deletes: keys.slice(15) };
      expect(await commit(backend, change)).toBe(true);
      expect((await allKeys(backend)).map((key) => keys.indexOf(key))).toEqual([0]);
    });
  });

  it.each([1, 2, 3])("agrees with a plain model through random calls (seed %i)", async (seed) => {
    const store = await harness.open();
    const backends = [store.backend(), store.backend()];
    const model = new Model();
    const { below, pick, bytes, some } = seeded(seed);
    const key = () => [pick(' "0Aa\\~'), ...some(2, () => pick(' "0Aa\\~'))].join("");
    const range = () => {
      const [start, end] = [key(), key()].sort();
      return { start, end: start === end || below(2) ? `${start}~` : end };
    };
    const expectation = (key) => ({ key, value: below(5) ? model.rows.get(key) : pick([undefined, bytes(below(2))]) });
    const outcomes = new Set();

    for (let step = 0; step < 100; step++) {
      const change = {
        expect: some(2, () => expectation(key())),
        deleteRanges: below(4) ? [] : some(3, range),
        deletes: some(3, key),
        puts: [...new Set(some(20, key))].map((key) => ({ key, value: bytes(below(6)) })),
      };
      const accepted = await pick(backends).commit(change);
      expect(accepted, `commit ${step}`).toBe(model.commit(change));
      outcomes.add(accepted);

      const scans = some(6, () => ({ ...range(), limit: 1 + below(12), reverse: pick([true, false, undefined]) }));
      const request = { keys: some(6, key), scans };
      expect(await pick(backends).read(request), `read ${step}`).toEqual(model.read(request));
    }
    expect(await allKeys(backends[0])).toEqual(model.keysIn(EVERYTHING));
    expect(outcomes.size).toBe(2);
  });
}
