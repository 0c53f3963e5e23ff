// Two browser profiles on `useStream`, each with a server in its page. No test reloads a page.
import { readFile } from "node:fs/promises";
import { expect, type Page } from "@playwright/test";
import { fileIn } from "../../docs/examples.js";
import { fixture, newUser, shows, test } from "./profiles.js";

async function press(page: Page, name: string, text: string) {
  await page.getByRole("textbox").fill(text);
  await page.getByRole("button", { name }).click();
}

async function allShow(pages: Page[], chat: string, question = "") {
  for (const page of pages) await shows(page, { chat, question, status: "ready", sync: "synced 0" });
}

test("the page's hooks are the manual's recipes", async () => {
  for (const name of ["use-live-stream.ts", "use-live-classic-stream.ts"])
    expect(await readFile(fixture(name), "utf8")).toBe(await fileIn("docs/sync.md", name));
});

for (const hook of ["current", "classic"]) {
  const query = { hook, pollMs: "300" };

  for (const store of ["object", "d1"]) {
    test(`${hook} hook, ${store}: each page shows the others' turns and answers`, async ({ workerd, profiles }) => {
      const { open } = newUser(workerd, store, profiles);
      const [laptop, phone] = [await open("laptop", query), await open("phone", query)];
      await press(laptop, "Send", "hi");
      let chat = "hi | re hi (laptop)";
      await allShow([laptop, phone], chat);
      // This one opens an idle thread, on the hub's own server.
      const pages = [laptop, phone, await open("phone", { ...query, edge: "" })];
      await allShow(pages, chat);

      await press(phone, "Send", "book");
      await allShow(pages, (chat += " | book | re book (phone)"), "Approve?");
      await press(laptop, "Approve?", "yes");
      await allShow(pages, (chat += " | approved: yes (laptop)"), "Pay with?");
      await press(phone, "Pay with?", "card");
      await allShow(pages, (chat += " | paid: card (phone)"));
      await press(pages[2], "Send", "bye");
      await allShow(pages, `${chat} | bye | re bye (edge)`);
    });
  }

  test(`${hook} hook: a page shows the version that wins a conflict`, async ({ workerd, profiles }) => {
    const { open } = newUser(workerd, "object", profiles);
    const [laptop, phone] = [await open("laptop", query), await open("phone", query)];
    await profiles.laptop.setOffline(true);
    await press(laptop, "Send", "book");
    await shows(laptop, { question: "Approve?" });
    await press(phone, "Send", "coffee");
    await allShow([phone], "coffee | re coffee (phone)");
    await profiles.laptop.setOffline(false);
    await allShow([laptop, phone], "coffee | re coffee (phone)");
  });
}

test("an agent recalls what it was told to remember", async ({ workerd, profiles }) => {
  const { open } = newUser(workerd, "object", profiles);
  const query = { hook: "current", pollMs: "300" };
  const [laptop, phone] = [await open("laptop", query), await open("phone", query)];
  await press(laptop, "Send", "remember tea");
  const chat = "remember tea | re remember tea (laptop)";
  await allShow([laptop, phone], chat);
  await press(laptop, "Send", "recall");
  await allShow([laptop, phone], `${chat} | recall | recalled: tea (laptop)`);
});
