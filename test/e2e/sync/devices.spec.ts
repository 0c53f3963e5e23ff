// Two browser profiles, each with a database and a key of its own, against a hub in a Durable Object and on D1.
import { Client } from "@langchain/langgraph-sdk";
import { expect, type Page } from "@playwright/test";
import { newUser, shows, test } from "./profiles.js";

function call(page: Page, name: string, argument?: string) {
  return page.evaluate(([name, argument]) => globalThis["commands"][name](argument), [name, argument] as const);
}

/** Headless pages are always visible, so this sends the event that a browser would. */
const comeIntoView = (page: Page) =>
  page.evaluate(() => document.dispatchEvent(new Event("visibilitychange", { bubbles: true })));

for (const store of ["object", "d1"]) {
  test(`${store}: a chat begun offline is approved on a phone and finished at the edge`, async ({
    workerd,
    profiles,
  }) => {
    const { user, url, open } = newUser(workerd, store, profiles);
    const [laptop, phone] = [await open("laptop"), await open("phone", { pollMs: "300" })];
    await profiles.laptop.setOffline(true);
    await call(laptop, "send", "book");
    await call(laptop, "rename", "Lisbon");
    await shows(laptop, { question: "Approve?", sync: "offline 1" });
    await shows(phone, { threads: "" });

    await profiles.laptop.setOffline(false);
    await shows(phone, { threads: "Lisbon", question: "Approve?", chat: "book | re book (laptop)" });
    await call(phone, "answer", "yes");
    await shows(phone, { question: "Pay with?", sync: "synced 0" });

    const defaultHeaders = { Authorization: `Bearer ${user}` };
    const { runs } = new Client({ apiUrl: `${url}/api`, apiKey: null, defaultHeaders });
    await runs.wait("chat", "agent", { command: { resume: "card" } });
    await comeIntoView(laptop);
    const chat = "book | re book (laptop) | approved: yes (phone) | paid: card (edge)";
    for (const page of [laptop, phone]) {
      await shows(page, { chat, question: "", threads: "Lisbon", conflicts: "", sync: "synced 0" });
      expect(await call(page, "verify")).toBe(true);
    }

    await call(laptop, "delete");
    await shows(phone, { threads: "", chat: "" });
  });

  test(`${store}: both versions survive a conflict, and a cleared browser gets them back`, async ({
    workerd,
    profiles,
  }) => {
    const { open } = newUser(workerd, store, profiles);
    const [laptop, phone] = [await open("laptop"), await open("phone", { pollMs: "300" })];
    const otherTab = await open("laptop", { passive: "" });
    await call(laptop, "send", "hi");
    await shows(phone, { chat: "hi | re hi (laptop)" });
    await shows(laptop, { sync: "synced 0" });

    await profiles.laptop.setOffline(true);
    await call(laptop, "send", "tea");
    await call(phone, "send", "coffee");
    await shows(phone, { sync: "synced 0" });
    await shows(otherTab, { sync: "offline 1" });
    await profiles.laptop.setOffline(false);
    const both = {
      chat: "hi | re hi (laptop) | coffee | re coffee (phone)",
      threads: /^chat; copy of chat: hi \| re hi \(laptop\) \| tea \| re tea \(laptop\)$/,
      sync: "synced 0",
    };
    for (const page of [laptop, otherTab]) await shows(page, { ...both, conflicts: "chat" });
    await shows(phone, both);

    const session = await profiles.laptop.newCDPSession(laptop);
    await session.send("Storage.clearDataForOrigin", { origin: new URL(workerd.url).origin, storageTypes: "all" });
    const pulled = laptop.waitForResponse("**/sync");
    await comeIntoView(laptop);
    await pulled;
    await shows(laptop, both);
    await laptop.reload();
    await shows(laptop, both);
    await call(laptop, "send", "back");
    await shows(phone, { ...both, chat: `${both.chat} | back | re back (laptop)` });
  });
}

test("two tabs take turns, and one goes on when the other is closed in a pass", async ({ workerd, profiles }) => {
  const { open } = newUser(workerd, "object", profiles);
  const tabs = [await open("laptop"), await open("laptop")];
  const phone = await open("phone", { pollMs: "300" });
  const held = [];
  await profiles.laptop.route("**/sync", (route) => void held.push(route));
  await call(tabs[0], "send", "hi");
  await expect.poll(() => held.length).toBe(1);
  for (const tab of tabs) await comeIntoView(tab);
  for (const tab of tabs) await shows(tab, { chat: "hi | re hi (laptop)" });
  const waiters = () => tabs[0].evaluate(async () => (await navigator.locks.query()).pending.length);
  await expect.poll(waiters).toBe(1);
  expect(held).toHaveLength(1);

  const worker = held[0].request().frame().page();
  await profiles.laptop.route("**/sync", (route) => route.continue());
  await worker.close();
  await shows(phone, { chat: "hi | re hi (laptop)" });
  await shows(tabs.find((tab) => tab !== worker)!, { sync: "synced 0" });
});

test("a device says why it cannot sync, and goes on when the cause has gone", async ({ workerd, profiles }) => {
  const { user, open } = newUser(workerd, "object", profiles);
  const laptop = await open("laptop");
  await call(laptop, "signIn", "expired");
  await call(laptop, "send", "hi");
  await shows(laptop, { sync: "failed 1", error: /401.*Sign in first/ });

  await workerd.kill();
  await call(laptop, "signIn", user);
  await comeIntoView(laptop);
  await shows(laptop, { sync: "offline 1" });
  await workerd.start();
  await shows(laptop, { sync: "synced 0", error: "" });
  await shows(await open("phone"), { chat: "hi | re hi (laptop)" });
});
