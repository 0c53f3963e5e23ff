import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { wrapBackend } from "../support/backends.js";
import {
  at,
  contentsOf,
  expectError,
  listIds,
  put,
  putChain,
  text,
  threadIds,
  valuesAt,
} from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, rowsOf, SMALL_LIMITS } from "../support/probes.js";

export function failingStoreSuite(harness: Harness): void {
  describe.each(["before", "after"])("when every other commit fails %s it lands", (when) => {
    it("stores each checkpoint and write once", async () => {
      const [store, reference] = [await harness.open(), await harness.open()];
      let calls = 0;
      const flaky = interceptedSaver(store, async (_, send) => {
        if (calls++ % 2) return send();
        if (when === "after") await send();
        throw fault("passing");
      });
      for (const saver of [flaky, reference.saver()]) {
        await putChain(saver, "t", 4);
        await saver.copyThread("t", "copy");
        expect((await saver.pruneThread("t", { keepLast: 2 })).checkpoints).toBe(2);
      }
      for (const thread of ["t", "copy"]) {
        expect(await contentsOf(store.saver(), thread)).toEqual(await contentsOf(reference.saver(), thread));
      }
      expect((await rowsOf(store)).length).toBe((await rowsOf(reference)).length);
    });
  });

  it("goes on rightly after a commit that landed and was reported as failed", async () => {
    const store = await harness.open();
    let failing = false;
    const saver = interceptedSaver(store, async (_, send) => {
      const accepted = await send();
      if (failing) throw fault("permanent");
      return accepted;
    });
    const { config, items } = await putChain(saver, "t", 2);
    failing = true;
    await expectError(put(saver, config, "d", { items: [...items, text(7)] }), "storage_failed");
    failing = false;
    await put(saver, config, "e", { items: [...items, text(8)] });
    expect((await valuesAt(store.saver(), at("t", "d"))).items.at(-1)).toBe(text(7));
    expect((await valuesAt(store.saver(), at("t", "e"))).items.at(-1)).toBe(text(8));
  });

  it.each(["passing", "permanent"])("reports reads that keep failing with a %s error", async (kind) => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 1);
    const cause = fault(kind);
    let reads = 0;
    const read = () => {
      reads++;
      return Promise.reject(cause);
    };
    const saver = new EdgeSaver(wrapBackend(store.backend(), { read, classify: () => kind }));
    const calls = [
      saver.getTuple(at("t")),
      listIds(saver, at("t")),
      saver.getDeltaChannelHistory({ config: at("t"), channels: ["items"] }),
      saver.usage("t"),
      saver.verify("t"),
    ];
    const errors = await Promise.all(calls.map((call) => expectError(call, "storage_failed", 'Thread "t"')));
    for (const error of errors) expect(error.cause).toBe(cause);
    expect(reads / calls.length).toBe(kind === "passing" ? 9 : 1);
  });

  it("shows nothing of a checkpoint that takes several commits until the last", async () => {
    const store = await harness.open();
    const values = { large: text(1, 40_000), list: Array.from({ length: 30 }, (_, n) => text(n)) };
    const seen = [];
    const watch = async (_, send) => {
      seen.push([...(await listIds(store.saver(), at("t"))), ...(await threadIds(store.saver()))]);
      return send();
    };
    await put(interceptedSaver(store, watch, { limits: SMALL_LIMITS }), at("t"), "c", values);
    expect(seen.length).toBeGreaterThan(4);
    expect(seen.flat()).toEqual([]);
    expect(await valuesAt(store.saver(), at("t"))).toEqual(values);
  });

  it("finishes a checkpoint of several commits while others write and prune", async () => {
    const store = await harness.open();
    const other = store.saver();
    const { config } = await putChain(other, "t", 3, { keep: 1 });
    let commits = 0;
    const interfere = async (_, send) => {
      if (++commits === 3) await other.pruneThread("t", { keepLast: 1 });
      if (commits === 7) await other.putWrites(config, [["out", text(9)]], "task");
      return send();
    };
    await put(interceptedSaver(store, interfere, { limits: SMALL_LIMITS }), config, "d", { large: text(1, 60_000) });
    expect(commits).toBeGreaterThan(7);
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ large: text(1, 60_000) });
    expect((await store.saver().getTuple(config)).pendingWrites).toEqual([["task", "out", text(9)]]);
  });

  it("stays within a backend's limits when many calls are in flight", async () => {
    const store = await harness.open();
    const { saver } = meteredSaver(store.backend(), { limits: SMALL_LIMITS });
    const writes = Array.from({ length: 32 }, (_, n) => ["out", text(n, 110)]);
    const ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    await Promise.all(ids.map((id) => saver.putWrites(at("t", id), writes, "task")));
    await Promise.all(ids.map((id) => put(saver, at("t"), id)));
    expect((await contentsOf(store.saver(), "t")).map((tuple) => tuple.writes.length)).toEqual(ids.map(() => 32));
  });
}
