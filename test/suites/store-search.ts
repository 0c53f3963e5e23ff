import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { countedStore, hashedIndex, keysOf, notes, storeOver } from "./store-support.js";

const NS = ["notes"];

export function storeSearchTests(harness: Harness): void {
  describe("search", () => {
    it("compares objects, lists and dates in a filter by their content", async () => {
      const store = new EdgeStore((await harness.open()).saver());
      const fields = {
        object: { a: 1, b: 2 },
        list: [1],
        date: new Date(5),
        empty: {},
        bare: Object.create(null),
        n: 9,
      };
      await store.batch(Object.entries(fields).map(([key, field]) => ({ namespace: NS, key, value: { field } })));
      const find = (field: unknown) => keysOf(store.search(NS, { filter: { field } }));
      expect(await find({ b: 2, a: 1 })).toEqual(["object"]);
      expect(await find({})).toEqual(["empty"]);
      expect(await find(new Date(5))).toEqual(["date"]);
      expect(await find({ $in: [[1], 9] })).toEqual(["list", "n"]);
      expect(await find({ $gt: new Date(4) })).toEqual(["date", "n"]);
    });

    it("scores by direction alone, for vectors of any length", async () => {
      const embeddings = {
        embedQuery: async (text) => JSON.parse(text),
        embedDocuments: async (all) => all.map(JSON.parse),
      };
      const store = new EdgeStore((await harness.open()).saver(), { index: { dims: 2, embeddings, fields: ["v"] } });
      const vectors = { against: [-1, 0], zero: [0, 0], tiny: [3e-300, 4e-300], huge: [1e300, 0] };
      await store.batch(Object.entries(vectors).map(([key, v]) => ({ namespace: NS, key, value: { v } })));
      const found = await store.search(NS, { query: "[7, 0]" });
      const scores = Object.entries({ huge: 1, tiny: expect.closeTo(0.6, 6), zero: 0, against: -1 });
      expect(found.map(({ key, score }) => [key, score])).toEqual(scores);
    });

    it("names an item that was indexed with other dimensions", async () => {
      const saver = (await harness.open()).saver();
      await new EdgeStore(saver, { index: hashedIndex(8) }).put(NS, "old", { text: "tea" });
      const store = new EdgeStore(saver, { index: hashedIndex(4) });
      await expect(store.search(NS, { query: "tea" })).rejects.toThrow(
        '"old" in "notes" was indexed with 8 dimensions',
      );
      await store.put(NS, "old", { text: "tea" });
      expect(await keysOf(store.search(NS, { query: "tea" }))).toEqual(["old"]);
    });

    it("reads only what a call is about", async () => {
      const { store, costOf } = countedStore(await harness.open(), { index: hashedIndex() });
      await store.batch([...notes(["notes2"], 1100), ...notes(NS, 5)]);
      expect(await costOf(() => store.get(NS, "note1"))).toEqual({ reads: 1, rows: 1, commits: 0 });
      expect(await costOf(() => store.put(NS, "note1", {}))).toEqual({ reads: 1, rows: 2, commits: 1 });
      expect(await costOf(() => store.search(NS, { query: "tea" }))).toEqual({ reads: 2, rows: 6, commits: 0 });
      expect(await costOf(() => store.search(NS))).toEqual({ reads: 3, rows: 11, commits: 0 });
      expect(await costOf(() => store.search(["notes2"]))).toEqual({ reads: 3, rows: 41, commits: 0 });
      expect(await costOf(() => store.listNamespaces())).toEqual({ reads: 1, rows: 2, commits: 0 });
      expect(await keysOf(store.search(["notes2"], { offset: 1098 }))).toEqual(["note1098", "note1099"]);
      expect(await keysOf(store.search([], { filter: { n: 1099 } }))).toEqual(["note1099"]);
    }, 60_000);

    it("searches many small namespaces in a few round trips", async () => {
      const { store, costOf } = countedStore(await harness.open(), { index: hashedIndex() });
      const items = Array.from({ length: 600 }, (_, user) => notes(["users", `${user}`], 2, `u${user}-`)).flat();
      await store.batch(items);
      const ranked = await costOf(async () => {
        expect(await keysOf(store.search(["users"], { query: "u599- 1", limit: 1 }))).toEqual(["u599-1"]);
      });
      expect(ranked.reads).toBeLessThanOrEqual(6);
      const ordered = await costOf(async () => {
        expect(await keysOf(store.search(["users"], { limit: 2000 }))).toEqual(items.map(({ key }) => key));
      });
      expect(ordered.reads).toBeLessThanOrEqual(10);
    }, 60_000);
  });

  describe("the vector cache", () => {
    const index = hashedIndex();
    const query = { query: "tea", limit: 1000 };

    it("costs one row when warm, also after own writes, and little more after those of others", async () => {
      const site = await harness.open();
      const { store, costOf } = countedStore(site, { index });
      const other = new EdgeStore(site.saver(), { index, cacheBytes: 0 });
      const search = () =>
        costOf(async () => expect(await store.search(NS, query)).toEqual(await other.search(NS, query)));
      await store.batch(notes(NS, 200));
      expect((await search()).rows).toBe(201);
      expect(await search()).toEqual({ reads: 1, rows: 1, commits: 0 });
      await store.batch([...notes(NS, 150, "own"), { namespace: NS, key: "note0", value: null }]);
      await other.put(["elsewhere"], "k", { text: "tea" });
      expect(await search()).toEqual({ reads: 1, rows: 1, commits: 0 });

      await other.put(NS, "note1", { text: "tea" });
      await other.delete(NS, "note2");
      await store.put(NS, "between", { text: "rain" });
      expect(await search()).toEqual({ reads: 3, rows: 5, commits: 0 });
      for (const missed of [64, 65]) {
        await other.batch(notes(NS, missed, `other${missed}-`));
        expect((await search()).rows).toBe(missed === 64 ? 1 + 2 * 64 : 1 + 349 + 64 + 65);
      }
    }, 60_000);

    it("is not deceived by a namespace that was emptied and filled to the same version", async () => {
      const site = await harness.open();
      const [store, other] = [new EdgeStore(site.saver(), { index }), new EdgeStore(site.saver(), { index })];
      await other.put(NS, "old", { text: "tea" });
      expect(await keysOf(store.search(NS, query))).toEqual(["old"]);
      await other.delete(NS, "old");
      await other.put(NS, "new", { text: "tea" });
      expect(await keysOf(store.search(NS, query))).toEqual(["new"]);
    });

    it("holds what fits, and reads only the rest", async () => {
      const { store, costOf } = countedStore(await harness.open(), { index, cacheBytes: 60_000 });
      await store.batch([...notes(["notes", "a"], 60), ...notes(["notes", "b"], 140)]);
      await store.search(NS, query);
      for (let round = 1; round <= 3; round++) {
        await store.put(["notes", "b"], `added${round}`, { text: "rain" });
        const { rows } = await costOf(async () => expect(await store.search(NS, query)).toHaveLength(200 + round));
        expect(rows).toBeGreaterThan(80);
        expect(rows).toBeLessThan(120);
      }
    });

    it("sees, by the next search, what was written while it was being filled", async () => {
      const site = await harness.open();
      const other = new EdgeStore(site.saver(), { index, cacheBytes: 0 });
      await other.batch(notes(NS, 200));
      let reads = 0;
      const store = storeOver(
        site,
        (real) => ({
          async read(request) {
            // Between the first page of items and the second.
            if (++reads === 3) {
              await other.delete(NS, "note0");
              await other.batch(
                ["note0", "note1", "note99"].map((key) => ({ namespace: NS, key, value: { text: "tea" } })),
              );
            }
            return real.read(request);
          },
        }),
        { index },
      );
      await store.search(NS, query);
      const found = await store.search(NS, query);
      expect(found.slice(0, 3).map(({ key }) => key)).toEqual(["note1", "note99", "note0"]);
      expect(found).toEqual(await other.search(NS, query));
    });
  });
}
