// LangChain's two React hooks, unchanged, against a server in the page, in a Web Worker, in a Durable Object and on D1.
import { randomUUID } from "node:crypto";
import { expect } from "@playwright/test";
import { click, send, shows, test, turn } from "./chat.js";

const COUNT = "one two three four five";

for (const hook of ["react", "classic"]) {
  for (const route of ["page", "worker", "object", "d1", "agent", "agent by connect", "agent by websocket"]) {
    const [place, by = "stock"] = route.split(" by ");
    const isRemote = place !== "page" && place !== "worker";
    if (by === "websocket" && hook === "classic") continue;

    test.describe(`${hook} hook, ${route}`, () => {
      test.describe.configure({ mode: "parallel" });
      test.beforeEach(async ({ page, witness, workerd }) => {
        const api = isRemote ? `${workerd.url}/${place}/${randomUUID()}` : place;
        await page.goto(`${witness.url}/?${new URLSearchParams({ hook, api, by })}`);
      });

      test("streams a reply, and finishes it after a reload", async ({ page, witness }) => {
        const [three, five] = [witness.hold("three"), witness.hold("five")];
        await send(page, COUNT);
        await shows(page, "busy", ...turn(COUNT, "one two"));
        await three.reached;
        await page.reload();
        if (isRemote) await shows(page, "busy", ...turn(COUNT, "one two"));
        three.open();
        await shows(page, "busy", ...turn(COUNT, "one two three four"));
        five.open();
        await shows(page, "ready", ...turn(COUNT));
      });

      // A Web Worker has the page's store, so it is enough to show that requests and streams get across.
      if (place === "worker") return;

      test("shows a reply word by word in a second tab", async ({ page, context, witness }) => {
        const gates = ["three", "four", "five"].map((word) => witness.hold(word));
        await send(page, COUNT);
        await shows(page, "busy", ...turn(COUNT, "one two"));
        const second = await context.newPage();
        await second.goto(page.url());
        for (const [i, gate] of gates.entries()) {
          await shows(second, "busy", ...turn(COUNT, COUNT.split(" ", i + 2).join(" ")));
          gate.open();
        }
        await shows(second, "ready", ...turn(COUNT));
        await shows(page, "ready", ...turn(COUNT));
      });

      test("stops a reply, keeps its words, and sends again", async ({ page, context, witness }) => {
        const three = witness.hold("three");
        await send(page, COUNT);
        await shows(page, "busy", ...turn(COUNT, "one two"));
        await three.reached;
        if (place === "d1") {
          // A stop comes in a request of its own, and keeps only the words that are stored. Another tab shows those.
          const second = await context.newPage();
          await second.goto(page.url());
          await shows(second, "busy", ...turn(COUNT, "one two"));
          await second.close();
        }
        await click(page, "Stop");
        await shows(page, "ready", ...turn(COUNT, "one two"));
        await send(page, "again");
        await shows(page, "ready", ...turn(COUNT, "one two"), ...turn("again"));
        three.open();
        await page.reload();
        await shows(page, "ready", ...turn(COUNT, "one two"), ...turn("again"));
      });

      test("answers an approval after a reload", async ({ page }) => {
        const approval = page.getByRole("button", { name: "Pay 20?" });
        await send(page, "pay");
        await expect(approval).toBeVisible();
        await shows(page, "ready", "human: pay", "ai:");
        await page.reload();
        await approval.click();
        for (const reloads of [false, true]) {
          if (reloads) await page.reload();
          await shows(page, "ready", "human: pay", "ai:", "tool: approved", "ai: Result: approved");
          await expect(approval).toBeHidden();
        }
      });

      test("edits a message, and lists threads", async ({ page }) => {
        await send(page, "first");
        await shows(page, "ready", ...turn("first"));
        for (const [text, button] of [["second"], ["better", "Edit"], ["best", "Edit"]]) {
          await send(page, text, button);
          await shows(page, "ready", ...turn("first"), ...turn(text));
        }
        await click(page, "New");
        await shows(page, "ready");
        await send(page, "other");
        await shows(page, "ready", ...turn("other"));
        await click(page, "List");
        await expect(page.locator("nav button")).toHaveText(["other", "first"]);
        await click(page, "first");
        await shows(page, "ready", ...turn("first"), ...turn("best"));
      });

      if (!isRemote) return;

      test("ends with the right transcript when workerd is killed", async ({ page, witness, workerd, errors }) => {
        const three = witness.hold("three");
        await send(page, COUNT);
        await shows(page, "busy", ...turn(COUNT, "one two"));
        await three.reached;
        await workerd.kill();
        await workerd.start();
        await shows(page, "ready", ...turn(COUNT));
        await page.reload();
        await shows(page, "ready", ...turn(COUNT));
        // Chromium itself logs each connection that broke or was refused.
        errors.splice(0, Infinity, ...errors.filter((text) => !/net::ERR_/.test(text)));
      });
    });
  }
}
