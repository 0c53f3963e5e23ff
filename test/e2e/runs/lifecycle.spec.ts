// Tabs that are frozen or go away. Puppeteer drives them: Playwright cannot drive the system's Firefox, and keeps
// Chromium's pages from freezing.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, test } from "@playwright/test";
import puppeteer, { type Browser, type Page } from "puppeteer-core";
import { launchFirefox } from "../../../scripts/browser-providers.js";
import { chromiumLaunchOptions } from "../../../scripts/chromium.js";
import { bundle } from "../support/bundle.js";
import { startWitness, type Witness } from "../support/witness.js";
import { NODES, turns, visitsAfterCrashIn } from "./turns.js";

let script: string;
let witness: Witness;
let browser: Browser;

function launchChromium(): Promise<Browser> {
  const { executablePath, args } = chromiumLaunchOptions();
  // Playwright turns the sandbox off too, since it cannot start in a container.
  return puppeteer.launch({ executablePath, args: [...args, "--no-sandbox"] });
}

function useBrowser(launch: () => Promise<Browser>): void {
  test.beforeAll(async () => {
    script ??= await bundle(fileURLToPath(new URL("fixture/page.ts", import.meta.url)), "browser");
    browser = await launch();
  });
  // Each witness is an origin of its own, with an empty database.
  test.beforeEach(async () => {
    witness = await startWitness(script, { streams: true });
  });
  test.afterEach(async () => {
    for (const page of (await browser.pages()).slice(1)) await page.close();
    witness.close();
  });
  test.afterAll(() => browser.close());
}

async function openTab(options = {}): Promise<Page> {
  const page = await browser.newPage();
  await page.goto(
    `${witness.url}/?${new URLSearchParams({ thread: "chat", options: JSON.stringify(options) }).toString()}`,
  );
  await page.evaluate(() => globalThis["recovered"]);
  return page;
}

function call(page: Page, name: string, argument?: string) {
  return page.evaluate((name, argument) => globalThis["commands"][name](argument), name, argument);
}

/** Sends a message, and resolves when a node of its run is reading a reply that has not ended. */
async function sendUntil(page: Page, node: string) {
  const held = witness.hold(node);
  await page.evaluate(() => void (globalThis["sent"] = globalThis["commands"].send("hi")));
  await held.reached;
  // A request that the page makes afterwards is answered after the first part of that reply.
  await page.evaluate(() => fetch("/nothing").then(() => {}));
  return held;
}

for (const [name, launch] of Object.entries({ Firefox: launchFirefox, Chromium: launchChromium })) {
  test.describe(`a page that goes away in ${name}`, () => {
    useBrowser(launch);

    async function expectRecovered(page: Page, node: string): Promise<void> {
      await page.evaluate(() => globalThis["recovered"]);
      expect(await call(page, "status")).toMatchObject({ state: "idle" });
      expect([await call(page, "transcript"), witness.visits]).toEqual([turns("hi"), visitsAfterCrashIn(node)]);
    }

    // An agent hands a tool's error to the model, so in `pay` the run would go on with a wrong result.
    for (const node of ["plan", "pay"]) {
      for (const retry of [false, true]) {
        test(`is recovered after a reload in ${node}, with retry: ${retry}`, async () => {
          const page = await openTab({ retry });
          await sendUntil(page, node);
          await Promise.all([page.waitForNavigation(), page.evaluate(() => location.reload())]);
          await expectRecovered(page, node);
        });
      }
    }

    for (const [node, ms] of [
      ["pay", 1000],
      ["plan", 7000],
      ["pay", 7000],
    ] as const) {
      test(`is recovered in ${node} when the next page takes ${ms} ms to arrive`, async () => {
        const page = await openTab();
        await sendUntil(page, node);
        await Promise.all([
          page.waitForNavigation(),
          page.evaluate((ms) => location.assign(`/slow/${ms}${location.search}`), ms),
        ]);
        await expectRecovered(page, node);
      });
    }

    test("finishes its turn if it stays after all", async () => {
      const page = await openTab();
      const held = await sendUntil(page, "plan");
      await page.evaluate(() => location.assign("/nothing"));
      await sleep(500);
      held.open();
      await page.evaluate(() => globalThis["sent"]);
      // Firefox has failed the request even so, and the step was run again.
      expect((await call(page, "status")).state).toBe("idle");
      expect(await call(page, "transcript")).toEqual(turns("hi"));
    });
  });
}

test.describe("beside a frozen tab in Chromium", () => {
  useBrowser(launchChromium);

  /** Leaves a run frozen in `pay`. The result wakes its tab, and resolves to how the run ended. */
  async function freezeRun() {
    const page = await openTab();
    const held = await sendUntil(page, "pay");
    const session = await page.createCDPSession();
    await session.send("Page.setWebLifecycleState", { state: "frozen" });
    return async () => {
      await session.send("Page.setWebLifecycleState", { state: "active" });
      const outcome = await page.evaluate(() => globalThis["sent"]);
      held.open();
      return outcome;
    };
  }

  for (const onBusy of ["queue", "reject"]) {
    test(`a stopped run is resumed, with onBusy: ${onBusy}`, async () => {
      const wake = await freezeRun();
      const other = await openTab({ onBusy });
      const locksHeld = () => other.evaluate(async () => (await navigator.locks.query()).held?.length);
      expect(await locksHeld()).toBe(1);
      await call(other, "stop");
      await expect.poll(locksHeld).toBe(0);
      expect([await call(other, "recover"), await call(other, "resume")]).toEqual(["done", "done"]);
      expect(await wake()).toBe("aborted");
      expect([await call(other, "transcript"), witness.visits]).toEqual([turns("hi"), visitsAfterCrashIn("pay")]);
    });
  }

  test("new input from two tabs, sent before the stop, runs one turn at a time", async () => {
    const wake = await freezeRun();
    const tabs = [await openTab({ onUnfinished: "abandon" }), await openTab({ onUnfinished: "abandon" })];
    const sent = Promise.all(tabs.map((tab) => call(tab, "send", "again")));
    await call(await openTab(), "stop");
    expect(await sent).toEqual(["done", "done"]);
    expect(await wake()).toBe("aborted");
    expect((await call(tabs[0], "transcript")).slice(2)).toEqual(turns("again", "again"));
  });

  test("new input that interrupts gets its reply", async () => {
    const wake = await freezeRun();
    const other = await openTab({ onBusy: "interrupt", onUnfinished: "supersede" });
    expect(await call(other, "send", "again")).toBe("done");
    expect(await wake()).toBe("aborted");
    expect((await call(other, "transcript")).slice(-4)).toEqual(turns("again"));
  });

  test("a run that nobody stops keeps the thread", async () => {
    await freezeRun();
    const other = await openTab();
    await other.evaluate(() => void globalThis["commands"].send("again"));
    await sleep(4000);
    expect([(await call(other, "status")).state, witness.visits]).toEqual(["running", NODES.slice(0, 2)]);
  });

  test("a run is recovered if a tab wakes late and steals its lock", async () => {
    const [page, other] = [await openTab(), await openTab()];
    const held = await sendUntil(page, "pay");
    await other.evaluate(async () => {
      const [{ name }] = (await navigator.locks.query()).held;
      await navigator.locks.request(name, { steal: true }, () => {});
    });
    expect(await page.evaluate(() => globalThis["sent"])).toBe("lease_lost");
    held.open();
    expect([(await call(other, "status")).state, await call(other, "recover")]).toEqual(["crashed", "done"]);
    expect([await call(other, "transcript"), witness.visits]).toEqual([turns("hi"), visitsAfterCrashIn("pay")]);
  });
});
