// Faults that only Chromium's DevTools protocol can cause for real.
import { deleteDB } from "idb";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { describe, expect, it, onTestFinished } from "vitest";
import { cdp } from "vitest/browser";
import { commit, get, row } from "../../support/backends.js";
import { indexedDBHarness } from "../../support/indexeddb.js";
import { notebook } from "../../support/notes.js";
import { chain, opener, stateOf, THREAD } from "../../support/runs.js";
import { seeded } from "../../support/seeded.js";

const { origin } = location;
const clearSiteData = () => cdp().send("Storage.clearDataForOrigin", { origin, storageTypes: "indexeddb" });
const setQuota = (quotaSize?) => cdp().send("Storage.overrideQuotaForOrigin", { origin, quotaSize });

describe("IndexedDBSaver in Chromium", () => {
  it("reports a full quota, keeps what it had, and goes on when there is room", async () => {
    // Chromium remembers for a while how much room an origin has; clearing the origin makes it ask again.
    await clearSiteData();
    await setQuota(1_000_000);
    onTestFinished(() => setQuota());
    const store = await indexedDBHarness.open();
    const thread = notebook(store.saver());
    await thread.add("a");
    await expect(thread.add(seeded(1).bytes(3_000_000))).rejects.toMatchObject({ code: "storage_full" });
    await setQuota();
    expect(await notebook(store.saver()).read()).toEqual(["a"]);
    expect(await thread.add("b")).toEqual(["a", "b"]);
  });

  it("starts afresh after the user clears the site's data", async () => {
    const store = await indexedDBHarness.open();
    const thread = notebook(store.saver());
    await thread.add("a");
    await clearSiteData();
    expect(await thread.add("b")).toEqual(["b"]);
    expect(await notebook(store.saver()).read()).toEqual(["b"]);
  });

  it("ends each read and commit that is under way when the site's data is cleared, at worst as transient", async () => {
    const store = await indexedDBHarness.open();
    const backend = store.backend();
    await notebook(store.saver()).add("a");
    await get(backend, "a");
    let isCleared = false;
    const callers = Array.from({ length: 16 }, async (_, i) => {
      try {
        while (!isCleared) await (i % 2 ? get(backend, "a") : commit(backend, { puts: [row("a", i)] }));
        return "ended";
      } catch (error) {
        return backend.classify(error);
      }
    });
    await clearSiteData();
    isCleared = true;
    expect((await Promise.all(callers)).filter((outcome) => outcome !== "ended" && outcome !== "passing")).toEqual([]);
    expect(await notebook(store.saver()).add("b")).toEqual(["b"]);
  });

  it("passes on the browser's estimate, and its answer on persistence", async () => {
    const saver = new IndexedDBSaver();
    await notebook((await indexedDBHarness.open()).saver()).add(seeded(1).bytes(200_000));
    const { usage, quota, persisted } = await saver.quota();
    expect(usage).toBeGreaterThan(0);
    expect(quota).toBeGreaterThan(usage);
    expect([persisted, await saver.persist()]).toEqual([false, false]);

    const { targetInfo } = await cdp().send("Target.getTargetInfo");
    const { browserContextId } = targetInfo;
    await cdp().send("Browser.grantPermissions", { origin, browserContextId, permissions: ["durableStorage"] });
    onTestFinished(() => cdp().send("Browser.resetPermissions", { browserContextId }));
    expect([await saver.persist(), (await saver.quota()).persisted]).toEqual([true, true]);
  });
});

describe("a run in Chromium", () => {
  it("fails on a full quota, and resumes when there is room", async () => {
    await clearSiteData();
    await setQuota(1_000_000);
    onTestFinished(() => setQuota());
    const store = await indexedDBHarness.open();
    let calls = 0;
    const open = opener(store, chain({ a: () => ++calls, b: () => seeded(1).bytes(3_000_000) }));
    await expect(open().invoke({ log: [] })).rejects.toMatchObject({ code: "storage_full" });
    // After a refusal Chromium may take no write at all, not even the note that the run has failed.
    expect(["failed", "crashed"]).toContain(await stateOf(open()));
    await setQuota();
    expect((await open().resume()).log.map((entry) => entry.length ?? entry)).toEqual([1, 3_000_000]);
    expect((await store.saver().verify(THREAD)).problems).toEqual([]);
  });

  it.each([
    ["the browser closes its database by force", clearSiteData],
    ["its database is deleted", deleteDB],
  ])("writes no more once %s, and the thread starts afresh", async (_, wipe) => {
    const name = crypto.randomUUID();
    const saver = new IndexedDBSaver({ name });
    onTestFinished(() => deleteDB(name));
    const b = async (_config, { log }) => {
      if (log[0] === "wipe") await wipe(name);
    };
    const thread = durableThread(chain({ a: null, b }).compile({ checkpointer: saver }), THREAD);
    await expect(thread.invoke({ log: ["wipe"] })).rejects.toMatchObject({ code: "lease_lost" });
    expect(await stateOf(thread)).toBe("empty");
    expect(await thread.invoke({ log: ["new"] })).toEqual({ log: ["new", "a", "b"] });
    expect((await saver.verify(THREAD)).problems).toEqual([]);
  });
});
