// The package as a user gets it: packed, installed outside the checkout, compiled against and bundled.
import { existsSync } from "node:fs";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { entries, ROOT } from "../../scripts/entries.js";
import { attempt, createApp, pack, run, snapshotRepository, tool } from "./workspace.js";

const NAME = "langgraph-checkpoint-edge";
const specifiers = entries.map(({ specifier }) => specifier);
const REPLY = ["AIMessage calling", "ToolMessage noon"];
const CHAT = ["SystemMessage rules", ...REPLY, "HumanMessage time?", ...REPLY];

let scratch, repository, tarball, app;

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), `${NAME}-`));
  repository = join(scratch, "repository");
  await snapshotRepository(repository);
  tarball = await pack(repository);
  app = await createApp(join(scratch, "from-tarball"), tarball, { optionalPeers: true });
});

afterAll(() => rm(scratch, { recursive: true, force: true }));

const node = async (cwd, ...args) => JSON.parse(await run(cwd, process.execPath, ...args));

function exportsOf(cwd, names) {
  const script = `const modules = await Promise.all(${JSON.stringify(names)}.map((name) => import(name)));
    console.log(JSON.stringify(modules.map(Object.keys)));`;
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
    const args = [tarball, "--profile", "esm-only", "--no-definitely-typed"];
    expect(await attempt(app, tool("attw"), ...args)).toMatchObject({ ok: true });
  });

  it("has source maps whose sources it also has", async () => {
    const dist = join(app, "node_modules", NAME, "dist");
    const files = (await readdir(dist, { recursive: true })).filter((file) => /\.(js|d\.ts)$/.test(file));
    expect(files).toContain("src/index.js");
    for (const file of files) {
      const { sources } = JSON.parse(await readFile(join(dist, `${file}.map`), "utf8"));
      const present = sources.map((source) => existsSync(join(dist, dirname(file), source)));
      expect(present, file).toEqual([true]);
    }
  });

  it.each(specifiers)("lets Node import %s", async (specifier) => {
    expect((await exportsOf(app, [specifier]))[0]).not.toEqual([]);
  });

  it("runs a graph", async () => {
    expect((await node(app, "chat.js")).messages).toEqual(CHAT);
  });
});

describe("an install from a git URL, without the optional peer", () => {
  it("builds itself, runs a graph, and needs langchain for the middleware alone", async () => {
    const url = `git+${pathToFileURL(repository).href}`;
    const fromGit = await createApp(join(scratch, "from-git"), url, { optionalPeers: false });
    expect(existsSync(join(fromGit, "node_modules/langchain"))).toBe(false);
    expect((await node(fromGit, "chat.js")).messages).toEqual(CHAT);
    const others = specifiers.filter((specifier) => specifier !== `${NAME}/middleware`);
    expect(await exportsOf(fromGit, others)).toEqual(await exportsOf(app, others));
  });
});

describe("the published types", () => {
  const ENVIRONMENTS = {
    DOM: { lib: ["DOM"], files: [], marker: "/lib.dom.d.ts" },
    Workers: { lib: [], files: ["@cloudflare/workers-types/index.d.ts"], marker: "/workers-types/" },
    Node: { lib: [], files: ["@types/node/index.d.ts"], marker: "/@types/node/" },
  };

  it.each(Object.keys(ENVIRONMENTS))("compile with only %s types", async (environment) => {
    const { lib, files } = ENVIRONMENTS[environment];
    const usage = `${specifiers.map((name, index) => `export * as entry${index} from "${name}";`).join("\n")}
      import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
      import { IndexedDBSaver } from "${NAME}/indexeddb";
      new StateGraph(MessagesAnnotation).compile({ checkpointer: new IndexedDBSaver({ durability: "strict" }) });
      // @ts-expect-error The options are typed.
      new IndexedDBSaver({ durability: "sync" });`;
    const config = {
      compilerOptions: { strict: true, noEmit: true, module: "NodeNext", lib: ["ES2022", ...lib], types: [] },
      files: ["usage.ts", ...files.map((file) => join(ROOT, "node_modules", file))],
    };
    await writeFile(join(app, "usage.ts"), usage);
    await writeFile(join(app, "tsconfig.json"), JSON.stringify(config));
    const { output } = await attempt(app, tool("tsc"), "--listFiles", "--pretty", "false");

    // skipLibCheck would skip our declarations too. So it is off, and errors in other packages' files are set aside.
    const inOtherPackage = new RegExp(`^\\S*node_modules/(?!${NAME}/)`);
    expect(output.split("\n").filter((line) => line.includes("error TS") && !inOtherPackage.test(line))).toEqual([]);
    const loaded = Object.entries(ENVIRONMENTS).filter(([, { marker }]) => output.includes(marker));
    expect(loaded.map(([name]) => name)).toEqual([environment]);
    expect(output).toContain(`${NAME}/dist/src/index.d.ts`);
  });
});

describe("a browser bundle", () => {
  it("keeps message classes when minified", async () => {
    await bundle('import "./chat.js";', { write: true, outfile: join(app, "chat.min.js") });
    expect(await node(app, "chat.min.js")).toEqual({ messages: CHAT, minified: true });
  });

  it("takes at most 55 kB for IndexedDBSaver, with its dependencies, minified and gzipped", async ({ annotate }) => {
    const { outputFiles } = await bundle(`export { IndexedDBSaver } from "${NAME}/indexeddb";`, {
      external: ["@langchain/*"],
    });
    const { length } = gzipSync(outputFiles[0].contents, { level: 9 });
    await annotate(`${length} bytes`);
    expect(length).toBeLessThanOrEqual(55_000);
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
