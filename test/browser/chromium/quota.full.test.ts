// These run in a private window, whose store frees deleted bytes at once. test/e2e/crashes/quota.spec.ts has a profile.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it, onTestFinished } from "vitest";
import { cdp } from "vitest/browser";
import { allKeys, commit, row, wrapBackend } from "../../support/backends.js";
import { assertSameMessages, chat, expectedMessages, lastTurnOf } from "../../support/chat-workload.js";
import { at, contentsOf, expectError, idOf, put, valuesAt } from "../../support/checkpoints.js";
import { image, PRUNABLE_THREADS } from "../../support/full-threads.js";
import { indexedDBHarness } from "../../support/indexeddb.js";

const { origin } = location;
const setQuota = (quotaSize?) => cdp().send("Storage.overrideQuotaForOrigin", { origin, quotaSize });
const usage = async () => (await cdp().send("Storage.getUsageAndQuota", { origin })).usage;

async function storeWithQuota(bytes) {
  // Chromium remembers for a while how much room an origin has; clearing the origin makes it ask again.
  await cdp().send("Storage.clearDataForOrigin", { origin, storageTypes: "indexeddb" });
  await setQuota(bytes);
  onTestFinished(() => setQuota());
  return indexedDBHarness.open();
}

/**
 * Chromium lets a store pass its quota, and the further the faster it was filled. Lowering the quota gives that state
 * on any machine. A put beyond the old quota of 3 MB makes Chromium forget the room that it remembers.
 */
async function lowerQuota(saver, bytes) {
  await setQuota(Math.floor(bytes));
  await expectError(put(saver, at("new"), "c", image(0, 3_000_000)), "storage_full");
  await expectError(put(saver, at("new"), "c"), "storage_full");
}

describe("the backend under a real quota", () => {
  // Whether deletes count depends on when Chromium measures, so one success could be luck.
  it("takes a commit whose deletes bring the store under its quota, every time", async () => {
    const store = await storeWithQuota(3_000_000);
    const backend = store.backend();
    const puts = Array.from({ length: 300 }, (_, n) => ({ key: `z${idOf(n)}`, value: image(n, 1000).image }));
    const deleteRanges = puts.map(({ key }) => ({ start: key, end: `${key} ` }));
    for (let round = 0; round < 6; round++) {
      await setQuota(3_000_000);
      await commit(backend, { puts });
      await lowerQuota(store.saver(), 200_000);
      expect(await commit(backend, { deleteRanges, puts: [row("y", round)] })).toBe(true);
      expect(await allKeys(backend)).toEqual(["y"]);
    }
  });
});

describe("a commit that fits once but not twice", () => {
  // Chromium counts it twice at first, and about one time in 200 it is slow to correct that.
  it("is taken every time", async () => {
    const backend = (await storeWithQuota(3_000_000)).backend();
    const puts = Array.from({ length: 25 }, (_, n) => ({ key: `z${idOf(n)}`, value: image(n, 60_000).image }));
    for (let round = 0; round < 400; round++) {
      expect(await commit(backend, { expect: [{ key: "a", value: undefined }], puts })).toBe(true);
      await commit(backend, { deleteRanges: [{ start: "z", end: "zz" }] });
    }
  });
});

describe("a thread under a real quota", () => {
  // The checkpoint fits once but not twice, and whether Chromium counts it twice depends on when it measures.
  it("takes after a prune the checkpoint that did not fit", { repeats: 4 }, async () => {
    const store = await storeWithQuota(3_000_000);
    const saver = store.saver();
    let config = at("t");
    for (let step = 0; step < 18; step++) config = await put(saver, config, idOf(step), image(step));
    const large = image(99, 1_500_000);
    await expectError(put(saver, config, "d", large), "storage_full", 'Thread "t"');
    expect((await saver.pruneThread("t", { keepLast: 1 })).checkpoints).toBe(17);
    await put(saver, config, "d", large);
    expect((await valuesAt(store.saver(), at("t"))).image.length).toBe(1_500_000);
    expect((await saver.verify("t")).ok).toBe(true);
  });

  it("takes a small checkpoint after it has refused a large one", async () => {
    const store = await storeWithQuota(1_000_000);
    const saver = store.saver();
    const config = await put(saver, at("t"), "c", image(1));
    await expectError(put(saver, config, "d", image(2, 2_000_000)), "storage_full");
    await put(saver, config, "d", { note: "there is room" });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ note: "there is room" });
  });

  it("goes on after a prune when a chat has used up every byte", async () => {
    const store = await storeWithQuota(500_000);
    const { turn, graph, config } = chat(store.saver());
    let turns = 0;
    const fill = async () => {
      for (; turns < 500; turns++) await turn(turns + 1);
    };
    await expectError(fill, "storage_full");
    await lowerQuota(store.saver(), 0.85 * (await usage()));
    // As a page with a storage meter does, this has Chromium measure its usage between any two commits.
    const backend = store.backend();
    const metered = new EdgeSaver(wrapBackend(backend, { commit: (change) => backend.commit(change).finally(usage) }));
    expect((await metered.pruneThread("chat", { keepLast: 1 })).checkpoints).toBeGreaterThan(50);
    await graph.invoke(null, config);
    const reloaded = chat(store.saver());
    const done = lastTurnOf(await reloaded.read());
    expect(done).toBeGreaterThanOrEqual(turns);
    assertSameMessages(await reloaded.turn(done + 1), expectedMessages(done + 1));
  });

  it.each(Object.keys(PRUNABLE_THREADS))("goes on after a prune of %s, when it is over", async (kind) => {
    const store = await storeWithQuota(3_000_000);
    const saver = store.saver();
    await put(saver, at("other"), "c");
    const empty = await usage();
    await PRUNABLE_THREADS[kind](saver);
    const before = await contentsOf(saver, "t");
    await lowerQuota(saver, empty + 0.8 * ((await usage()) - empty));
    const { checkpoints } = await saver.pruneThread("t", { keepLast: 1 });
    const after = await contentsOf(store.saver(), "t");
    expect(after).toHaveLength(before.length - checkpoints);
    expect(before).toEqual(expect.arrayContaining(after));
    expect((await saver.verify("t")).ok).toBe(true);
    await put(saver, at("new"), "c");
  });

  it("goes on after a prune when it holds five times its quota", async () => {
    const store = await storeWithQuota(3_000_000);
    const saver = store.saver();
    let config = at("t");
    for (let step = 0; step < 20; step++) config = await put(saver, config, idOf(step), image(step));
    await lowerQuota(saver, (await usage()) / 5);
    expect((await saver.pruneThread("t", { keepLast: 1 })).checkpoints).toBe(19);
    await put(saver, config, "d", { note: "there is room" });
    expect(await valuesAt(store.saver(), config)).toEqual(image(19));
  });

  it("goes on after another thread is deleted, when a prune frees too little", async () => {
    const store = await storeWithQuota(3_000_000);
    const saver = store.saver();
    await put(saver, at("other"), "c", image(99, 800_000));
    let config = at("t");
    for (let step = 0; step < 3; step++) config = await put(saver, config, idOf(step), image(step));
    await lowerQuota(saver, 600_000);
    await expectError(saver.pruneThread("t", { keepLast: 1 }), "storage_full", "delete threads");
    await saver.deleteThread("other");
    expect((await saver.pruneThread("t", { keepLast: 1 })).checkpoints).toBe(2);
    await put(saver, config, "d", { note: "there is room" });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ note: "there is room" });
  });
});
