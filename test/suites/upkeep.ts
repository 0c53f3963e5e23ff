import { EdgeStore } from "langgraph-checkpoint-edge";
import { expect, it } from "vitest";
import { PREFIX } from "../../src/storage/keyspace.js";
import { allKeys, commit, row } from "../support/backends.js";
import { at, idOf, put, putChain, stopClock } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";

/** Overwrites the first row whose key matches, and resolves to that key. */
async function damage(store, pattern) {
  const key = (await allKeys(store.backend())).find((each) => pattern.test(each));
  await commit(store.backend(), { puts: [row(key, 1, 2, 3)] });
  return key;
}

/** Expiry and retention in a store with one damaged record. */
export function upkeepSuite(harness: Harness): void {
  async function threeThreads() {
    const store = await harness.open();
    for (const id of "abc") await putChain(store.saver(), id, 2);
    return store;
  }

  it("expires threads in spite of a damaged staging marker, and removes it", async () => {
    const store = await threeThreads();
    await commit(store.backend(), { puts: [row(`${PREFIX.staging} a 0123 `, 1, 2, 3)] });
    expect(await store.saver().verify("a")).toEqual({ ok: true, problems: [] });
    expect(await store.saver().deleteIdleThreads({ idleMs: 0 })).toEqual({ deleted: ["a", "b", "c"], done: true });
    expect(await store.saver().usage()).toEqual({ bytes: 0, checkpoints: 0 });
  });

  it("expires a thread whose metadata is damaged", async () => {
    const store = await threeThreads();
    await damage(store, new RegExp(`^${PREFIX.metadata} `));
    expect(await store.saver().deleteIdleThreads({ idleMs: 0 })).toEqual({ deleted: ["a", "b", "c"], done: true });
  });

  it.each([
    ["a damaged head", PREFIX.head, false],
    ["a lost head", PREFIX.head, true],
    ["a damaged recency entry", PREFIX.recency, false],
  ])("expires all threads but the one with %s, and reports it", async (_, prefix, lost) => {
    const store = await threeThreads();
    const key = await damage(store, new RegExp(`^${prefix} `));
    if (lost) await commit(store.backend(), { deletes: [key] });
    const damaged = [{ code: "damaged", message: expect.stringContaining(key) }];
    expect(await store.saver().deleteIdleThreads({ idleMs: 0 })).toMatchObject({
      deleted: ["b", "c"],
      done: true,
      damaged,
    });
    await store.saver().deleteThread("a");
    expect(await store.saver().usage()).toEqual({ bytes: 0, checkpoints: 0 });
  });

  it("sweeps expired items whichever of their rows is damaged", async () => {
    const advance = stopClock();
    for (let i = 0; ; i++) {
      const store = await harness.open();
      const items = new EdgeStore(store.saver(), { ttl: { defaultTtl: 1 } });
      for (const key of "ab") await items.put(["notes"], key, { key });
      const key = (await allKeys(store.backend())).filter((each) => !each.startsWith("f "))[i];
      if (!key) return expect(i).toBeGreaterThan(6);
      await commit(store.backend(), { puts: [row(key, 1, 2, 3)] });
      advance(120_000);
      expect(await new EdgeStore(store.saver()).sweepExpiredItems(), key).toEqual({ deleted: 2, done: true });
    }
  });

  it.each(["one saver", "a new saver for each put"])("tries a failing prune once per 32 puts, with %s", async (how) => {
    const store = await harness.open();
    let { config } = await putChain(store.saver(), "t", 3);
    await damage(store, / s {2}c0000 $/);
    const codes = [];
    const options = { retention: { keepLast: 2, onError: ({ code }) => codes.push(code) } };
    const saver = store.saver(options);
    for (let step = 3; step < 100; step++) {
      config = await put(how === "one saver" ? saver : store.saver(options), config, idOf(step), { step });
    }
    expect(codes).toEqual(["damaged", "damaged", "damaged"]);
    expect((await store.saver().getTuple(at("t"))).checkpoint.channel_values).toEqual({ step: 99 });
  });
}
