import { readFile } from "node:fs/promises";
import type { Page } from "@playwright/test";
import { build } from "esbuild";
import { expectSound, SCREENS, watchErrors } from "../demo/support/checks.js";
import { addressOf, expect, test } from "./fixtures.js";

// What fixture/page.js puts on the window.
declare const inspect, inspectorServer, seed, seedLong, agentOn, saver, box, InMemorySaver;

const PAGE = `<!doctype html><html lang="en"><title>Shop</title><link rel="stylesheet" href="page.css">
  <main><h1>Shop</h1><button class="row hint">Buy</button><div id="box"></div></main><script type="module" src="page.js"></script>`;
const LOUD = `html { font-size: 40px } #box { height: 600px }
  #box, #box * { color: red !important; font: italic 30px serif !important; letter-spacing: 9px; text-transform: uppercase; display: flex }`;

let script: string;
let errors: () => string[];

test.beforeAll(async ({ app }) => {
  // Zod, which LangChain loads, would otherwise probe for eval.
  const banner = { js: "globalThis.__zod_globalConfig = { jitless: true };" };
  const options = { absWorkingDir: app, entryPoints: ["page.js"], bundle: true, minify: true, write: false, banner };
  script = (await build({ ...options, format: "esm" })).outputFiles![0].text;
});
test.beforeEach(({ context }) => void (errors = watchErrors(context)));
test.afterEach(() => expect(errors()).toEqual([]));

async function open(page: Page, styles = "#box { height: 600px }") {
  const headers = { "content-security-policy": "default-src 'self'; require-trusted-types-for 'script'" };
  const files = { "page.js": ["text/javascript", script], "page.css": ["text/css", styles] };
  await page.route("http://127.0.0.1:8080/*", (route) => {
    const [contentType, body] = files[route.request().url().split("/").at(-1)!] ?? ["text/html", PAGE];
    return route.fulfill({ headers, contentType, body });
  });
  await page.goto("http://127.0.0.1:8080/");
}

function partsOf(page: Page) {
  const list = (name: string) => page.getByRole("list", { name, exact: true });
  const row = (name: string, hasText: string | RegExp) => list(name).getByRole("button").filter({ hasText });
  const button = (name: string) => page.getByRole("button", { name, exact: true });
  return { list, row, button, checkpoints: list("Checkpoints").getByRole("button") };
}

for (const [screen, viewport] of Object.entries(SCREENS)) {
  test(`${screen}: the command's page shows a whole store, with no serious axe finding`, async ({ page, start }) => {
    const { list, row, button, checkpoints } = partsOf(page);
    const openThread = async (title: string) => {
      if (screen === "phone" && (await button("‹ Threads").isVisible())) await button("‹ Threads").click();
      await row("Threads", title).click();
    };
    await page.setViewportSize(viewport);
    await page.goto(await addressOf(start(["inspect", "agent.db", "--json"])));
    await expect(list("Threads").getByRole("button")).toHaveText([
      /^Late kettle/,
      /^Call me back +waiting/,
      /failed/,
      /^<img src=x/,
    ]);
    await expectSound(page, "inspector threads");

    await openThread("Late kettle");
    await expect(checkpoints.first()).toContainText("human: I want a refund interrupt");
    await expect(row("Checkpoints", "2 branches")).toHaveCount(1);
    await checkpoints.first().click();
    await expect(list("What changed")).toHaveText("+ messages[4] human I want a refund");
    await expect(list("Pending writes")).toContainText(/^reply → __interrupt__ .*amount: 59/);
    await expect(list("State")).toContainText("Where is my order?");
    await expectSound(page, "inspector checkpoint");

    await row("Checkpoints", "subgraph lookup").click();
    await expect(checkpoints.first()).toContainText("track order.status: At the depot");
    await expectSound(page, "inspector subgraph");
    await button("‹ Graph").click();
    await expect(checkpoints.first()).toContainText("I want a refund");

    await button("Storage").click();
    await expect(list("Channels").getByRole("listitem").first()).toContainText("messages");
    await expect(list("Largest messages and values")).toContainText("ai: It is at the depot");
    await expectSound(page, "inspector storage");

    await openThread("Missing invoice");
    await button("Runs").click();
    await row("Latest runs", "The billing service is down").click();
    await expect(list("Error")).toContainText("The billing service is down");
    await expectSound(page, "inspector runs");
    await openThread("Call me back");
    await button("Runs").click();
    await expect(row("Latest runs", "waiting")).toContainText(/Due 2099-01-0/);

    await openThread("<img");
    await checkpoints.first().click();
    await expect(list("State")).toContainText('<img src=x onerror="alert(1)">');
    await button("Store items").click();
    await row("Store items", "customers.ann / profile").click();
    await expect(list("Value")).toContainText("<img src=x");
    await expectSound(page, "inspector items");
    await expect(page.locator("img")).toHaveCount(0);
  });
}

test("in a page it keeps its styles apart, searches, exports, and can be removed", async ({ page }) => {
  const { list, row, button } = partsOf(page);
  const looks = () =>
    button("Buy").evaluate((element) =>
      [...getComputedStyle(element)].map((name) => getComputedStyle(element).getPropertyValue(name)),
    );
  await open(page, LOUD);
  const before = await looks();
  const remove = await page.evaluateHandle(() => seed(saver).then(() => inspect(saver, box)));
  const title = row("Threads", "Late kettle").locator("strong");
  for (const [name, value] of Object.entries({
    color: "rgb(26, 34, 32)",
    "font-size": "13px",
    "font-style": "normal",
    "letter-spacing": "normal",
    "text-transform": "none",
  })) {
    await expect(title).toHaveCSS(name, value);
  }
  expect((await page.locator("langgraph-inspector").boundingBox())?.width).toBe(
    (await page.locator("#box").boundingBox())?.width,
  );
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(title).toHaveCSS("color", "rgb(230, 235, 233)");
  expect(await looks()).toEqual(before);

  await page.getByRole("searchbox").fill("kett");
  await expect(list("Threads").getByRole("button")).toHaveText([/^Late kettle/]);
  await title.click();
  const [download] = await Promise.all([page.waitForEvent("download"), button("Export the thread").click()]);
  expect(download.suggestedFilename()).toBe("Late-kettle.thread");
  const file = [...(await readFile(await download.path()))];
  expect(await page.evaluate((bytes) => new InMemorySaver().importThread(Uint8Array.from(bytes)), file)).toBe("kettle");

  await remove.evaluate((call) => call());
  await expect(page.locator("#box > *")).toHaveCount(0);
});

test("it fits a parent without a width or a height, and rests while it is out of sight", async ({ page }) => {
  await page.clock.install();
  await open(page, "#box { position: fixed; right: 0; bottom: 0; max-height: 200px } #box.away { bottom: -900px }");
  const reads = await page.evaluateHandle(async () => {
    const [urls, server] = [[] as string[], inspectorServer(saver)];
    await seed(saver);
    inspect("/inspect", box, { fetch: (url) => urls.push(url) && server.fetch(new Request(url)) });
    return urls;
  });
  await expect(page.getByText("Late kettle")).toBeVisible();
  expect(await page.locator(".root").boundingBox()).toMatchObject({ width: 960, height: 200 });
  const readsIn = async (ms: number) => {
    const before = await reads.evaluate((urls) => urls.length);
    await page.clock.runFor(ms);
    return (await reads.evaluate((urls) => urls.length)) - before;
  };
  await expect.poll(() => readsIn(60_000)).toBeGreaterThan(0);
  await page.evaluate(() => box.classList.add("away"));
  // This waits for the frame in which the inspector's own observer hears of it.
  await expect(page.locator("langgraph-inspector")).not.toBeInViewport();
  await expect.poll(() => readsIn(60_000)).toBe(0);
  expect(await readsIn(600_000)).toBe(0);
});

test("it follows another tab's changes, and keeps what is open", async ({ page, context }) => {
  const { list, row, button, checkpoints } = partsOf(page);
  const other = await context.newPage();
  await Promise.all([open(page), open(other)]);
  const say = (messages) =>
    other.evaluate(
      (text) =>
        agentOn(saver)
          .invoke({ messages: text }, { configurable: { thread_id: "live" } })
          .then(() => {}),
      messages,
    );
  await page.evaluate(() => void inspect(saver, box));
  await expect(page.getByText("The store has no threads.")).toBeVisible();
  await say("First");
  await row("Threads", "live").click();
  await checkpoints.first().focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await list("What changed").getByRole("button").click();

  await say("Second");
  await expect(checkpoints).toHaveCount(6);
  await expect(list("What changed")).toContainText('content "First"');
  await expect(list("What changed").getByRole("button")).toBeFocused();
  await other.evaluate(() => saver.pruneThread("live", { keepLast: 1 }));
  await expect(page.getByText("It no longer exists.")).toBeVisible();
  await button("Close").click();
  await other.evaluate(() => saver.deleteThread("live"));
  await expect(page.getByText("Nothing is stored in this thread.")).toBeVisible();
});

test("it pages through 10,000 checkpoints in a small page", async ({ page }) => {
  const { list, button, checkpoints } = partsOf(page);
  await open(page);
  await page.evaluate(async () => {
    const source = new InMemorySaver();
    await seedLong(source, "long", 10_000, 200);
    await saver.importThread(source.exportThread("long"));
    inspect(saver, box, { threadId: "long" });
  });
  await expect(page.getByText("10,000 checkpoints")).toBeVisible();
  for (const [move, first] of [
    ["Older", 9949],
    ["Oldest", 49],
    ["Newer", 99],
    ["Newest", 9999],
  ] as const) {
    await expect(button(move)).toBeEnabled();
    await button(move).click();
    await expect(checkpoints.first()).toContainText(`ai: Message ${first} `);
    await expect(checkpoints).toHaveCount(50);
  }
  await checkpoints.first().click();
  await expect(list("State")).toContainText("150 to 199, of 200");
  await list("State").getByRole("button", { name: "First", exact: true }).click();
  await expect(list("State")).toContainText("Message 9800");
  expect(await page.locator("*").count()).toBeLessThan(1500);
  await button("Storage").click();
  await expect(list("Channels")).toContainText("messages");
});
