import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { formatWithOptions } from "node:util";
import { Client } from "@langchain/langgraph-sdk";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { syncClient } from "langgraph-checkpoint-edge/sync";
import { Miniflare } from "miniflare";
import { chromium } from "playwright";
import { beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { entries, ROOT } from "../../scripts/entries.js";
import { attempt, tool } from "../package/workspace.js";
import { serve, userInput } from "../support/server.js";
import { bundleExample, EXAMPLES, FOLDER, PAGES, writeExamples } from "./examples.js";

beforeAll(writeExamples);

/** Node and the docs differ in quotes and spacing. */
const loosely = (text) => text.replace(/["'\s]/g, "");

it.each(EXAMPLES.filter(({ results }) => results.length > 0))(
  "$file prints what it says",
  async ({ file, results }) => {
    const bundle = await bundleExample(file, { platform: "node", packages: "external" });
    const printed = [];
    const log = vi.spyOn(console, "log").mockImplementation((...values) => {
      printed.push(formatWithOptions({ depth: null }, ...values));
    });
    onTestFinished(() => log.mockRestore());
    await import(pathToFileURL(bundle).href);
    expect(printed.map(loosely)).toEqual(results.map(loosely));
  },
);

it.each([
  ["Workers", [], "@cloudflare/workers-types"],
  ["a browser or Node", ["DOM", "DOM.Iterable"], "node"],
])("has examples for %s that type-check", async (runtime, lib, types) => {
  const examples = EXAMPLES.filter(
    ({ code }) =>
      /"(cloudflare:workers|agents|langgraph-checkpoint-edge\/cloudflare)"/.test(code) === (runtime === "Workers"),
  );
  const paths = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, [source]]));
  const options = { strict: true, noEmit: true, skipLibCheck: true, module: "NodeNext", lib: ["ES2023", ...lib] };
  const config = {
    compilerOptions: { ...options, jsx: "react-jsx", types: [types], paths },
    files: [...examples.map(({ file }) => file), ...(runtime === "Workers" ? ["nodejs-als.d.ts"] : [])],
  };
  // The source of the `workers` entry imports it, and Cloudflare's types leave it out.
  await writeFile(join(FOLDER, "nodejs-als.d.ts"), 'declare module "node:async_hooks";');
  await writeFile(join(FOLDER, "tsconfig.json"), JSON.stringify(config));
  expect(await attempt(FOLDER, tool("tsc"), "--pretty", "false")).toEqual({ ok: true, output: "" });
});

/** A page at localhost whose scripts are the bundles of these examples. Nothing else is served. */
async function pageWith(html, ...files) {
  const browser = await chromium.launch(chromiumLaunchOptions());
  onTestFinished(() => browser.close());
  const context = await browser.newContext();
  await context.route("**/*", (route) => route.abort());
  await context.route("http://localhost/", (route) => route.fulfill({ contentType: "text/html", body: html }));
  for (const file of files) {
    const path = await bundleExample(file, { platform: "browser" });
    await context.route(`http://localhost/${file.replace(/tsx?$/, "js")}`, (route) => route.fulfill({ path }));
  }
  const page = await context.newPage();
  await page.goto("http://localhost/");
  return page;
}

async function workerOf(file, bindings) {
  const options = { platform: "browser", conditions: ["workerd", "worker"], external: ["cloudflare:workers"] };
  const modules = [{ type: "ESModule", path: await bundleExample(file, options) }];
  const worker = new Miniflare({ modules, compatibilityDate: "2026-04-01", cf: false, ...bindings });
  onTestFinished(() => worker.dispose());
  return worker;
}

it("has a page that goes on after a reload", async () => {
  const page = await pageWith('<script type="module" src="page.js"></script>', "page.ts");
  const shown = () => expect.poll(() => page.textContent("body"), { timeout: 30_000 });
  await shown().toBe("Hello\nMessage 2");
  await page.reload();
  await shown().toBe("Hello\nMessage 2\nHello\nMessage 4");
});

it("has a React chat on a server in the page", async () => {
  const page = await pageWith('<div id="root"></div><script type="module" src="chat.js"></script>', "chat.tsx");
  const shown = () => expect.poll(() => page.locator("p").allTextContents(), { timeout: 30_000 });
  await page.getByLabel("Message").fill("Hello");
  await page.keyboard.press("Enter");
  await shown().toEqual(["Hello", "Message 2"]);
  await page.reload();
  await shown().toEqual(["Hello", "Message 2"]);
});

it("has a server in a Web Worker", async () => {
  const script = `
    import { Client } from "@langchain/langgraph-sdk";
    import { connection } from "./web-worker-connection.js";
    const { threads, runs } = new Client(connection);
    const { thread_id } = await threads.create();
    for await (const { event, data } of runs.stream(thread_id, "agent", { input: { messages: "Hello" } })) {
      if (event === "values") document.title = data.messages.at(-1).content;
    }`;
  await writeFile(join(FOLDER, "caller.ts"), script);
  const page = await pageWith('<script type="module" src="caller.js"></script>', "caller.ts", "web-worker.ts");
  await expect.poll(() => page.title(), { timeout: 30_000 }).toBe("Message 2");
});

it.each([
  ["chat-worker.ts", { durableObjects: { CHATS: { className: "Chats", useSQLite: true } } }],
  ["d1-worker.ts", { d1Databases: ["DB"] }],
])("has a server in %s that keeps its users apart", async (file, bindings) => {
  const worker = await workerOf(file, { ...bindings, kvNamespaces: ["SESSIONS"] });
  const sessions = await worker.getKVNamespace("SESSIONS");
  for (const user of ["one", "two"]) await sessions.put(`token-${user}`, user);
  const apiUrl = new URL("/api", await worker.ready).href;
  const [one, two, stranger] = ["one", "two", "none"].map(
    (user) => new Client({ apiUrl, apiKey: null, defaultHeaders: { Authorization: `Bearer token-${user}` } }),
  );
  const { thread_id } = await one.threads.create();
  await one.runs.wait(thread_id, "agent", { input: { messages: "Hello" } });
  expect(await one.threads.search()).toMatchObject([{ values: { messages: [{}, { content: "Message 2" }] } }]);
  expect(await two.threads.search()).toEqual([]);
  await expect(two.threads.getState(thread_id)).rejects.toMatchObject({ status: 404 });
  await expect(stranger.threads.search()).rejects.toMatchObject({ status: 401 });
});

it.each([
  ["hub-worker.ts", { durableObjects: { HUBS: { className: "Hub", useSQLite: true } } }],
  ["d1-hub-worker.ts", { d1Databases: ["DB"] }],
])("has a hub in %s that keeps its users apart", async (file, bindings) => {
  const worker = await workerOf(file, { ...bindings, kvNamespaces: ["SESSIONS"] });
  const sessions = await worker.getKVNamespace("SESSIONS");
  for (const user of ["one", "two"]) await sessions.put(`token-${user}`, user);
  const url = await worker.ready;
  const once = (user, saver = new InMemorySaver()) =>
    syncClient(saver, { url, headers: { Authorization: `Bearer token-${user}` } }).once();
  const laptop = new InMemorySaver();
  await laptop.updateThread("chat", { title: "Lisbon" });
  await once("one", laptop);
  expect([(await once("one")).pulled, (await once("two")).pulled]).toEqual([["chat"], []]);
  await expect(once("none")).rejects.toMatchObject({ code: "refused", status: 401 });
});

it("has a cron job that starts what is due in each scope, within a request's queries", async () => {
  const worker = await workerOf("cron-worker.ts", { d1Databases: ["DB"] });
  const database = await worker.getD1Database("DB");
  const scopes = ["ann", "bob", "cy", "di", "ed", "flo", "gus", "hal"];
  for (const scope of scopes) {
    const saver = new D1Saver(database, { scope });
    const later = { input: userInput("Hi"), afterSeconds: 1, ifNotExists: "create" };
    await serve(saver).client.runs.create("t", "agent", later);
    await saver.close();
  }
  const done = async () => {
    const found = scopes.map((scope) =>
      new D1Saver(database, { scope }).getTuple({ configurable: { thread_id: "t" } }),
    );
    return (await Promise.all(found)).filter((tuple) => tuple?.checkpoint.channel_values.messages?.length === 2).length;
  };
  const { scheduled } = await worker.getWorker();
  await new Promise((resolve) => setTimeout(resolve, 1000));
  expect(await scheduled()).toMatchObject({ outcome: "ok" });
  expect(await done()).toSatisfy((count) => count > 0 && count < 4);
  await expect.poll(async () => (await scheduled(), done()), { timeout: 60_000 }).toBe(scopes.length);
});

it("has a page that shows the status of its sync", async () => {
  const html = '<div id="root"></div><script type="module" src="sync-status.js"></script>';
  const page = await pageWith(html, "sync-status.tsx");
  const shown = () => expect.poll(() => page.textContent("#root"), { timeout: 30_000 });
  await shown().toBe("offline");
  await page.route("**/sync", (route) => route.fulfill({ status: 401 }));
  await shown().toBe("Sign in to sync");
});

it("has a Worker that keeps a chat on D1, and one in a Durable Object", async () => {
  const durableObjects = { CHAT: { className: "Chat", useSQLite: true } };
  const worker = await workerOf("worker.ts", { d1Databases: ["DB"], durableObjects });
  for (const url of ["http://localhost/", "http://localhost/object"]) {
    const turn = async () =>
      (await (await worker.dispatchFetch(url, { method: "POST", body: "Hello" })).json()).messages;
    expect([(await turn()).length, (await turn()).length]).toEqual([2, 4]);
  }
});

it.each(PAGES)("%s links only to files and headings that exist", async (page) => {
  const read = (path) => readFile(path, "utf8");
  for (const [, path, anchor] of (await read(join(ROOT, page))).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
    const target = path ? join(ROOT, dirname(page), path) : join(ROOT, page);
    expect(existsSync(target), path).toBe(true);
    if (!anchor) continue;
    const headings = [...(await read(target)).matchAll(/^#+ (.*)/gm)].map(([, heading]) => heading.toLowerCase());
    expect(headings.map((heading) => heading.replace(/[^\w -]/g, "").replaceAll(" ", "-"))).toContain(anchor);
  }
});
