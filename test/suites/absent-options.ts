import { EdgeSaver, EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { at, collect, expectError, exportBytes, listIds, put, putChain, threadIds } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";

const SAVER = "types serde encryption retention maxValueBytes cacheBytes";
const LONG = "signal onProgress";
const allNull = (names: string) => Object.fromEntries(names.split(" ").map((name) => [name, null]));

export function absentOptionsSuite(harness: Harness): void {
  describe.each([
    ["null for the options", (_names: string) => null],
    ["null for each option", allNull],
  ])("%s", (_, none) => {
    it("means the defaults to a saver and to migrate", async () => {
      const saver = new EdgeSaver((await harness.open()).backend(), none(SAVER));
      await putChain(saver, "t", 2);
      expect(await listIds(saver, at("t"), none("filter before limit"))).toEqual(["c0001", "c0000"]);
      await saver.copyThread("t", "copy", none(LONG));
      expect(await threadIds(saver, none("filter limit after signal"))).toEqual(["copy", "t"]);
      expect(await saver.usage(null, none(LONG))).toMatchObject({ checkpoints: 4 });
      expect(await saver.verify("t", none(LONG))).toEqual({ ok: true, problems: [] });
      const other = new InMemorySaver(none(SAVER));
      expect(await other.importThread(await exportBytes(saver, "t", none(LONG)), none(`${LONG} threadId`))).toBe("t");
      expect(await migrate(saver, other, none(`${LONG} threadIds`))).toEqual({ threads: 2, checkpoints: 4 });
      expect(await saver.pruneThread("t", { ...none(LONG), keepLast: 1 })).toMatchObject({ checkpoints: 1 });
      expect((await saver.deleteIdleThreads({ ...none(`${LONG} limit`), idleMs: 0 })).deleted).toEqual(["t", "copy"]);
    });

    it("means the defaults to a store", async () => {
      const store = new EdgeStore((await harness.open()).saver(), none("index ttl cacheBytes"));
      await store.put(["a"], "k", { n: 1 }, null, none("ttl"));
      expect(await store.search(["a"], none("filter limit offset query"))).toMatchObject([{ value: { n: 1 } }]);
      expect(await store.listNamespaces(none("prefix suffix maxDepth limit offset"))).toEqual([["a"]]);
      expect(await store.sweepExpiredItems(none(`${LONG} limit`))).toEqual({ deleted: 0, done: true });
    });
  });

  it("takes a null config as an empty one", async () => {
    const saver = (await harness.open()).saver();
    await put(saver, at("t"), "c");
    expect(await saver.getTuple(null)).toBeUndefined();
    expect(await listIds(saver, null)).toEqual(["c"]);
    expect(await saver.getDeltaChannelHistory({ config: null, channels: ["a"] })).toEqual({ a: { writes: [] } });
  });

  it("refuses null for what is required", async () => {
    const saver = (await harness.open()).saver();
    const store = new EdgeStore(saver);
    const methods = `put putWrites getDeltaChannelHistory deleteThread getThread updateThread copyThread pruneThread
      deleteIdleThreads importThread verify`.split(/\s+/);
    for (const name of methods) await expectError(() => saver[name](null, null, null, null), "invalid_argument");
    for (const name of ["batch", "get", "put", "delete", "search"]) {
      await expectError(() => store[name](null, null, null), "invalid_argument");
    }
    await expectError(() => exportBytes(saver, null), "invalid_argument");
    await expectError(() => new EdgeSaver(null), "invalid_argument");
    await expectError(() => new EdgeStore(null), "invalid_argument");
    await expectError(() => migrate(null, saver), "invalid_argument");
    await expectError(() => saver.usage("t", { onProgress: true }), "invalid_argument", "onProgress");
  });

  it("refuses an operator where a filter would take it for a field", async () => {
    const saver = (await harness.open()).saver();
    const store = new EdgeStore(saver);
    await store.put(["a"], "k", { n: 1, $schema: "v1" });
    for (const filter of [{ $or: [{ n: 1 }] }, { $and: [{ n: 1 }] }, { $not: { n: 2 } }, { n: { $or: [1] } }]) {
      await expectError(store.search(["a"], { filter }), "invalid_argument", "$");
      await expectError(collect(saver.list(at("t"), { filter })), "invalid_argument", "$");
      await expectError(collect(saver.listThreads({ filter })), "invalid_argument", "$");
    }
    await expectError(collect(saver.list(at("t"), { filter: { step: { $gt: 1 } } })), "invalid_argument", "$gt");
    expect(await store.search(["a"], { filter: { $schema: "v1" } })).toMatchObject([{ key: "k" }]);
  });
}
