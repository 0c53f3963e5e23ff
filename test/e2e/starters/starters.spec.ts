import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, type Page } from "@playwright/test";
import { freePort } from "../../../scripts/ports.js";
import { expectSound, SCREENS, watchErrors } from "../demo/support/checks.js";
import { repeatingDropped, type Server, startServer } from "../demo/support/server.js";
import { sourceOf, test } from "./install.js";

const STARTERS = {
  browser: (port: number) => ["exec", "--", "vite", "preview", "--host=127.0.0.1", `--port=${port}`],
  "durable-object": (port: number) => ["start", "--", "--ip=127.0.0.1", `--port=${port}`, "--inspector-port=0"],
};
const LONG = "one two three four five six seven eight nine ten ".repeat(6).trim();

const answer = (text: string) => `You said: ${text}. Ask me for an email.`;
const replies = (page: Page) => page.locator("p.ai");
const threads = (page: Page) => page.getByRole("navigation").getByRole("link");
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const approval = (page: Page) => page.getByRole("region", { name: "Approval" });
const isReady = (page: Page) => expect(page.getByRole("log")).toHaveAttribute("aria-busy", "false");

async function send(page: Page, text: string) {
  await page.getByLabel("Message").fill(text);
  await button(page, "Send").click();
}

async function newChat(page: Page) {
  await threads(page).first().click();
  await expect(page.locator('p, [aria-current="true"]')).toHaveCount(0);
}

async function expectSoundOnAllScreens(page: Page, view: string) {
  for (const viewport of [SCREENS.phone, SCREENS.desktop]) {
    await page.setViewportSize(viewport);
    await expectSound(page, view);
    await expect(page.getByLabel("Message")).toBeInViewport({ ratio: 1 });
  }
}

for (const [name, serve] of Object.entries(STARTERS)) {
  test(`${name}: it has under 200 lines of TypeScript`, async () => {
    const source = join(sourceOf(name), "src");
    const files = (await readdir(source)).filter((file) => /\.tsx?$/.test(file));
    const code = (await Promise.all(files.map((file) => readFile(join(source, file), "utf8")))).join("");
    expect(code).toContain('import { useStream } from "@langchain/react"');
    expect(code.split("\n").length).toBeLessThan(200);
  });

  test.describe(name, () => {
    let start: () => Promise<Server>;
    let server: Server;
    let errors: () => string[];
    let expected: RegExp[];

    test.beforeAll(async ({ install }) => {
      test.setTimeout(600_000);
      const [app, port] = [await install(name), await freePort()];
      start = () => startServer(app, serve(port));
      server = await start();
    });
    test.afterAll(() => server?.kill());
    test.beforeEach(async ({ context, page }) => {
      await context.addInitScript(`window.fetch = (${String(repeatingDropped)})(fetch)`);
      // The browser logs each request that was dropped.
      expected = [/status of 503 .*\/api\//];
      errors = watchErrors(context, expected);
      await page.goto(server.url);
      // The page has its session only now, and a second tab must share it.
      await expect(page.getByLabel("Message")).toBeVisible();
    });
    test.afterEach(() => expect(errors()).toEqual([]));

    test("streams, asks for approval, lists threads and survives a reload", async ({ page, browser }) => {
      await send(page, LONG);
      await expect(replies(page)).toContainText("You said: one");
      await expect(replies(page)).not.toContainText("Ask me");
      await page.reload();
      await expect(replies(page)).toHaveText([answer(LONG)]);
      await isReady(page);

      await newChat(page);
      await send(page, "Email the team");
      await expect(approval(page)).toContainText("send_email");
      await page.reload();
      await expect(threads(page)).toHaveText(["New chat", "Email the team", LONG.slice(0, 60)]);
      await expect(button(page, "Approve")).toBeVisible();
      await expectSoundOnAllScreens(page, `${name} approval`);
      // The second half of a double click answers nothing.
      await button(page, "Reject").hover();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
      await button(page, "Approve").click();
      await expect(replies(page)).toHaveText(["I need your approval.", "Sent: Email the team"]);
      await threads(page).last().click();
      await expect(replies(page)).toHaveText([answer(LONG)]);

      const stranger = await browser.newPage();
      await stranger.goto(page.url());
      await send(stranger, "Hello");
      await expect(replies(stranger)).toHaveText([answer("Hello")]);
      await expect(threads(stranger)).toHaveText(["New chat", "Hello"]);
      await stranger.close();
    });

    test("stops a reply for good, before and after a reload, and from another tab", async ({ page, context }) => {
      for (const [i, where] of ["here", "after a reload", "in another tab"].entries()) {
        // Long enough to be under way whatever the machine's speed.
        await send(page, Array(5).fill(LONG).join(" "));
        await expect(replies(page).nth(i)).toContainText("You said: one");
        const stopper = where === "in another tab" ? await context.newPage() : page;
        if (stopper !== page) await stopper.goto(page.url());
        if (where === "after a reload") await page.reload();
        await expect(replies(stopper).nth(i)).toContainText("You said: one");
        await button(stopper, "Stop").click();
        for (const tab of [page, stopper]) await isReady(tab);
      }
      // A run that went on would be finished before the next one starts.
      await send(page, "Hello");
      await expect(replies(page).last()).toHaveText(answer("Hello"));
      await isReady(page);
      const shown = await replies(page).allTextContents();
      expect(shown.map((reply) => reply.includes("Ask me"))).toEqual([false, false, false, true]);
      await page.reload();
      await expect(replies(page)).toHaveText(shown);
    });

    test("shows the same in two tabs, whichever sends or answers", async ({ page, context }) => {
      const other = await context.newPage();
      await other.goto(server.url);
      await expect(threads(other)).toHaveText(["New chat"]);
      await send(page, "Hello");
      await expect(replies(page)).toHaveText([answer("Hello")]);
      await isReady(page);
      await other.getByRole("link", { name: "Hello" }).click();
      const said = [answer("Hello")];
      await expect(replies(other)).toHaveText(said);

      for (const [sender, approver] of [
        [page, other],
        [page, page],
        [other, page],
      ]) {
        const text = `Email ${said.length}`;
        await send(sender, text);
        for (const tab of [page, other]) await expect(approval(tab)).toContainText(text);
        await button(approver, "Approve").click();
        said.push("I need your approval.", `Sent: ${text}`);
        for (const tab of [page, other]) {
          await expect(replies(tab)).toHaveText(said);
          await isReady(tab);
          await expect(approval(tab).or(tab.getByRole("alert"))).toHaveCount(0);
        }
      }
    });

    test("keeps a long chat at its end, and sends no blank message", async ({ page }) => {
      await page.getByLabel("Message").fill("   ");
      await expect(button(page, "Send")).toBeDisabled();
      const text = `${"-".repeat(6000)} end`;
      await send(page, text);
      await expect(replies(page)).toHaveText([answer(text)]);
      await isReady(page);
      await send(page, "Hello");
      await expect(replies(page).last()).toHaveText(answer("Hello"));
      await expect(replies(page).last()).toBeInViewport({ ratio: 0.9 });
      await expect(page.locator("p.human").first()).not.toBeInViewport();
      await expectSoundOnAllScreens(page, `${name} long chat`);
      await page.locator("p.human").first().scrollIntoViewIfNeeded();
      await expect(page.getByLabel("Message")).toBeInViewport();
    });

    test("pages through its threads, which a phone shows only when asked", async ({ page }) => {
      const titles = Array.from({ length: 23 }, (_, i) => `Chat ${23 - i}`);
      for (const title of titles.toReversed()) {
        if (title !== titles.at(-1)) await newChat(page);
        await send(page, title);
        await expect(threads(page).nth(1)).toHaveText(title);
      }
      await expect(threads(page)).toHaveText(["New chat", ...titles.slice(0, 20)]);
      await isReady(page);
      await expectSoundOnAllScreens(page, `${name} list`);

      await page.setViewportSize(SCREENS.phone);
      await expect(threads(page)).toHaveCount(0);
      await button(page, "Chats").click();
      await expectSound(page, `${name} drawer`);
      await button(page, "Older").click();
      await expect(threads(page)).toHaveText(["New chat", ...titles.slice(20)]);
      await expect(button(page, "Older")).toBeHidden();
      await threads(page).last().click();
      await expect(replies(page)).toHaveText([answer("Chat 1")]);
      await expect(threads(page)).toHaveCount(0);
      await button(page, "Chats").click();
      await button(page, "Newer").click();
      await expect(threads(page)).toHaveText(["New chat", ...titles.slice(0, 20)]);
    });

    if (name !== "durable-object") return;

    test("holds back a message while its thread loads", async ({ page }) => {
      await send(page, "Hello");
      await expect(replies(page)).toHaveText([answer("Hello")]);
      await isReady(page);
      const held = [];
      await page.route("**/state?*", (route) => void held.push(route), { times: 1 });
      await page.reload();
      await expect.poll(() => held.length).toBe(1);
      await page.getByLabel("Message").fill("Early");
      await page.keyboard.press("Enter");
      await expect(page.getByLabel("Message")).toHaveValue("Early");
      await held[0].continue();
      await button(page, "Send").click();
      await expect(replies(page)).toHaveText([answer("Hello"), answer("Early")]);
      await expect(threads(page)).toHaveText(["New chat", "Hello"]);
    });

    test("puts a refused message back in front of what was typed since", async ({ page }) => {
      expected.push(/status of 402/);
      await page.route("**/commands", async (route) => {
        await page.getByLabel("Message").fill("Second");
        await route.fulfill({ status: 402, json: { message: "No credit is left." } });
      });
      await send(page, "First");
      await expect(page.getByLabel("Message")).toHaveValue("First Second");
    });

    test("comes back by itself after a long outage", async ({ page, context }) => {
      expected.push(/net::ERR_/);
      await send(page, "Hello");
      await expect(replies(page)).toHaveText([answer("Hello")]);
      await isReady(page);
      const other = await context.newPage();
      await other.clock.install();
      await other.goto(server.url);
      await expect(threads(other)).toHaveCount(2);

      await server.kill();
      await send(page, "Lost");
      await expect(page.getByRole("alert")).toBeVisible();
      await expectSoundOnAllScreens(page, `${name} outage`);
      // The SDK repeats a read for up to half a minute before it gives up.
      await threads(other).last().click();
      await expect.poll(() => other.clock.fastForward(20_000).then(() => other.getByRole("alert").count())).toBe(1);
      server = await start();

      for (const tab of [page, other]) {
        await expect(tab.getByRole("alert")).toBeHidden();
        await expect(replies(tab)).toHaveText([answer("Hello")]);
      }
      await button(page, "Send").click();
      for (const tab of [page, other]) await expect(replies(tab)).toHaveText([answer("Hello"), answer("Lost")]);
      await newChat(page);
      await send(page, "Back");
      await expect(threads(other)).toHaveText(["New chat", "Back", "Hello"]);
    });

    test("gives no cookie to a link or a form on another site", async () => {
      // A new cookie would cut the user off from their threads.
      for (const init of [{}, { method: "POST", headers: { Origin: "https://example.com" } }]) {
        const session = () => fetch(`${server.url}/api/session`, init);
        await expect.poll(async () => (await session()).status).toBe(401);
      }
    });
  });
}
