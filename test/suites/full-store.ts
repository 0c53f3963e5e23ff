import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import {
  at,
  contentsOf,
  expectError,
  exportBytes,
  idOf,
  listIds,
  put,
  putChain,
  text,
  valuesAt,
} from "../support/checkpoints.js";
import { image, PRUNABLE_THREADS } from "../support/full-threads.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, SMALL_LIMITS, sizeOfRows } from "../support/probes.js";

const CLEAN = { ok: true, problems: [] };

/**
 * A saver whose store may hold only `share` of what it holds now. As in Chromium, a commit without puts always
 * succeeds, and any other only if the store is within its quota afterwards. `before` runs ahead of each that succeeds.
 */
async function overQuota(store, share: number, { limits, before = async () => {} } = {}) {
  const backend = store.backend();
  const quota = share * sizeOfRows(await allRows(backend));
  const around = async ({ puts, deletes, deleteRanges }, send) => {
    expect(puts.length + deletes.length + deleteRanges.length).toBeLessThanOrEqual(
      (limits ?? backend.limits).batchRows,
    );
    const goes = (key) =>
      deletes.includes(key) ||
      puts.some((row) => row.key === key) ||
      deleteRanges.some(({ start, end }) => start <= key && key < end);
    const staying = (await allRows(backend)).filter(({ key }) => !goes(key));
    if (puts.length > 0 && sizeOfRows(staying) + sizeOfRows(puts) > quota) throw fault("full");
    await before();
    return send();
  };
  return interceptedSaver(store, around, { limits });
}

/** What a prune of the thread leaves and reports where there is room. */
async function prunedElsewhere(store, keepLast = 1) {
  const saver = new InMemorySaver();
  await saver.importThread(await exportBytes(store.saver(), "t"));
  const { checkpoints } = await saver.pruneThread("t", { keepLast });
  return { checkpoints, contents: await contentsOf(saver, "t") };
}

export function fullStoreSuite(harness: Harness): void {
  describe.each([
    ["its own limits", undefined],
    ["small commits", SMALL_LIMITS],
  ])("a store that is over its quota, with %s", (_, limits) => {
    it.each(Object.keys(PRUNABLE_THREADS))("takes puts again after a prune of %s", async (kind) => {
      const store = await harness.open();
      await PRUNABLE_THREADS[kind](store.saver());
      const expected = await prunedElsewhere(store);
      const size = sizeOfRows(await allRows(store.backend()));
      const saver = await overQuota(store, 0.8, { limits });
      await expectError(put(saver, at("new"), "c"), "storage_full", "Prune");

      const { checkpoints, bytes } = await saver.pruneThread("t", { keepLast: 1 });
      expect({ checkpoints, contents: await contentsOf(store.saver(), "t") }).toEqual(expected);
      // The head and the rewritten checkpoints change size a little.
      expect(Math.abs(size - bytes - sizeOfRows(await allRows(store.backend())))).toBeLessThan(20);
      expect(await store.saver().verify("t")).toEqual(CLEAN);
      await put(saver, at("new"), "c");
    });
  });

  it("prunes in several commits when the kept checkpoints have too many parents for one", async () => {
    const store = await harness.open();
    const writer = store.saver();
    for (let step = 0; step < 6; step++) await put(writer, at("t"), idOf(step), image(step, 5000));
    for (let step = 0; step < 6; step++) await put(writer, at("t", idOf(step)), idOf(10 + step), { step });
    const expected = await prunedElsewhere(store, 6);
    const saver = await overQuota(store, 0.9, { limits: SMALL_LIMITS });
    const { checkpoints } = await saver.pruneThread("t", { keepLast: 6 });
    expect({ checkpoints, contents: await contentsOf(store.saver(), "t") }).toEqual(expected);
    expect(await store.saver().verify("t")).toEqual(CLEAN);
  });

  it("frees what a prune that died has left", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 6, { keep: 1, itemLength: 5000 });
    const dying = interceptedSaver(store, ({ puts }, send) =>
      puts.length > 0 ? send() : Promise.reject(fault("permanent")),
    );
    await expectError(dying.pruneThread("t", { keepLast: 1 }), "storage_failed");
    const saver = await overQuota(store, 0.5);
    expect(await saver.pruneThread("t", { keepLast: 1 })).toMatchObject({ checkpoints: 0 });
    await put(saver, at("new"), "c");
    expect(await store.saver().verify("t")).toEqual(CLEAN);
  });

  it.each(["just before", "after"])("keeps an old value that another saver puts again %s the prune", async (when) => {
    const store = await harness.open();
    const other = store.saver();
    const { config } = await putChain(other, "t", 8, { keep: 1, itemLength: 5000 });
    const values = { items: [{ step: 0, text: text(0, 5000) }] };
    let putting;
    const putAgain = () => (putting ??= put(other, config, "d", values));
    const saver = await overQuota(store, 0.5, when === "after" ? {} : { before: putAgain });
    expect((await saver.pruneThread("t", { keepLast: 1 })).checkpoints).toBe(7);
    await putAgain();
    expect(await valuesAt(store.saver(), at("t", "d"))).toEqual(values);
    expect(await store.saver().verify("t")).toEqual(CLEAN);
  });

  it("keeps every checkpoint if a prune frees too little, and goes on after a thread is deleted", async () => {
    const store = await harness.open();
    await put(store.saver(), at("other"), "c", image(9, 50_000));
    const { items } = await putChain(store.saver(), "t", 5);
    const saver = await overQuota(store, 0.5);
    await expectError(saver.pruneThread("t", { keepLast: 1 }), "storage_full", "delete threads");
    expect(await listIds(saver, at("t"))).toHaveLength(5);
    expect(await store.saver().verify("t")).toEqual(CLEAN);
    await saver.deleteThread("other");
    await put(saver, at("t", idOf(4)), "d", { items });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ items });
  });
}
