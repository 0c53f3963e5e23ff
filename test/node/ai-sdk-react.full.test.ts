import { join } from "node:path";
import { serve } from "@hono/node-server";
import { build } from "esbuild";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { chromium } from "playwright";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { entries, ROOT } from "../../scripts/entries.js";
import { toldAgent } from "../support/chat-agent.js";

const HI = ["user: Hi", "assistant: You said Hi"];
const PAID = ["user: pay:1", "assistant: pay output-available | Results success"];

let browser;
beforeAll(async () => void (browser = await chromium.launch(chromiumLaunchOptions())));
afterAll(() => browser.close());

async function bundle(packages): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, "test/support/ai-sdk-page.tsx")],
    absWorkingDir: ROOT,
    bundle: true,
    write: false,
    format: "esm",
    jsx: "automatic",
    alias: { ...Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source])), ...packages },
  });
  return outputFiles[0].text;
}

/** Opens the page. `hold` stops every model that comes to a word, since a reload starts an in-page step again. */
async function openPage(script: string, query: string) {
  const [ran, errors, held] = [[], [], new Map()];
  const hook = async (point) => {
    if (/^\w+ \d+$/.test(point)) ran.push(point);
    await held.get(point);
  };
  const hold = (point) => {
    let open;
    held.set(point, new Promise((resolve) => (open = resolve)));
    return open;
  };
  const api = agentServer({ agent: toldAgent(new InMemorySaver(), hook) }, { basePath: "/api" });
  const fetch = (request: Request) => {
    const { pathname } = new URL(request.url);
    if (pathname.startsWith("/api/")) return api.fetch(request);
    const html = '<script type="module" src="page.js"></script>';
    const [body, type] = pathname === "/page.js" ? [script, "text/javascript"] : [html, "text/html"];
    return new Response(body, { headers: { "content-type": `${type}; charset=utf-8` } });
  };
  const server = serve({ fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false });
  await new Promise((resolve) => server.once("listening", resolve));
  const page = await browser.newPage();
  onTestFinished(async () => {
    await page.close();
    server.close();
    server.closeAllConnections();
  });
  page.on("pageerror", (error) => errors.push(error.message));
  // The browser itself logs the 404 of a chat that is new.
  page.on("console", (line) => line.type() === "error" && !line.text().includes("404") && errors.push(line.text()));
  await page.exposeFunction("hook", hook);
  await page.goto(`http://127.0.0.1:${server.address().port}/?${query}`);
  return {
    page,
    ran,
    errors,
    hold,
    button: (name) => page.getByRole("button", { name }),
    send: async (text) => (await page.fill("[name=text]", text), page.press("[name=text]", "Enter")),
    shows: (...expected) =>
      expect.poll(async () => JSON.parse(await page.textContent("p")), { timeout: 30_000 }).toEqual(expected),
  };
}

describe.each([
  [6, {}],
  [7, { ai: "ai-7", "@ai-sdk/react": "ai-sdk-react-4" }],
])("useChat of ai %i", (_, packages) => {
  let script;
  beforeAll(async () => void (script = await bundle(packages)));

  it.each([
    ["in the page", "local"],
    ["over HTTP", "resume"],
  ])("with a server %s goes on after reloads and unmounts, approves, stops and regenerates", async (_, query) => {
    const { page, ran, errors, hold, button, send, shows } = await openPage(script, query);
    await send("pay:1");
    await shows("ready", "user: pay:1", "assistant: pay approval-requested");
    await page.reload();
    await shows("ready", "user: pay:1", "assistant: pay approval-requested");

    const finish = hold("success");
    await button("Approve").dblclick();
    const midReply = () => shows("streaming", "user: pay:1", "assistant: pay output-available | Results");
    await midReply();
    await page.reload();
    await midReply();
    await button("Toggle").click();
    await button("Toggle").click();
    await midReply();
    await button("Switch").click();
    await shows("ready");
    await button("Switch").click();
    await midReply();
    finish();
    await shows("ready", ...PAID);

    const release = hold("Hi");
    await send("Hi");
    await shows("streaming", ...PAID, "user: Hi", "assistant: You said");
    await page.reload();
    await shows("streaming", ...PAID, "user: Hi", "assistant: You said");
    await button("Stop").click();
    await shows("ready", ...PAID, "user: Hi", "assistant: You said");
    await expect.poll(() => page.evaluate(() => globalThis.runStatus()), { timeout: 30_000 }).toBe("interrupted");
    release();
    await page.reload();
    await shows("ready", ...PAID, "user: Hi", "assistant: You said");

    await button("Regenerate").click();
    await shows("ready", ...PAID, ...HI);
    expect([ran, errors]).toEqual([["pay 1"], []]);
  });
});
