import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { pathToFileURL } from "node:url";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { chromium } from "playwright";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { memoryHarness } from "../support/memory.js";
import { CHAT, REPLY } from "../support/readers.js";
import { gate, mortal, PATIENT, THREAD } from "../support/runs.js";
import { streamingChat } from "../support/streaming-chat.js";
import { bundleExample, FOLDER, writeExamples } from "./examples.js";

/** A page around the recipe's hook. It records all that it has ever shown. */
const PAGE = `
import { createElement } from "react";
import { createRoot } from "react-dom/client";
import { useDurableChat } from "./use-durable-chat.js";

window.screens = [];
function Chat() {
  window.chat = useDurableChat("${THREAD}");
  screens.push(chat.messages.map(({ parts }) => parts.map(({ text }) => text ?? "").join("")));
  return JSON.stringify([chat.status, ...screens.at(-1)]);
}
createRoot(document.querySelector("main")).render(createElement(Chat));
`;

let [browser, script, chatRoute] = [];
beforeAll(async () => {
  await writeExamples();
  await writeFile(join(FOLDER, "chat-page.ts"), PAGE);
  script = await readFile(await bundleExample("chat-page.ts", { platform: "browser" }), "utf8");
  const route = await bundleExample("chat-route.ts", { platform: "node", packages: "external" });
  ({ chatRoute } = await import(pathToFileURL(route).href));
  browser = await chromium.launch(chromiumLaunchOptions());
});
afterAll(() => browser.close());

/** Serves the page and the recipe's route, and opens the page. `before` runs before each word. */
async function openChat(before) {
  const store = await memoryHarness.open();
  let isolate = mortal(store);
  const serve = async (incoming, outgoing) => {
    if (incoming.url === "/page.js") return outgoing.setHeader("content-type", "text/javascript").end(script);
    if (!incoming.url.startsWith("/api/"))
      return outgoing
        .setHeader("content-type", "text/html")
        .end('<main></main><script type="module" src="page.js"></script>');
    const left = new AbortController();
    const { method, headers } = incoming;
    const body = method === "POST" ? incoming : undefined;
    const request = new Request(origin + incoming.url, { method, headers, body, duplex: "half", signal: left.signal });
    // A request follows its signal only until it is garbage collected, so the listener holds on to it.
    outgoing.on("close", () => left.abort(new Error(`${request.url} was closed.`)));
    const graph = streamingChat(before).compile({ checkpointer: isolate.saver });
    const thread = durableThread(graph, THREAD, { ...CHAT, retry: { initialDelayMs: 1 } });
    const response = await chatRoute(request, thread, () => {});
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    await pipeline(response.body ? Readable.fromWeb(response.body) : [], outgoing).catch(() => {});
  };
  const server = createServer((incoming, outgoing) => void serve(incoming, outgoing));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const origin = `http://127.0.0.1:${server.address().port}`;
  const page = await browser.newPage();
  onTestFinished(async () => {
    await page.close();
    server.close();
    server.closeAllConnections();
  });
  const loaded = page.waitForResponse("**/stream");
  await page.goto(origin);
  await (await loaded).finished();
  const shows = (...expected) =>
    expect.poll(async () => JSON.parse((await page.textContent("main")) || "[]"), PATIENT).toEqual(expected);
  await shows("ready");
  return {
    page,
    shows,
    send: (text) => page.evaluate((text) => void chat.sendMessage({ text }), text),
    /** Whatever followed the question and was no beginning of the reply. */
    wrongTexts: async () =>
      (await page.evaluate(() => screens))
        .map((texts) => texts.slice(1).join(""))
        .filter((text) => !REPLY.startsWith(text)),
    store,
    crash: () => {
      isolate.die();
      isolate = mortal(store);
      server.closeAllConnections();
    },
  };
}

/** Holds the model before its third word, on its first call. */
function pause() {
  const middle = gate();
  let calls = 0;
  return { open: middle.open, before: (index) => index === 2 && ++calls === 1 && middle.pass() };
}

it("useChat shows tokens, goes on after a reload in mid-reply, and loads the saved chat", async () => {
  const { before, open } = pause();
  const { page, send, shows, wrongTexts } = await openChat(before);
  await send("Hi");
  await shows("streaming", "Hi", "One two ");
  await page.reload();
  await shows("streaming", "Hi", "One two ");
  open();
  await shows("ready", "Hi", REPLY);
  expect(await wrongTexts()).toEqual([]);
  await send("More");
  await shows("ready", "Hi", REPLY, "More", REPLY);
  await page.reload();
  await shows("ready", "Hi", REPLY, "More", REPLY);
});

it("useChat stops a reply, keeps its words and sends again", async () => {
  const { page, send, shows } = await openChat(pause().before);
  await send("Hi");
  await shows("streaming", "Hi", "One two ");
  await page.evaluate(() => void chat.stop());
  await shows("ready", "Hi", "One two ");
  await send("More");
  await shows("ready", "Hi", "One two ", "More", REPLY);
});

it.each(["a crash", "a transient error"])("useChat doubles no text after %s", async (fault) => {
  const [first, last] = [gate(), gate()];
  let calls = 0;
  const { page, send, shows, wrongTexts, store, crash } = await openChat(async (index) => {
    if (index === 3) await last.pass();
    if (index !== 2 || ++calls > 1) return;
    await first.pass();
    throw new TypeError("fetch failed");
  });
  await send("Hi");
  await shows("streaming", "Hi", "One two ");
  if (fault === "a crash") {
    // The words must be in the log, to be replayed.
    const elsewhere = durableThread(streamingChat().compile({ checkpointer: store.saver() }), THREAD);
    for await (const { mode, data } of elsewhere.join()) if (mode === "messages" && data[0].text === "two ") break;
    crash();
    await shows("error", "Hi", "One two ");
    await page.evaluate(() => void chat.resumeStream());
  } else first.open();
  await shows("streaming", "Hi", "One two three ");
  last.open();
  await shows("ready", "Hi", REPLY);
  expect(await wrongTexts()).toEqual([]);
});
