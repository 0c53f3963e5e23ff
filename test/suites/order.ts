import { expect, it } from "vitest";
import { at, checkpoint, collect, idOf, listIds, put, putChain, valuesAt, whole } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver } from "../support/probes.js";

export function orderSuite(harness: Harness): void {
  /** Puts each id as the child of the one before, each from a new saver. */
  async function chain(store, ids, from = at("t")) {
    let config = from;
    for (const id of ids) config = await put(store.saver(), config, id, { id });
  }

  it("puts a child after all that its thread holds, whatever its id", async () => {
    const store = await harness.open();
    await chain(store, ["m", "c", "a", "x", "b"]);
    await chain(store, ["d"], at("t", "c"));
    const saver = store.saver();
    expect(await listIds(saver, at("t"))).toEqual(["d", "b", "x", "a", "c", "m"]);
    expect(await valuesAt(saver, at("t"))).toEqual({ id: "d" });
    expect(await valuesAt(saver, at("t", "a"))).toEqual({ id: "a" });
    expect(await listIds(saver, at("t"), { before: at("t", "a") })).toEqual(["c", "m"]);
    expect(await listIds(saver, at("t"), { before: at("t", "b"), limit: 2 })).toEqual(["x", "a"]);
    expect((await saver.verify("t")).ok).toBe(true);
  });

  it("keeps the place of a checkpoint that is put again, and reads its new values", async () => {
    const store = await harness.open();
    const warm = store.saver();
    await chain(store, ["m", "c", "x"]);
    await collect(warm.list(at("t")));
    await put(store.saver(), at("t", "m"), "c", { id: "again" });
    expect(await listIds(warm, at("t"))).toEqual(["x", "c", "m"]);
    expect(await valuesAt(warm, at("t", "c"))).toEqual({ id: "again" });
  });

  it("reads a chain that was put newest first", async () => {
    const saver = (await harness.open()).saver();
    for (const step of [3, 2, 1, 0]) await put(saver, at("t", step ? idOf(step - 1) : undefined), idOf(step), { step });
    expect(await listIds(saver, at("t"))).toEqual([3, 2, 1, 0].map(idOf));
    expect(await valuesAt(saver, at("t"))).toEqual({ step: 3 });
  });

  it("compares an unknown `before` by id, and finds one of another namespace", async () => {
    const store = await harness.open();
    await chain(store, ["m"]);
    await chain(store, ["n", "o"], at("t", undefined, "sub"));
    await chain(store, ["a"], at("t", "m"));
    await chain(store, ["b"], at("t", "o", "sub"));
    const sub = at("t", undefined, "sub");
    expect(await listIds(store.saver(), sub, { before: at("t", "a") })).toEqual(["o", "n"]);
    expect(await listIds(store.saver(), sub, { before: at("t", "nn") })).toEqual(["n"]);
    expect(await listIds(store.saver(), whole("t"))).toEqual(["b", "a", "o", "n", "m"]);
  });

  it.each([
    ["above", "m"],
    ["below", "c"],
  ])(
    "lists a subgraph's memory after its step under a slow clock, when the step's id is %s its own",
    async (_, step) => {
      const saver = (await harness.open()).saver();
      const memory = await put(saver, at("t", undefined, "sub"), "b", {}, { parents: { "": "a" } });
      const root = await put(saver, at("t"), "m");
      await put(saver, at("t", undefined, "other:1"), "n", {}, { parents: { "": "m" } });
      if (step !== "m") await put(saver, root, step);
      await put(saver, memory, "d", {}, { parents: { "": step } });
      // This is how a replay from that step finds the memory.
      expect(await listIds(saver, at("t", undefined, "sub"), { before: at("t", step) })).toEqual(["b"]);
    },
  );

  it("lists a thread in one order across namespaces and pages", async () => {
    const saver = (await harness.open()).saver();
    const tips = new Map();
    const expected = [];
    for (let step = 0; step < 70; step++) {
      const ns = step > 20 && step < 45 ? `sub:${step % 5}` : ["", "", " ", "sub"][step % 4];
      // From the middle on, the clock runs backwards.
      const id = idOf(step < 50 ? step + 100 : 99 - step);
      tips.set(ns, await put(saver, tips.get(ns) ?? at("t", undefined, ns), id, {}, { third: step % 3 }));
      expected.unshift({ ns, id, third: step % 3 });
    }
    const ids = (entries) => entries.map(({ id }) => id);
    expect(await listIds(saver, whole("t"))).toEqual(ids(expected));
    expect(await listIds(saver, at("t"))).toEqual(ids(expected.filter(({ ns }) => ns === "")));
    const options = { before: at("t", expected[5].id), filter: { third: 1 }, limit: 18 };
    const thirds = expected.slice(6).filter(({ third }) => third === 1);
    expect(await listIds(saver, whole("t"), options)).toEqual(ids(thirds.slice(0, 18)));
  });

  it("lists every thread when none is named, up to the limit", async () => {
    const saver = (await harness.open()).saver();
    for (const thread of ["a", "b"]) await putChain(saver, thread, 3);
    expect(await listIds(saver, {})).toHaveLength(6);
    expect(await listIds(saver, {}, { limit: 4 })).toHaveLength(4);
    expect(await listIds(saver, {}, { filter: { step: 1 } })).toEqual([idOf(1), idOf(1)]);
  });

  it("reads no more of a listing than is asked for", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 80, { keep: 1 });
    const { saver, meter } = meteredSaver(store.backend());
    const listing = saver.list(at("t"));
    expect(meter.reads).toBe(0);
    expect((await listing.next()).value.checkpoint.id).toBe(idOf(79));
    const forFirst = meter.rowsRead;
    expect(await collect(listing)).toHaveLength(79);
    expect(forFirst).toBeLessThan(meter.rowsRead / 4);
  });

  it("goes on with a listing while its thread grows and is pruned", async () => {
    const store = await harness.open();
    const { config } = await putChain(store.saver(), "t", 40, { keep: 2 });
    const steps = [];
    for await (const { metadata, checkpoint } of store.saver().list(at("t"))) {
      expect(checkpoint.channel_values.items.at(-1).step).toBe(metadata.step);
      if (steps.push(metadata.step) > 1) continue;
      await put(store.saver(), config, idOf(40));
      await store.saver().pruneThread("t", { keepLast: 31 });
    }
    expect(steps).toEqual(Array.from({ length: 30 }, (_, i) => 39 - i));
  });

  it("orders writes by task path, task and index, from calls that are in flight together", async () => {
    const store = await harness.open();
    const savers = [store.saver(), store.saver()];
    const tasks = [7, 2, 5, 0, 3, 6, 1, 4];
    await Promise.all([
      ...tasks.map((n) => savers[n % 2].putWrites(at("t", "c"), [["out", n]], `task${9 - n}`, `path${n}`)),
      put(savers[0], at("t"), "c"),
    ]);
    const { pendingWrites } = await store.saver().getTuple(at("t"));
    expect(pendingWrites.map(([, , n]) => n)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  });

  it("trusts the values of a checkpoint over what is said to have changed", async () => {
    const store = await harness.open();
    const first = await put(store.saver(), at("t"), "a", { same: 1, changed: 1, dropped: 1 });
    const second = checkpoint("b", { same: 1, changed: 2 });
    second.channel_values.unversioned = 3;
    second.channel_versions.dropped = 1;
    await store.saver().put(first, second, {}, {});
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ same: 1, changed: 2, unversioned: 3 });
  });
}
