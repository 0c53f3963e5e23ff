// Faults that only Chromium's DevTools protocol can cause for real.
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { describe, expect, it, onTestFinished } from "vitest";
import { cdp } from "vitest/browser";
import { indexedDBHarness } from "../../support/indexeddb.js";
import { notebook } from "../../support/notes.js";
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
