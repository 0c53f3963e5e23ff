import { fileURLToPath } from "node:url";
import { type BrowserContext, expect, type Page, test } from "@playwright/test";
import { KillableBrowser } from "../support/browser.js";
import { bundle } from "../support/bundle.js";
import { startWitness, type Witness } from "../support/witness.js";
import { NODES, turns, visitsAfterCrashIn } from "./turns.js";

let script: string;
let witness: Witness;

test.beforeAll(async () => {
  script = await bundle(fileURLToPath(new URL("fixture/page.ts", import.meta.url)), "browser");
});
test.beforeEach(async () => {
  witness = await startWitness(script);
});
test.afterEach(() => witness.close());

async function openTab(context: BrowserContext, thread = "chat", options = {}): Promise<Page> {
  const page = await context.newPage();
  await page.goto(`${witness.url}/?${new URLSearchParams({ thread, options: JSON.stringify(options) }).toString()}`);
  return page;
}

function call(page: Page, name: string, argument?: string) {
  return page.evaluate(([name, argument]) => globalThis["commands"][name](argument), [name, argument] as const);
}

/** Sends a message, and resolves when its run has come to a node, where it is held. */
async function sendUntil(page: Page, node: string) {
  const held = witness.hold(node);
  await page.evaluate(() => void globalThis["commands"].send("hi"));
  await held.reached;
  return held;
}

/** The state as React shows it, through useSyncExternalStore. */
function shows(page: Page, state: string): Promise<void> {
  return expect(page.locator("output")).toHaveText(state, { timeout: 30_000 });
}

test("an undisturbed turn visits each node once", async ({ context }) => {
  const page = await openTab(context);
  expect(await call(page, "send", "hi")).toBe("done");
  expect([await call(page, "transcript"), witness.visits]).toEqual([turns("hi"), NODES]);
});

for (const node of NODES) {
  test(`a reload during ${node} ends as an undisturbed turn`, async ({ context }) => {
    const page = await openTab(context);
    await sendUntil(page, node);
    await page.reload();
    await shows(page, "idle");
    expect([await call(page, "transcript"), witness.visits]).toEqual([turns("hi"), visitsAfterCrashIn(node)]);
  });
}

for (const closedMs of [0, 3500]) {
  test(`a sleep of 3 seconds outlasts a tab that is closed for ${closedMs} ms`, async ({ context }) => {
    const first = await openTab(context, "nap");
    expect(await call(first, "send", "hi")).toBe("done");
    await shows(first, "waiting");
    await first.close();
    await new Promise((resolve) => setTimeout(resolve, closedMs));
    expect(witness.visits).toEqual(["plan"]);
    const page = await openTab(context, "nap");
    await shows(page, "idle");
    expect([await call(page, "transcript"), witness.visits]).toEqual([turns("hi"), NODES]);
  });
}

test("a browser that is killed in each node ends as an undisturbed turn", async () => {
  const browser = new KillableBrowser();
  try {
    let page = await openTab(await browser.start());
    await sendUntil(page, NODES[0]);
    for (const next of [...NODES.slice(1), undefined]) {
      await browser.kill();
      const held = next && witness.hold(next);
      page = await openTab(await browser.start());
      if (held) await held.reached;
    }
    await shows(page, "idle");
    expect([await call(page, "transcript"), witness.visits]).toEqual([turns("hi"), NODES.flatMap((n) => [n, n])]);
  } finally {
    await browser.dispose();
  }
});

test("a question is open after a reload, and its answer outlasts another", async ({ context }) => {
  const page = await openTab(context, "ask");
  await call(page, "send", "hi");
  const status = await call(page, "status");
  expect(status).toMatchObject({ state: "interrupted", interrupts: [{ value: { name: "pay" } }] });
  await page.reload();
  await page.evaluate(() => globalThis["recovered"]);
  expect([await call(page, "status"), witness.visits]).toEqual([status, ["plan"]]);

  const held = witness.hold("pay");
  await page.evaluate((id) => void globalThis["commands"].approve(id), status.interrupts[0].id);
  await held.reached;
  await page.reload();
  await shows(page, "idle");
  expect([await call(page, "transcript"), witness.visits]).toEqual([turns("hi"), visitsAfterCrashIn("pay")]);
});

test("two tabs that send at once keep both turns", async ({ context }) => {
  const [one, two] = [await openTab(context), await openTab(context)];
  const held = witness.hold("pay");
  const sent = Promise.all([call(one, "send", "one"), call(two, "send", "two")]);
  await held.reached;
  // One lock is the thread's, and the other shows that the second call waits for its turn.
  await expect.poll(() => one.evaluate(async () => (await navigator.locks.query()).held?.length)).toBe(2);
  held.open();
  expect(await sent).toEqual(["done", "done"]);
  expect([turns("one", "two"), turns("two", "one")]).toContainEqual(await call(one, "transcript"));
});

test("two tabs that approve run the tool once", async ({ context }) => {
  const tabs = [await openTab(context, "ask"), await openTab(context, "ask")];
  await call(tabs[0], "send", "hi");
  const [{ id }] = (await call(tabs[1], "status")).interrupts;
  const outcomes = await Promise.all(tabs.map((tab) => call(tab, "approve", id)));
  expect(new Set(outcomes)).toEqual(new Set(["done", "unknown_interrupt"]));
  expect([await call(tabs[0], "transcript"), witness.visits]).toEqual([turns("hi"), NODES]);
});

test("a tab follows another's run without polling, stops it and resumes it", async ({ context }) => {
  const [runner, watcher] = [await openTab(context), await openTab(context, "chat", { pollMs: 2 ** 30 })];
  await shows(watcher, "empty");
  const [plan, pay] = [witness.hold("plan"), witness.hold("pay")];
  const sent = call(runner, "send", "hi");
  await plan.reached;
  await shows(watcher, "running");
  const checkpointId = await watcher.locator("output").getAttribute("title");
  plan.open();
  await pay.reached;
  await expect(watcher.locator("output")).not.toHaveAttribute("title", checkpointId ?? "");
  await call(watcher, "stop");
  expect(await sent).toBe("aborted");
  await shows(runner, "stopped");
  expect(await call(watcher, "resume")).toBe("done");
  await shows(runner, "idle");
  expect(await call(runner, "transcript")).toEqual(turns("hi"));
});

test("a new tab leaves a live run alone, and a closed tab frees the thread at once", async ({ context }) => {
  const runner = await openTab(context, "chat", { leaseMs: 2 ** 30 });
  await sendUntil(runner, "pay");
  const other = await openTab(context, "chat", { pollMs: 50 });
  await other.evaluate(() => globalThis["recovered"]);
  await shows(other, "running");
  expect(witness.visits).toEqual(["plan", "pay"]);
  await runner.close();
  await shows(other, "crashed");
  await call(other, "recover");
  expect(await call(other, "transcript")).toEqual(turns("hi"));
});

test("without Web Locks, a closed tab's run is crashed once its lease is out", async ({ context }) => {
  await context.addInitScript(() => Reflect.deleteProperty(Navigator.prototype, "locks"));
  const [runner, other] = [await openTab(context, "chat", { leaseMs: 3000 }), await openTab(context)];
  expect(await runner.evaluate(() => "locks" in navigator)).toBe(false);
  await sendUntil(runner, "pay");
  await shows(other, "running");
  await runner.close();
  await shows(other, "crashed");
  await call(other, "recover");
  expect([await call(other, "transcript"), witness.visits]).toEqual([turns("hi"), visitsAfterCrashIn("pay")]);
});
