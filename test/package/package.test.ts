// The package as a user gets it: packed, installed outside the checkout, compiled against and bundled.
import { existsSync } from "node:fs";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import { chromium } from "playwright";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { portableEntries, ROOT } from "../../scripts/entries.js";
import { compile } from "./compile.js";
import { createApp, install, pack, readManifest, run, snapshotRepository, testedPeers, tool } from "./workspace.js";

const NAME = "langgraph-checkpoint-edge";
const specifiers = portableEntries.map(({ specifier }) => specifier);
const REPLY = ["AIMessage calling", "ToolMessage noon"];
const CHAT = ["SystemMessage rules", ...REPLY, "HumanMessage time?", ...REPLY];
const TOOLS = ["jest@30.5.2", "typescript@5.9.3"];

let scratch, repository, tarball, app;

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), `${NAME}-`));
  repository = join(scratch, "repository");
  await snapshotRepository(repository);
  tarball = await pack(repository);
  app = await createApp(join(scratch, "from-tarball"), tarball, ...testedPeers({ optional: true }), ...TOOLS);
});

afterAll(() => rm(scratch, { recursive: true, force: true }));

const node = async (cwd, ...args) => JSON.parse(await run(cwd, process.execPath, ...args));

/** Runs `chat` from a module. Node may not fall back on requiring an ES module, which older tools cannot do. */
function chatIn(cwd, file) {
  const script = `import("./${file}").then(async ({ chat }) => console.log(JSON.stringify(await chat())));`;
  return node(cwd, "--no-experimental-require-module", "--eval", script);
}

const installed = (...path) => join(app, "node_modules", NAME, ...path);

async function shipped(pattern) {
  const files = (await readdir(installed(), { recursive: true })).filter((file) => pattern.test(file));
  expect(files).not.toEqual([]);
  return Promise.all(files.map(async (file) => ({ file, text: await readFile(installed(file), "utf8") })));
}

function exportsOf(cwd, names) {
  const script = `const modules = await Promise.all(${JSON.stringify(names)}.map((name) => import(name)));
    console.log(JSON.stringify(modules.map((module) => Object.keys(module).sort())));`;
  return node(cwd, "--input-type=module", "--eval", script);
}

function bundle(contents, options) {
  const stdin = { contents, resolveDir: app };
  return build({ stdin, bundle: true, minify: true, format: "esm", write: false, logLevel: "silent", ...options });
}

describe("the tarball", () => {
  it("is clean under publint", async () => {
    expect(await run(app, tool("publint"), "run", tarball, "--strict")).toContain("All good");
  });

  it("is clean under arethetypeswrong", async () => {
    const args = [tarball, "--no-definitely-typed"];
    expect(await run(app, tool("attw"), ...args)).toContain("No problems found");
  });

  it("has source maps whose sources it also has", async () => {
    // Files that only pass on exports have no code to map.
    for (const { file, text } of await shipped(/^dist\/(src|adapters)\/.*\.c?[jt]s$/)) {
      if (!/\.d\.c?ts$/.test(file) && !/^(export )?(async )?(function|class) /m.test(text)) continue;
      expect(text, file).toContain(`sourceMappingURL=${basename(file)}.map`);
      const { sources } = JSON.parse(await readFile(installed(`${file}.map`), "utf8"));
      expect(
        sources.map((source) => existsSync(installed(dirname(file), source))),
        file,
      ).toEqual([true]);
    }
  });

  it("has all that its README links to, and all that its docs link to outside the tests, demo and benchmark", async () => {
    const links = (await shipped(/^(README|CHANGELOG|docs\/.*)\.md$/)).flatMap(({ file, text }) =>
      [...text.matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, path]) => ({ file, target: join(dirname(file), path) })),
    );
    expect(links).toContainEqual({ file: "README.md", target: "docs/savers.md" });
    const needed = links.filter(
      ({ file, target }) => file === "README.md" || !/^(test|demo|bench|scripts)\b/.test(target),
    );
    expect(needed.filter(({ target }) => !existsSync(installed(target)))).toEqual([]);
  });

  it("compiles no code at run time", async () => {
    const compiling = (await shipped(/^dist\/.*\.c?js$/)).filter(({ text }) => /\b(Function|eval)\s*\(/.test(text));
    expect(compiling.map(({ file }) => file)).toEqual([]);
  });

  it("imports nothing for its side effects, which a bundler would drop with a warning", async () => {
    const importing = (await shipped(/^dist\/.*\.c?js$/)).filter(({ text }) => /^(import |require\()"/m.test(text));
    expect(importing.map(({ file }) => file)).toEqual([]);
  });

  it.each(["import", "require"])("shares cbor-x with a program that extends it, by %s", async (loader) => {
    expect(await run(app, process.execPath, "--test-reporter=tap", "own-cbor.js", loader)).toMatch(
      /# pass [1-9].*# fail 0/s,
    );
  });

  it("gives Node the same exports by import and by require", async () => {
    const script = `console.log(JSON.stringify(${JSON.stringify(specifiers)}.map((name) => Object.keys(require(name)).sort())));`;
    const required = await node(app, "--no-experimental-require-module", "--eval", script);
    expect(required).not.toContainEqual([]);
    expect(await exportsOf(app, specifiers)).toEqual(required);
  });

  it.each(["chat.js", "chat.cjs"])("revives messages as the classes that %s has", async (file) => {
    expect((await chatIn(app, file)).messages).toEqual(CHAT);
  });

  it("works in Jest, with no transform", async () => {
    const config = JSON.stringify({ transform: {}, testMatch: ["<rootDir>/jest.test.cjs"], testTimeout: 60_000 });
    const result = await node(app, "node_modules/jest/bin/jest.js", "--config", config, "--no-cache", "--json");
    expect(result.numPassedTests).toBeGreaterThan(portableEntries.length);
  });

  it("works or fails clearly in a program that has both formats", async () => {
    expect(await run(app, process.execPath, "--test-reporter=tap", "two-copies.js")).toMatch(/# pass [1-9].*# fail 0/s);
  });
});

describe("an install from a git URL, without the optional peer", () => {
  it("builds itself, runs a graph, and needs langchain for the middleware alone", async () => {
    const url = `git+${pathToFileURL(repository).href}`;
    const fromGit = await createApp(join(scratch, "from-git"), url, ...testedPeers({ optional: false }));
    expect(existsSync(join(fromGit, "node_modules/langchain"))).toBe(false);
    for (const file of ["chat.js", "chat.cjs"]) expect((await chatIn(fromGit, file)).messages).toEqual(CHAT);
    const others = specifiers.filter((specifier) => specifier !== `${NAME}/middleware`);
    expect(await exportsOf(fromGit, others)).toEqual(await exportsOf(app, others));
  });
});

describe("an application that already has other versions", () => {
  const pinned = (versions) => Object.entries(versions).map(([name, version]) => `${name}@${String(version)}`);
  const { deepagents: _, ...oldest } = readManifest("test/oldest").dependencies;

  /** Adds the package as a user would, and checks that nothing else has moved or been installed twice. */
  async function addTo(name, versions) {
    const other = await createApp(join(scratch, name), ...pinned(versions));
    const tree = async () => {
      const found = JSON.parse(await run(other, "npm", "query", "[name^=@langchain/], #langchain"));
      return found.map(({ location, version }) => `${location} ${version}`);
    };
    const before = await tree();
    await install(other, tarball);
    expect(await tree()).toEqual(before);
    expect((await chatIn(other, "chat.js")).messages).toEqual(CHAT);
    return other;
  }

  it("may have the oldest that the peer ranges allow, on which every entry loads and compiles", async () => {
    const { peerDependencies } = readManifest(".");
    for (const name of ["@langchain/core", "@langchain/langgraph", "@langchain/langgraph-checkpoint"]) {
      expect(peerDependencies[name]).toBe(`^${oldest[name]}`);
    }
    const other = await addTo("oldest", oldest);
    expect(await exportsOf(other, specifiers)).toEqual(await exportsOf(app, specifiers));
    for (const type of ["module", "commonjs"]) {
      expect((await compile(other, 7, { type, options: { module: "NodeNext" } })).errors).toEqual([]);
    }
  });

  it.each([
    ["LangGraph 1.7.4", { "@langchain/langgraph": "1.7.4", "@langchain/core": "1.4.0", langchain: "1.6.5" }],
    ["an old langchain", { "@langchain/langgraph": "1.4.18", "@langchain/core": "1.2.13", langchain: "1.4.0" }],
  ])("may have %s", (name, versions) => addTo(name.replaceAll(" ", "-"), versions));
});

describe("the published types", () => {
  const ENVIRONMENTS = {
    DOM: { lib: ["DOM"], files: [], marker: "/lib.dom.d.ts" },
    Workers: { lib: [], files: ["@cloudflare/workers-types/index.d.ts"], marker: "/workers-types/" },
    Node: { lib: [], files: ["@types/node/index.d.ts"], marker: "/@types/node/" },
  };

  it.each(Object.keys(ENVIRONMENTS))("compile with only %s types", async (environment) => {
    const { lib, files } = ENVIRONMENTS[environment];
    const { errors, output } = await compile(app, 7, {
      type: "module",
      options: { module: "NodeNext", lib: ["ES2022", ...lib] },
      inWorkers: environment === "Workers",
      files: files.map((file) => join(ROOT, "node_modules", file)),
    });
    expect(errors).toEqual([]);
    const loaded = Object.entries(ENVIRONMENTS).filter(([, { marker }]) => output.includes(marker));
    expect(loaded.map(([name]) => name)).toEqual([environment]);
    expect(output).toContain(`${NAME}/dist/src/index.d.ts`);
  });

  it.each([
    ["node10", "commonjs", "CommonJS", "d.cts"],
    ["node10", "module", "ESNext", "d.cts"],
    ["node16", "commonjs", "Node16", "d.cts"],
    ["node16", "module", "Node16", "d.ts"],
    ["bundler", "commonjs", "Preserve", "d.ts"],
    ["bundler", "module", "ESNext", "d.ts"],
  ])("compile in TypeScript 5 under %s, in a project of type %s", async (moduleResolution, type, module, extension) => {
    const { errors, output } = await compile(app, 5, { type, options: { module, moduleResolution } });
    expect(errors).toEqual([]);
    for (const entry of portableEntries) expect(output).toContain(`${NAME}/dist/${entry.module}.${extension}`);
  });
});

describe("a runtime that forbids eval", () => {
  it("runs a graph in workerd", async () => {
    const script = `import { chat } from "./chat.js";
      export default { fetch: async () => Response.json(await chat()) };`;
    const { outputFiles } = await bundle(script, { conditions: ["workerd", "worker"] });
    const modules = [{ type: "ESModule", path: "worker.js", contents: outputFiles[0].text }];
    const worker = new Miniflare({ modules, compatibilityDate: "2026-04-01", cf: false });
    onTestFinished(() => worker.dispose());
    expect((await (await worker.dispatchFetch("http://localhost/")).json()).messages).toEqual(CHAT);
  });

  it("stores a checkpoint in Chromium, with no violation of a strict CSP", async () => {
    // Events come in order, so the page's own violation is the last to arrive.
    const script = `import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
      import { IndexedDBSaver } from "${NAME}/indexeddb";
      const violations = [];
      addEventListener("securitypolicyviolation", ({ blockedURI }) => {
        violations.push(blockedURI);
        if (blockedURI === "inline") document.title = JSON.stringify({ values, violations });
      });
      const checkpoint = { ...emptyCheckpoint(), channel_values: { a: [{ b: 1 }] }, channel_versions: { a: 1 } };
      const config = await new IndexedDBSaver().put({ configurable: { thread_id: "1" } }, checkpoint, {}, { a: 1 });
      const values = (await new IndexedDBSaver().get(config)).channel_values;
      document.body.append(Object.assign(document.createElement("script"), { text: "0" }));`;
    const { outputFiles } = await bundle(script, {
      // Zod, which LangChain loads, has a probe of its own.
      banner: { js: "globalThis.__zod_globalConfig = { jitless: true };" },
    });
    const browser = await chromium.launch(chromiumLaunchOptions());
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    const headers = { "Content-Security-Policy": "default-src 'self'", "Content-Type": "text/html" };
    await page.route("**/*", (route) =>
      route.request().url().endsWith("/page.js")
        ? route.fulfill({ contentType: "text/javascript", body: outputFiles[0].text })
        : route.fulfill({ headers, body: '<script type="module" src="page.js"></script>' }),
    );
    await page.goto("http://localhost/");
    const expected = JSON.stringify({ values: { a: [{ b: 1 }] }, violations: ["inline"] });
    await expect.poll(() => page.title(), { timeout: 60_000 }).toBe(expected);
  });
});

describe("a browser bundle", () => {
  it("keeps message classes when minified", async () => {
    await bundle('export * from "./chat.js";', { write: true, outfile: join(app, "chat.min.js") });
    expect(await chatIn(app, "chat.min.js")).toEqual({ messages: CHAT, minified: true });
  });

  it("takes at most 70 kB for IndexedDBSaver, with its dependencies, minified and gzipped", async ({ annotate }) => {
    const { outputFiles } = await bundle(`export { IndexedDBSaver } from "${NAME}/indexeddb";`, {
      external: ["@langchain/*"],
    });
    const { length } = gzipSync(outputFiles[0].contents, { level: 9 });
    await annotate(`${length} bytes`);
    expect(length).toBeLessThanOrEqual(70_000);
  });

  it("leaves EdgeStore and migrate out unless they are imported", async () => {
    const filesOf = async (names) => {
      const { metafile } = await bundle(`export { ${names} } from "${NAME}";`, {
        external: ["@langchain/*"],
        metafile: true,
      });
      const inputs = Object.values(metafile.outputs).flatMap((output) => Object.entries(output.inputs));
      return inputs.filter(([file, { bytesInOutput }]) => bytesInOutput > 0 && /\/store\/|migrate/.test(file));
    };
    expect(await filesOf("EdgeSaver")).toEqual([]);
    expect(await filesOf("EdgeStore, migrate")).not.toEqual([]);
  });

  it.each(specifiers.filter((name) => name !== `${NAME}/workers`))("of %s needs nothing from Node", async (name) => {
    const { metafile } = await bundle(`export * from "${name}";`, {
      external: ["@langchain/*", "langchain", "node:*"],
      metafile: true,
    });
    const imports = Object.values(metafile.outputs).flatMap((output) => output.imports.map(({ path }) => path));
    expect(imports.filter((path) => path.startsWith("node:"))).toEqual([]);
  });
});
