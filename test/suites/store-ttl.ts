import { EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { countedStore, hashedIndex, keysOf, MINUTE, notes, stopClock, storeOver } from "./store-support.js";

const NS = ["notes"];

export function storeTtlTests(harness: Harness): void {
  describe("TTL", () => {
    it("hides an item from every read at the moment that it expires", async () => {
      const pass = stopClock();
      const ttl = { defaultTtl: 10, refreshOnRead: false };
      const store = new EdgeStore((await harness.open()).saver(), { index: hashedIndex(), ttl });
      await store.put(["a"], "default", { text: "tea" });
      await store.put(["b"], "longer", { text: "tea" }, undefined, { ttl: 20 });
      await store.put(["c"], "never", { text: "tea" }, undefined, { ttl: null });
      const steps = [
        [10 * MINUTE - 1, ["default", "longer", "never"]],
        [1, ["longer", "never"]],
        [10 * MINUTE, ["never"]],
      ] as const;
      for (const [ms, keys] of steps) {
        pass(ms);
        expect(await keysOf(store.search([]))).toEqual(keys);
        expect(await keysOf(store.search([], { offset: 1 }))).toEqual(keys.slice(1));
        expect(await keysOf(store.search([], { query: "tea" }))).toEqual(keys);
        expect(await store.listNamespaces()).toEqual([["a"], ["b"], ["c"]].slice(-keys.length));
        expect((await store.get(["a"], "default")) !== null).toBe(keys.length === 3);
      }
    });

    it("lists a namespace for as long as its longest-lived remaining item", async () => {
      const pass = stopClock();
      const store = new EdgeStore((await harness.open()).saver());
      for (const ttl of [1, 2, 3, null]) await store.put(NS, `${ttl}`, {}, false, { ttl });
      await store.delete(NS, "3");
      await store.delete(NS, "null");
      pass(MINUTE);
      expect(await store.listNamespaces()).toEqual([NS]);
      pass(MINUTE);
      expect(await store.listNamespaces()).toEqual([]);
    });

    it("starts again the time of what a read returns, and only of that", async () => {
      const pass = stopClock();
      const site = await harness.open();
      const { store, costOf } = countedStore(site, { index: hashedIndex(), ttl: { defaultTtl: 10 } });
      const large = { n: 0, text: "large", padding: "x".repeat(100_000) };
      await store.batch([...notes(NS, 4), { namespace: NS, key: "note0", value: large }]);
      const first = await store.get(NS, "note0");
      pass(5000);
      expect((await costOf(() => store.get(NS, "note1"))).commits).toBe(0);
      pass(9 * MINUTE);
      await store.search(NS, { query: "note 2", limit: 1 });
      await store.get(NS, "note0");
      await store.search(NS, { filter: { n: 1 } });
      pass(9 * MINUTE);
      expect(await store.sweepExpiredItems()).toEqual({ deleted: 1, done: true });
      const still = new EdgeStore(site.saver(), { ttl: { refreshOnRead: false } });
      expect(await keysOf(still.search(NS))).toEqual(["note0", "note1", "note2"]);
      expect(await still.get(NS, "note0")).toEqual(first);
      pass(MINUTE);
      expect(await store.search(NS, { query: "tea" })).toEqual([]);
    });

    it("takes a put over an expired item for a new item", async () => {
      const pass = stopClock();
      const store = new EdgeStore((await harness.open()).saver(), { index: hashedIndex() });
      await store.put(NS, "first", {}, false, { ttl: 1 });
      await store.put(NS, "second", {});
      await store.search(NS, { query: "tea" });
      pass(MINUTE);
      await store.put(NS, "first", {});
      const expected = [{ key: "second" }, { key: "first", createdAt: new Date(Date.now()) }];
      expect(await store.search(NS)).toMatchObject(expected);
      expect(await store.search(NS, { query: "tea" })).toMatchObject(expected);
      expect(await store.sweepExpiredItems()).toEqual({ deleted: 0, done: true });
    });

    it("sweeps in bounded steps, reports them, can be stopped, and leaves no bytes", async () => {
      const pass = stopClock();
      const site = await harness.open();
      const { store, costOf } = countedStore(site, { ttl: { defaultTtl: 1 } });
      await store.batch([...notes(NS, 1400), { namespace: ["large"], key: "k", value: { text: "x".repeat(200_000) } }]);
      expect(await store.sweepExpiredItems()).toEqual({ deleted: 0, done: true });
      pass(MINUTE);
      const stop = new AbortController();
      const stopped = store.sweepExpiredItems({ signal: stop.signal, onProgress: () => stop.abort() });
      await expect(stopped).rejects.toMatchObject({ code: "aborted" });
      const { reads, commits } = await costOf(async () => {
        expect(await store.sweepExpiredItems()).toEqual({ deleted: 1000, done: false });
      });
      expect(reads + commits).toBeLessThan(50);
      const progress = [];
      const last = await store.sweepExpiredItems({ onProgress: ({ done }) => progress.push(done) });
      expect([last, progress]).toEqual([{ deleted: 281, done: true }, [120, 240, 281]]);
      expect((await site.saver().usage()).bytes).toBe(0);
    }, 60_000);

    it("neither sweeps an item that is put meanwhile, nor refreshes one back that is deleted", async () => {
      const pass = stopClock();
      const site = await harness.open();
      const other = new EdgeStore(site.saver());
      const rivals = [() => other.put(NS, "swept", { fresh: true })];
      const store = storeOver(site, (real) => ({
        async commit(commit) {
          await rivals.shift()?.();
          return real.commit(commit);
        },
      }));
      await other.put(NS, "swept", {}, false, { ttl: 1 });
      await other.put(NS, "read", {}, false, { ttl: 2 });
      pass(MINUTE);
      expect(await store.sweepExpiredItems()).toEqual({ deleted: 0, done: true });
      rivals.push(() => other.delete(NS, "read"));
      expect(await store.get(NS, "read")).toMatchObject({ key: "read" });
      expect(rivals).toEqual([]);
      expect(await other.search(NS)).toMatchObject([{ key: "swept", value: { fresh: true } }]);
    });

    it("still reads when the store is too full to refresh", async () => {
      const pass = stopClock();
      const site = await harness.open();
      await new EdgeStore(site.saver()).put(NS, "k", {}, false, { ttl: 2 });
      const full = storeOver(site, () => ({ commit: () => Promise.reject(new Error("full")), classify: () => "full" }));
      pass(MINUTE);
      expect(await full.get(NS, "k")).toMatchObject({ key: "k" });
      await expect(full.put(NS, "k", {})).rejects.toMatchObject({ code: "storage_full" });
    });
  });
}
