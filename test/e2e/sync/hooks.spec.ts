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

test("the page's classic hook is the manual's recipe", async () => {
  const name = "use-live-classic-stream.ts";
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

  test(`${hook} hook: each page recalls what the other was told to remember`, async ({ workerd, profiles }) => {
    const { open } = newUser(workerd, "object", profiles);
    const [laptop, phone] = [await open("laptop", query), await open("phone", query)];
    const pages = [laptop, phone];
    await press(laptop, "Send", "remember tea");
    let chat = "remember tea | re remember tea (laptop)";
    await allShow(pages, chat);
    await press(phone, "Send", "recall");
    await allShow(pages, (chat += " | recall | recalled: tea (phone)"));
    await press(phone, "Send", "remember toast");
    await allShow(pages, (chat += " | remember toast | re remember toast (phone)"));
    await press(laptop, "Send", "recall");
    await allShow(pages, `${chat} | recall | recalled: tea, toast (laptop)`);
  });

  test(`${hook} hook: an approval that both pages give at once is acted on once`, async ({ workerd, profiles }) => {
    const { open } = newUser(workerd, "object", profiles);
    const pages = { laptop: await open("laptop", query), phone: await open("phone", query) };
    const both = Object.values(pages);
    await press(pages.laptop, "Send", "book");
    const chat = "book | re book (laptop)";
    await allShow(both, chat, "Approve?");

    // The hub hears from neither until both have pressed.
    let release!: () => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    for (const page of both) await page.route("**/sync", (route) => released.then(() => route.continue()));
    await Promise.all(Object.entries(pages).map(([device, page]) => press(page, "Approve?", device)));
    release();

    for (const page of both) await shows(page, { question: "Pay with?", sync: "synced 0" });
    const approvals = (await Promise.all(both.map((page) => page.evaluate<string[]>("approvals")))).flat();
    expect(approvals).toHaveLength(1);
    const [winner] = approvals;
    const approved = `${chat} | approved: ${winner} (${winner})`;
    for (const page of both) await shows(page, { chat: approved });

    const loser = winner === "laptop" ? "phone" : "laptop";
    await shows(pages[loser], { status: /^error: .*answered or continued elsewhere/ });
    await press(pages[loser], "Pay with?", "card");
    await allShow(both, `${approved} | paid: card (${loser})`);
  });
}
