import { describe, expect, it, onTestFinished } from "vitest";
import { cdp } from "vitest/browser";
import { assertSameMessages, chat, expectedMessages, lastTurnOf } from "../../support/chat-workload.js";
import { at, expectError, idOf, put, valuesAt } from "../../support/checkpoints.js";
import { indexedDBHarness } from "../../support/indexeddb.js";
import { seeded } from "../../support/seeded.js";

const { origin } = location;
const setQuota = (quotaSize?) => cdp().send("Storage.overrideQuotaForOrigin", { origin, quotaSize });
const image = (seed, length = 100_000) => ({ image: seeded(seed).bytes(length) });

async function storeWithQuota(bytes) {
  // Chromium remembers for a while how much room an origin has; clearing the origin makes it ask again.
  await cdp().send("Storage.clearDataForOrigin", { origin, storageTypes: "indexeddb" });
  await setQuota(bytes);
  onTestFinished(() => setQuota());
  return indexedDBHarness.open();
}

describe("a thread under a real quota", () => {
  it("takes after a prune the checkpoint that did not fit", async () => {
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

  it("goes on after a prune when a chat has used up every byte", async () => {
    const store = await storeWithQuota(500_000);
    const { turn, graph, config } = chat(store.saver());
    let turns = 0;
    const fill = async () => {
      for (; turns < 500; turns++) await turn(turns + 1);
    };
    await expectError(fill, "storage_full");
    expect((await store.saver().pruneThread("chat", { keepLast: 1 })).checkpoints).toBeGreaterThan(50);
    await graph.invoke(null, config);
    const reloaded = chat(store.saver());
    const done = lastTurnOf(await reloaded.read());
    expect(done).toBeGreaterThanOrEqual(turns);
    assertSameMessages(await reloaded.turn(done + 1), expectedMessages(done + 1));
  });

  // Chromium can overshoot a quota by more than a prune is able to free without putting anything.
  it("goes on after another thread is deleted, when it is far over", async () => {
    const store = await storeWithQuota(2_000_000);
    const saver = store.saver();
    await put(saver, at("other"), "c", image(99, 800_000));
    let config = at("t");
    let step = 0;
    const fill = async () => {
      for (; step < 100; step++) config = await put(saver, config, idOf(step), image(step));
    };
    await expectError(fill, "storage_full", "delete threads");
    await saver.deleteThread("other");
    expect((await saver.pruneThread("t", { keepLast: 1 })).checkpoints).toBe(step - 1);
    await put(saver, config, idOf(step), { note: "there is room" });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ note: "there is room" });
  });
});
