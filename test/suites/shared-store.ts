import { expect, it } from "vitest";
import { at, contentsOf, idOf, listIds, put, putChain, text, valuesAt } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver, SMALL_LIMITS } from "../support/probes.js";
import { seeded } from "../support/seeded.js";

/** A saver's cache never changes a result, whatever other savers do to the store. */
export function sharedStoreSuite(harness: Harness): void {
  it("reads another saver's checkpoints and writes past a warm cache", async () => {
    const store = await harness.open();
    const [warm, other] = [store.saver(), store.saver()];
    expect(await warm.getTuple(at("t"))).toBeUndefined();
    const { config, items } = await putChain(other, "t", 3);
    expect(await valuesAt(warm, at("t"))).toEqual({ items });
    await other.putWrites(config, [["out", text(7)]], "task");
    expect((await warm.getTuple(at("t"))).pendingWrites).toEqual([["task", "out", text(7)]]);

    // Both now expect the same free place for their next item.
    const theirs = await put(other, config, "d1", { items: [...items, text(8)] });
    const ours = await put(warm, config, "d2", { items: [...items, text(9)] });
    for (const saver of [warm, other, store.saver()]) {
      expect(await valuesAt(saver, theirs)).toEqual({ items: [...items, text(8)] });
      expect(await valuesAt(saver, ours)).toEqual({ items: [...items, text(9)] });
    }
  });

  it("stores again what another saver has pruned", async () => {
    const store = await harness.open();
    const warm = store.saver();
    const { config } = await putChain(warm, "t", 6, { keep: 1 });
    const early = await valuesAt(warm, at("t", idOf(0)));
    await store.saver().pruneThread("t", { keepLast: 1 });
    await put(warm, config, "d", early);
    expect(await valuesAt(store.saver(), at("t"))).toEqual(early);
    expect(await warm.getTuple(at("t", idOf(0)))).toBeUndefined();
  });

  it("stores again what another saver has deleted", async () => {
    const store = await harness.open();
    const [writer, reader] = [store.saver(), store.saver()];
    const { config, items } = await putChain(writer, "t", 3);
    await reader.getTuple(config);
    await store.saver().deleteThread("t");
    await put(writer, config, "d", { items: items.toReversed() });
    expect(await valuesAt(reader, at("t"))).toEqual({ items: items.toReversed() });
    expect(await listIds(reader, at("t"))).toEqual(["d"]);
    await store.saver().deleteThread("t");
    expect(await reader.getTuple(at("t"))).toBeUndefined();
  });

  it("loses no put when several savers start one thread at once", async () => {
    const store = await harness.open();
    const ids = ["a", "b", "c", "d", "e"];
    await Promise.all(ids.map((id, n) => put(store.saver(), at("t"), id, { items: [text(n)] })));
    const read = (await contentsOf(store.saver(), "t")).map(({ checkpoint }) => checkpoint.channel_values.items);
    expect(read).toEqual(ids.map((_, n) => [text(n)]).reverse());
  });

  it.each([
    ["the default cache", {}],
    ["no cache", { cacheBytes: 0 }],
    ["the smallest limits that a backend may have", { limits: SMALL_LIMITS }],
  ])("reads back lists and records that are edited at random, with %s", async (_, options) => {
    const store = await harness.open();
    const { below, pick } = seeded(5);
    const savers = [0, 1].map(() => meteredSaver(store.backend(), options).saver);
    const fresh = () => pick([below(9), text(below(1e6), 60), { id: below(1e6), text: text(below(20), 300) }]);
    const history = [];
    for (let step = 0; step < 30; step++) {
      const thread = `t${step % 2}`;
      const base = history.filter((each) => each.thread === thread).at(below(4) ? -1 : 0);
      const list = [...(base?.values.list ?? Array.from({ length: 80 }, fresh))];
      for (let edit = 0; edit < 4; edit++) list.splice(below(list.length), below(3), fresh(), pick(list));
      const record = { ...base?.values.record, [`key${below(25)}`]: list.slice(below(70)).slice(0, 6) };
      const config = await put(pick(savers), base?.config ?? at(thread), idOf(step), { list, record });
      history.push({ thread, config, values: { list, record } });
    }
    for (const { config, values } of history) expect(await valuesAt(pick(savers), config)).toEqual(values);
    expect(await valuesAt(store.saver(), at("t1"))).toEqual(history.at(-1).values);
  });

  it("reads a list whose items lie scattered over the thread", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const items = Array.from({ length: 2400 }, (_, n) => text(n, 50));
    const sparse = items.filter((_, n) => n % 7 < 4);
    await put(saver, await put(saver, at("t"), "a", { items }), "b", { items: sparse });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ items: sparse });
  });
}
