import { newThreadId } from "langgraph-checkpoint-edge";
import { expect, it } from "vitest";
import { FORMAT_KEY } from "../../src/storage/format.js";
import { allKeys } from "../support/backends.js";
import { at, collect, contentsOf, put, putChain, stopClock, text, threadIds } from "../support/checkpoints.js";
import { counter, remembering, run } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, SMALL_LIMITS } from "../support/probes.js";

const DAY = 86_400_000;

export function threadsSuite(harness: Harness): void {
  it("lists threads last used first, and by order of writing while the clock stands still", async () => {
    const store = await harness.open();
    const move = stopClock();
    const start = Date.now();
    const saver = store.saver();
    for (const id of ["b", "c", "a"]) await counter(saver).invoke({ log: [] }, run(id));
    expect(await threadIds(saver)).toEqual(["a", "c", "b"]);
    await counter(saver).invoke({ log: [] }, run("c"));
    expect(await threadIds(saver)).toEqual(["c", "a", "b"]);
    move(5000);
    await counter(store.saver()).invoke({ log: [] }, run("b"));
    await counter(saver).getState(run("a"));
    const [first, ...rest] = await collect(saver.listThreads());
    expect(first).toEqual({
      threadId: "b",
      createdAt: new Date(start),
      updatedAt: new Date(start + 5000),
      metadata: {},
    });
    expect(rest.map(({ threadId }) => threadId)).toEqual(["c", "a"]);
  });

  it("lists a thread whose metadata has a type that it lacks, and throws only for that field", async () => {
    class Money {
      cents = 5;
    }
    const money = {
      name: "Money",
      test: (value) => value instanceof Money,
      encode: () => 5,
      decode: () => new Money(),
    };
    const store = await harness.open();
    await store.saver().updateThread("plain", { title: "Oslo" });
    await store.saver({ types: [money] }).updateThread("priced", { price: [new Money()], title: "Lisbon" });
    const saver = store.saver();
    const listed = await collect(saver.listThreads());
    expect(listed.map(({ metadata }) => ({ ...metadata }))).toEqual([{ title: "Lisbon" }, { title: "Oslo" }]);
    expect(() => listed[0].metadata.price).toThrow(
      expect.objectContaining({ code: "unknown_type", threadId: "priced" }),
    );
    await expect(saver.getThread("priced")).rejects.toMatchObject({ code: "unknown_type" });
    await saver.updateThread("priced", { price: undefined });
    expect((await saver.getThread("priced")).metadata).toEqual({ title: "Lisbon" });
  });

  it("gets one thread as it is listed, whichever saver changed it last", async () => {
    const store = await harness.open();
    const [saver, other] = [store.saver(), store.saver()];
    expect(await saver.getThread("t")).toBeUndefined();
    await counter(other).invoke({ log: [] }, run("t"));
    expect(await saver.getThread("t")).toMatchObject({ threadId: "t", metadata: {} });
    await other.updateThread("t", { title: "Oslo" });
    expect([await saver.getThread("t")]).toEqual(await collect(other.listThreads({ filter: { title: "Oslo" } })));
    await other.deleteThread("t");
    expect(await saver.getThread("t")).toBeUndefined();
  });

  it("pages through ties, with a filter and without", async () => {
    const saver = (await harness.open()).saver();
    const move = stopClock();
    const ids = Array.from({ length: 70 }, (_, n) => `t${(n * 31) % 70}`);
    for (const [n, id] of ids.entries()) {
      if (n % 9 === 0) move(1);
      await saver.updateThread(id, { owner: { name: n % 3 ? "ann" : "bob" } });
    }
    async function paged(options) {
      const seen = [];
      for (let after, page = []; !after || page.length > 0; after = JSON.parse(JSON.stringify(seen.at(-1)))) {
        page = await collect(saver.listThreads({ ...options, after }));
        expect(page.length).toBeLessThanOrEqual(options.limit);
        seen.push(...page);
      }
      return seen.map(({ threadId }) => threadId);
    }
    expect(await threadIds(saver)).toEqual(ids.toReversed());
    expect(await paged({ limit: 13 })).toEqual(ids.toReversed());
    const bobs = ids.filter((_, n) => n % 3 === 0).reverse();
    expect(await paged({ limit: 10, filter: { owner: { name: "bob" } } })).toEqual(bobs);
    expect(await threadIds(saver, { limit: 0 })).toEqual([]);
  });

  it("reads as many rows for the first threads of many as of few, and no checkpoint", async () => {
    const store = await harness.open();
    const writer = store.saver();
    const costs = [];
    for (const round of [0, 1]) {
      await Promise.all(Array.from({ length: 70 }, (_, n) => put(writer, at(`${round}-${n}`), "c", { a: text(n) })));
      const { saver, meter } = meteredSaver(store.backend());
      expect(await threadIds(saver, { limit: 50 })).toHaveLength(50);
      expect([...meter.compartments].sort((a, b) => a.localeCompare(b))).toEqual(["f", "h", "m", "r"]);
      costs.push([meter.reads, meter.rowsRead]);
    }
    expect(costs[1]).toEqual(costs[0]);
  });

  it("merges metadata from several savers, without counting that as a use", async () => {
    const store = await harness.open();
    const saver = store.saver();
    await saver.updateThread("old", { title: "Draft", pinned: true });
    await put(saver, at("old"), "c");
    await put(saver, at("new"), "c");
    await Promise.all([
      saver.updateThread("old", { title: "Trip", pinned: undefined }),
      store.saver().updateThread("old", { due: new Date(1) }),
    ]);
    const threads = await collect(store.saver().listThreads());
    expect(threads.map(({ threadId, metadata }) => [threadId, metadata])).toStrictEqual([
      ["new", {}],
      ["old", { title: "Trip", due: new Date(1) }],
    ]);
  });

  it("makes thread ids that are UUIDs of version 7, in order", () => {
    const ids = Array.from({ length: 100 }, newThreadId);
    for (const id of ids) expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
    expect([...new Set(ids)].sort()).toEqual(ids);
  });

  it("leaves no bytes of a deleted thread, nor of a put or a copy that failed half way", async () => {
    const store = await harness.open();
    const saver = store.saver();
    await remembering(saver).invoke({ log: [text(1, 100_000)] }, run());
    await put(saver, (await saver.getTuple(at("t"))).config, "0 from a slow clock");
    await saver.updateThread("t", { title: "Trip" });
    const dying = () => {
      let commits = 0;
      const die = (_, send) => (++commits > 2 ? Promise.reject(fault("permanent")) : send());
      return interceptedSaver(store, die, { limits: SMALL_LIMITS });
    };
    await expect(put(dying(), at("put"), "c", { large: text(2, 100_000) })).rejects.toThrow("permanent");
    await expect(dying().copyThread("t", "copy")).rejects.toThrow("permanent");
    expect(await threadIds(saver)).toEqual(["t"]);
    for (const id of ["t", "put", "copy", "never there"]) await saver.deleteThread(id);
    expect(await allKeys(store.backend())).toEqual([FORMAT_KEY]);
    expect(await saver.usage()).toEqual({ bytes: 0, checkpoints: 0 });
  });

  it("never shows a thread half deleted", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 12);
    const before = await contentsOf(store.saver(), "t");
    const seen = [];
    const watch = async (_, send) => {
      const accepted = await send();
      seen.push(await contentsOf(store.saver(), "t"));
      return accepted;
    };
    await interceptedSaver(store, watch, { limits: SMALL_LIMITS }).deleteThread("t");
    expect(seen.at(-1)).toEqual([]);
    for (const contents of seen) expect([before, []]).toContainEqual(contents);
  });

  it("expires idle threads, longest idle first and up to a limit", async () => {
    const store = await harness.open();
    const move = stopClock();
    const { saver } = meteredSaver(store.backend(), { limits: SMALL_LIMITS });
    const idle = ["e", "d", "c", "b", "a"];
    for (const id of ["written", ...idle]) await putChain(saver, id, 2);
    move(2 * DAY);
    await saver.putWrites(at("written", "c"), [["out", 1]], "task");
    await put(saver, at("fresh"), "c");
    expect(await saver.deleteIdleThreads({ idleMs: 3 * DAY })).toEqual({ deleted: [], done: true });
    expect(await saver.deleteIdleThreads({ idleMs: DAY, limit: 3 })).toEqual({ deleted: ["e", "d", "c"], done: false });
    expect(await saver.deleteIdleThreads({ idleMs: DAY, limit: 3 })).toEqual({ deleted: ["b", "a"], done: true });
    expect(await threadIds(saver)).toEqual(["fresh", "written"]);
    move(2 * DAY);
    await saver.deleteIdleThreads({ idleMs: DAY });
    expect(await allKeys(store.backend())).toEqual([FORMAT_KEY]);
  });

  it("spares a thread that is used while it is being expired", async () => {
    const store = await harness.open();
    const move = stopClock();
    for (const id of ["a", "b", "c"]) await put(store.saver(), at(id), "c");
    move(2 * DAY);
    let used;
    const saver = interceptedSaver(store, async (_, send) => {
      used ??= await put(store.saver(), at("b", "c"), "d");
      return send();
    });
    expect((await saver.deleteIdleThreads({ idleMs: DAY })).deleted).toEqual(["a", "c"]);
    expect(await contentsOf(store.saver(), "b")).toHaveLength(2);
  });

  it("clears what a copy that died long ago left behind", async () => {
    const store = await harness.open();
    const move = stopClock();
    await put(store.saver(), at("t"), "c", { large: text(1, 100_000) });
    const before = await allKeys(store.backend());
    let commits = 0;
    const die = (_, send) => (++commits > 2 ? Promise.reject(fault("permanent")) : send());
    await expect(interceptedSaver(store, die, { limits: SMALL_LIMITS }).copyThread("t", "copy")).rejects.toThrow(
      "permanent",
    );
    await store.saver().deleteIdleThreads({ idleMs: 30 * DAY });
    expect((await allKeys(store.backend())).length).toBeGreaterThan(before.length);
    move(DAY);
    await store.saver().deleteIdleThreads({ idleMs: 30 * DAY });
    expect(await allKeys(store.backend())).toEqual(before);
  });
}
