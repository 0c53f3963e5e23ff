import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { allKeys, commit, row } from "../support/backends.js";
import type { Harness, TestStore } from "../support/harness.js";
import { countedStore, hashedIndex, keysOf, MINUTE, notes, stopClock, storeOver, TIGHT } from "./store-support.js";

const NS = ["notes"];
const large = (letter: string) => ({ text: letter.repeat(40_000) });

/** A store with small commits, which calls `before` with the number of each. */
function tightStore(site: TestStore, before: (commits: number) => unknown = () => {}) {
  let commits = 0;
  return storeOver(site, (real) => ({
    limits: TIGHT,
    async commit(change) {
      const { puts, deletes, deleteRanges } = change;
      expect(puts.length + deletes.length + deleteRanges.length).toBeLessThanOrEqual(TIGHT.batchRows);
      expect(puts.reduce((sum, { key, value }) => sum + key.length + value.length, 0)).toBeLessThanOrEqual(
        TIGHT.batchBytes,
      );
      expect(puts.filter(({ value }) => value.length > TIGHT.valueBytes)).toEqual([]);
      await before(++commits);
      return real.commit(change);
    },
  }));
}

async function expectNothingLeft(site: TestStore): Promise<void> {
  const store = new EdgeStore(site.saver());
  const all = await store.search([], { limit: Infinity });
  await store.batch(all.map(({ namespace, key }) => ({ namespace, key, value: null })));
  expect(await allKeys(site.backend())).toEqual(["f "]);
}

export function storeFaultTests(harness: Harness): void {
  describe("large items", () => {
    it("stores one that is larger than a commit of the real backend", async () => {
      const site = await harness.open();
      const text = "0123456789".repeat(site.backend().limits.batchBytes / 9);
      await new EdgeStore(site.saver()).put(NS, "k", { text });
      expect((await new EdgeStore(site.saver()).get(NS, "k")).value.text === text).toBe(true);
      await new EdgeStore(site.saver()).put(NS, "k", {});
      expect((await site.saver().usage()).bytes).toBeLessThan(500);
    }, 120_000);

    it("keeps within the limits of a backend at every size", async () => {
      const site = await harness.open();
      const sizes = [3900, 3960, 3980, 4000, 4020, 4040, 4060, 4100, 6000, 6900, 7100, 9000, 20_000];
      const items = sizes.map((size) => ({ namespace: NS, key: `${size}`, value: { text: "x".repeat(size) } }));
      await tightStore(site).batch(items.map((item) => ({ ...item, options: { ttl: 60 } })));
      await tightStore(site).batch(items);
      expect(await tightStore(site).search(NS, { limit: 100 })).toMatchObject(items);
      await expectNothingLeft(site);
    });

    // Three commits write the chunks, and the fourth the item.
    it.each([1, 2, 3, 4])("keeps the old value, and hides no bytes, after a crash at commit %i", async (fatal) => {
      const pass = stopClock();
      const site = await harness.open();
      const store = tightStore(site);
      await store.put(NS, "k", large("a"));
      const { bytes } = await site.saver().usage();
      const dying = tightStore(site, (commits) => commits >= fatal && Promise.reject(new Error("gone")));
      await expect(dying.put(NS, "k", large("b"))).rejects.toMatchObject({ code: "storage_failed" });
      expect((await store.get(NS, "k")).value).toEqual(large("a"));
      // For all that a sweep can tell, the writer still lives.
      await store.sweepExpiredItems();
      expect((await site.saver().usage()).bytes > bytes).toBe(fatal > 1);
      pass(11 * MINUTE);
      await (fatal % 2 ? store.sweepExpiredItems() : store.put(NS, "k", large("c")));
      await expectNothingLeft(site);
    });

    it("takes back its chunks at once when a put fails and the writer lives", async () => {
      const site = await harness.open();
      const store = tightStore(site, (commits) => commits === 3 && Promise.reject(new Error("once")));
      await expect(store.put(NS, "k", large("a"))).rejects.toThrow("once");
      expect((await site.saver().usage()).bytes).toBe(0);
    });

    it.each([2, 4])("writes all again if a sweep takes it for dead before commit %i", async (late) => {
      const pass = stopClock();
      const site = await harness.open();
      const other = new EdgeStore(site.saver());
      let afterSweep: string[] | undefined;
      const store = tightStore(site, async (commits) => {
        if (commits !== late) return;
        pass(11 * MINUTE);
        await other.sweepExpiredItems();
        afterSweep = await allKeys(site.backend());
      });
      await store.put(NS, "k", large("a"));
      expect(afterSweep).toEqual(["f "]);
      expect((await other.get(NS, "k")).value).toEqual(large("a"));
      await expectNothingLeft(site);
    });

    it.each([
      [2, large("b")],
      [3, large("b")],
      [3, { small: true }],
      [3, null],
    ])("reads what replaced an item before read %i of its chunks (%#)", async (late, value) => {
      const site = await harness.open();
      const other = new EdgeStore(site.saver());
      await other.batch(["k", "next"].map((key) => ({ namespace: NS, key, value: large("a") })));
      let reads = 0;
      const store = storeOver(site, (real) => ({
        async read(request) {
          if (++reads === late) await other.batch([{ namespace: NS, key: "k", value }]);
          return real.read(request);
        },
      }));
      const found = await store.batch(["k", "next"].map((key) => ({ namespace: NS, key })));
      expect(found.map((item) => item?.value ?? null)).toEqual([value, large("a")]);
    });
  });

  describe("concurrent writers", () => {
    it("lose nothing, from the first write of a store on", async () => {
      const site = await harness.open();
      const encryption = { key: new Uint8Array(32) };
      const stores = [0, 1, 2, 3].map(() => new EdgeStore(site.saver({ encryption }), { index: hashedIndex() }));
      const expected = stores.flatMap((_, writer) => notes(NS, 10, `w${writer}-`).map(({ key }) => key));
      await Promise.all(
        stores.map(async (store, writer) => {
          for (const { key, value } of notes(NS, 10, `w${writer}-`)) {
            await store.put(NS, key, value);
            await store.put(NS, "shared", large(`${writer}`), false);
            await store.search(NS, { query: "tea" });
          }
        }),
      );
      for (const [i, store] of stores.entries()) {
        const keys = await keysOf(store.search(NS, { query: i ? "tea" : undefined, limit: 100 }));
        expect(keys.sort()).toEqual(["shared", ...expected]);
      }
      await Promise.all(["shared", ...expected].map((key, i) => stores[i % 4].delete(NS, key)));
      expect(await allKeys(site.backend())).toEqual(["f "]);
    }, 120_000);

    it("conflict across namespaces only over the creation of the store", async () => {
      const site = await harness.open();
      const other = new EdgeStore(site.saver());
      const store = tightStore(site, (commits) => other.put(["other"], `${commits}`, {}));
      await store.put(NS, "k", {});
      // The first commit lost the race for the format record, and the second lost none.
      expect(await keysOf(other.search([]))).toEqual(["1", "2", "k"]);
    });

    it("share commits within one store, and keep the order of their calls", async () => {
      const { store, costOf } = countedStore(await harness.open());
      const puts = () => notes(NS, 100).map(({ key, value }) => store.put(NS, key, value));
      expect((await costOf(() => Promise.all(puts()))).commits).toBeLessThanOrEqual(2);
      await Promise.all([store.put(NS, "k", { n: 1 }), store.delete(NS, "k"), store.put(NS, "k", { n: 3 })]);
      expect(await store.search(NS, { offset: 99 })).toMatchObject([{ key: "note99" }, { value: { n: 3 } }]);
    });

    it("survive commits that land but seem to fail, with a rival right behind", async () => {
      const site = await harness.open();
      const other = new EdgeStore(site.saver());
      const landed = new WeakSet();
      const store = storeOver(site, (real) => ({
        limits: TIGHT,
        classify: () => "passing",
        async commit(change) {
          const accepted = await real.commit(change);
          if (landed.has(change.puts)) return accepted;
          landed.add(change.puts);
          if (change.deletes.length > 0) await other.put(NS, "rival", {});
          throw new Error("connection lost");
        },
      }));
      await store.put(NS, "k", large("a"));
      await store.put(NS, "k", large("b"));
      expect(await other.search(NS)).toMatchObject([{ key: "k", value: large("b") }, { key: "rival" }]);
      await store.delete(NS, "k");
      await expectNothingLeft(site);
    }, 60_000);
  });

  describe("damage", () => {
    it("to a lasting item does not keep its namespace listed once it is deleted", async () => {
      const pass = stopClock();
      const site = await harness.open();
      const store = new EdgeStore(site.saver());
      await store.put(NS, "lasting", {});
      await store.put(NS, "brief", {}, false, { ttl: 1 });
      await commit(site.backend(), { puts: [row("s i notes  lasting ", 0)] });
      await expect(store.get(NS, "lasting")).rejects.toMatchObject({ code: "damaged" });
      await store.delete(NS, "lasting");
      expect(await store.listNamespaces()).toEqual([NS]);
      pass(MINUTE);
      expect(await store.listNamespaces()).toEqual([]);
    });

    it.each(["put", "delete"])("to a large item's record does not keep a %s from freeing its chunks", async (how) => {
      const site = await harness.open();
      const store = new EdgeStore(site.saver());
      for (const value of [{}, large("a"), large("b")]) await store.put(NS, "k", value);
      await commit(site.backend(), { puts: [row("s i notes  k ", 0)] });
      await (how === "put" ? store.put(NS, "k", {}) : store.delete(NS, "k"));
      expect((await allKeys(site.backend())).filter((key) => key.startsWith("c s "))).toEqual([]);
      await expectNothingLeft(site);
    });

    it("to the marker of an unfinished put does not keep a sweep from its chunks", async () => {
      const site = await harness.open();
      const dying = tightStore(site, (commits) => commits > 1 && Promise.reject(new Error("gone")));
      await expect(dying.put(NS, "k", large("a"))).rejects.toThrow("gone");
      const marker = (await allKeys(site.backend())).find((key) => key.startsWith("s g "));
      await commit(site.backend(), { puts: [row(marker, 0)] });
      await new EdgeStore(site.saver()).sweepExpiredItems();
      expect(await allKeys(site.backend())).toEqual(["f "]);
    });

    it.each([
      ["an item", /^s i notes {2}note1 /],
      ["a namespace", /^s n /],
      ["a chunk", /^c s \S+ \S+ /],
    ])("to %s is an error, which a put mends", async (what, pattern) => {
      const site = await harness.open();
      const store = new EdgeStore(site.saver());
      await store.batch(notes(NS, 3));
      await store.put(NS, "note1", what === "a chunk" ? large("a") : {}, false, { ttl: 1 });
      const key = (await allKeys(site.backend())).find((stored) => pattern.test(stored));
      await commit(site.backend(), { puts: [row(key, 1, 2, 3, 4, 5, 6)] });
      await expect(store.search(NS)).rejects.toMatchObject({ code: "damaged", message: expect.stringContaining(key) });
      await store.put(NS, "note1", { mended: true });
      expect((await keysOf(store.search(NS))).sort()).toEqual(["note0", "note1", "note2"]);
      stopClock()(2 * MINUTE);
      expect(await store.sweepExpiredItems()).toEqual({ deleted: 0, done: true });
      await expectNothingLeft(site);
    });
  });
}
