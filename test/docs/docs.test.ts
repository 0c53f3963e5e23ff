import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { formatWithOptions } from "node:util";
import { Miniflare } from "miniflare";
import { chromium } from "playwright";
import { beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { entries, ROOT } from "../../scripts/entries.js";
import { attempt, tool } from "../package/workspace.js";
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
  ["a browser or Node", ["DOM"], "node"],
])("has examples for %s that type-check", async (runtime, lib, types) => {
  const examples = EXAMPLES.filter(({ code }) => code.includes("cloudflare:workers") === (runtime === "Workers"));
  const paths = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, [source]]));
  const options = { strict: true, noEmit: true, skipLibCheck: true, module: "NodeNext", lib: ["ES2023", ...lib] };
  const config = { compilerOptions: { ...options, types: [types], paths }, files: examples.map(({ file }) => file) };
  await writeFile(join(FOLDER, "tsconfig.json"), JSON.stringify(config));
  expect(await attempt(FOLDER, tool("tsc"), "--pretty", "false")).toEqual({ ok: true, output: "" });
});

it("has a page that goes on after a reload", async () => {
  const script = await readFile(await bundleExample("page.ts", { platform: "browser" }), "utf8");
  const browser = await chromium.launch(chromiumLaunchOptions());
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.route("**/page.js", (route) => route.fulfill({ contentType: "text/javascript", body: script }));
  await page.route("**/", (route) =>
    route.fulfill({ contentType: "text/html", body: '<script type="module" src="page.js"></script>' }),
  );
  const shown = () => expect.poll(() => page.textContent("body"), { timeout: 30_000 });
  await page.goto("http://localhost/");
  await shown().toBe("Hello\nMessage 2");
  await page.reload();
  await shown().toBe("Hello\nMessage 2\nHello\nMessage 4");
});

it("has a Worker that keeps a chat on D1, and one in a Durable Object", async () => {
  const options = { platform: "browser", conditions: ["workerd", "worker"], external: ["cloudflare:workers"] };
  const worker = new Miniflare({
    modules: [{ type: "ESModule", path: await bundleExample("worker.ts", options) }],
    compatibilityDate: "2026-04-01",
    cf: false,
    d1Databases: ["DB"],
    durableObjects: { CHAT: { className: "Chat", useSQLite: true } },
  });
  onTestFinished(() => worker.dispose());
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
