// In a profile on disk, Chromium counts deleted rows against the quota until it compacts, which can be days later.
// Deleting the database does not always free them either.
import { fileURLToPath } from "node:url";
import { expect, test } from "@playwright/test";
import { KillableBrowser } from "../support/browser.js";
import { bundle } from "../support/bundle.js";
import { startWitness } from "../support/witness.js";

test("a chat that fills a profile's quota goes on after an export, cleared site data and an import", async () => {
  const witness = await startWitness(
    await bundle(fileURLToPath(new URL("fixture/quota.ts", import.meta.url)), "browser"),
  );
  const browser = new KillableBrowser();
  try {
    const context = await browser.start();
    const [page] = context.pages();
    await page.goto(witness.url);
    const devtools = await context.newCDPSession(page);
    await devtools.send("Storage.overrideQuotaForOrigin", { origin: witness.url, quotaSize: 600_000 });
    const call = (name: string) => page.evaluate((name) => globalThis["commands"][name](), name);

    expect(await call("fill")).toEqual({
      code: "storage_full",
      message: expect.stringContaining("clear the site's data"),
    });
    await call("exportPruned");
    await call("clearSiteData");
    await call("importFile");
    expect(await call("goOn")).toBeGreaterThan(10);
    expect(await devtools.send("Storage.getUsageAndQuota", { origin: witness.url })).toMatchObject({ quota: 600_000 });
  } finally {
    await browser.dispose();
    witness.close();
  }
});
