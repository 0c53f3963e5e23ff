// The AI SDK's `useChat` against an `AgentObject` in a real workerd, where `connect` hears of other tabs by a socket.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { expect, type Page } from "@playwright/test";
import { bundle } from "../support/bundle.js";
import { click, test } from "./chat.js";

const PAGE = join(import.meta.dirname, "../../support/ai-sdk-page.tsx");

test("useChat follows a reply in two tabs and after a reload, stops it, and regenerates it", async ({
  context,
  witness,
  workerd,
}) => {
  const api = `${workerd.url}/agent/${randomUUID()}`;
  await new Client({ apiUrl: api, apiKey: null }).threads.create({ threadId: "first" });
  const body = await bundle(PAGE, "browser");
  await context.route("**/page.js", (route) => route.fulfill({ body, contentType: "text/javascript; charset=utf-8" }));
  const tabs: Page[] = [await context.newPage(), await context.newPage()];
  for (const tab of tabs) await tab.goto(`${witness.url}/?${new URLSearchParams({ api })}`);
  const [first, second] = tabs;
  async function bothShow(status: string, said: string) {
    const lines = JSON.stringify([status, "user: one two three", `assistant: You said: ${said}`]);
    for (const tab of tabs) await expect(tab.locator("p")).toHaveText(lines);
  }

  const three = witness.hold("three");
  await first.getByRole("textbox").fill("one two three");
  await first.keyboard.press("Enter");
  await bothShow("streaming", "one two");
  await three.reached;
  await first.reload();
  await bothShow("streaming", "one two");
  await click(second, "Stop");
  await bothShow("ready", "one two");
  three.open();
  await click(first, "Regenerate");
  await bothShow("ready", "one two three");
});
