import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { describe, expect, it } from "vitest";
import { ROOT } from "../../scripts/entries.js";

/** A layer may import only from itself and from those before it. docs/internals/architecture.md describes them. */
const LAYERS = [
  "base",
  "link",
  "client",
  "ai-sdk",
  "backend",
  "testing",
  "codec",
  "storage",
  "threads",
  "items",
  "runs",
  "pregel",
  "langgraph",
  "sync",
  "engine",
  "agent",
  "server",
  "inspector",
  "cli",
];
const FACADES = ["threads", "items", "runs", "pregel", "sync", "engine", "agent", "server"];
const ADAPTER_API = /^src\/(base\/|backend\/|langgraph\/(saver|options|sharing|supervision)\.js)/;
const HOST_API = /^src\/(link\/socket|server(\/hosting)?\/index)\.js/;

const posix = (path) => path.split(sep).join("/");
const layerOf = (path) => /^src\/([^/]+)\//.exec(path)?.[1];

function importsIn(folder) {
  return readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => /\.tsx?$/.test(name))
    .flatMap((name) => {
      const path = join(ROOT, folder, name);
      return [...readFileSync(path, "utf8").matchAll(/(?:from |import ?\(?)"([^"]+)"/g)].map(([, specifier]) => ({
        file: posix(relative(ROOT, path)),
        target: specifier.startsWith(".") ? posix(relative(ROOT, join(dirname(path), specifier))) : specifier,
      }));
    });
}

const core = importsIn("src");
const rank = (path) => (layerOf(path) ? LAYERS.indexOf(layerOf(path)) : LAYERS.length);

describe("the imports", () => {
  it("are found in every layer, and in no other folder", () => {
    expect(new Set(core.flatMap(({ file }) => layerOf(file) ?? []))).toEqual(new Set(LAYERS));
  });

  it("point only to the same layer or an earlier one", () => {
    expect(core.filter(({ file, target }) => target.startsWith("src/") && rank(target) > rank(file))).toEqual([]);
  });

  it("reach a folder that has a facade only through that", () => {
    const bypasses = ({ file, target }) =>
      FACADES.includes(layerOf(target)) &&
      layerOf(file) !== layerOf(target) &&
      target !== `src/${layerOf(target)}/index.js` &&
      !(file.startsWith("src/server/hosting/") && target === "src/sync/hub/index.js") &&
      !(layerOf(file) === "sync" && target === "src/threads/replication/index.js");
    expect(core.filter(bypasses)).toEqual([]);
  });

  it("keep the server and durableThread apart, and the rules about runs out of both", () => {
    const uses = (layer, ...others) =>
      core.filter(({ file, target }) => layerOf(file) === layer && others.includes(layerOf(target)));
    expect(uses("server", "agent", "runs")).toEqual([]);
    expect(uses("agent", "runs").map(({ file }) => file)).toEqual(["src/agent/index.ts"]);
  });

  it("keep the run's state machine pure", () => {
    const machine = core.filter(({ file }) => file === "src/runs/run.ts");
    expect(machine.map(({ target }) => target)).toEqual(["src/base/errors.js"]);
  });

  it("keep replication out of a saver's bundle", () => {
    const users = core.filter(({ target }) => target.startsWith("src/threads/replication/"));
    expect(users.filter(({ file }) => !/^src\/(sync|threads\/replication)\//.test(file))).toEqual([]);
  });

  it("keep LangChain out of the layers before pregel", () => {
    const lower = core.filter(({ file }) => rank(file) < LAYERS.indexOf("pregel"));
    expect(lower.filter(({ target }) => /^(@langchain\/|langchain)/.test(target))).toEqual([]);
  });

  it("let sync take a saver, and use nothing else of LangChain", () => {
    const targets = core.filter(({ file }) => layerOf(file) === "sync").map(({ target }) => target);
    const allowed = /^src\/(?!langgraph\/(?!core\.js|saver\.js))/;
    expect(targets.filter((target) => !allowed.test(target))).toEqual([]);
  });

  it("keep the clients out of every other layer, and hosting out of a server's bundle", () => {
    for (const folder of ["src/client/", "src/ai-sdk/", "src/server/hosting/"])
      expect(core.filter(({ file, target }) => target.startsWith(folder) && !file.startsWith(folder))).toEqual([]);
  });

  it("keep every package out of the transport for useChat, so that it fits any version of ai", () => {
    expect(core.filter(({ file, target }) => layerOf(file) === "ai-sdk" && !layerOf(target))).toEqual([]);
  });

  it("keep Hono in the server and the command, so that a saver's bundle has none of it", () => {
    const users = [...core, ...importsIn("adapters")].filter(({ target }) => /^hono(\/|$)/.test(target));
    expect(new Set(users.map(({ file }) => layerOf(file)))).toEqual(new Set(["server", "cli"]));
  });

  it("keep the inspector's view apart from the store, so that the command's page needs no LangChain", () => {
    const view = core.filter(({ file }) => /^src\/inspector\/(view\/|page|remote|api|format)/.test(file));
    const allowed = /^(preact|src\/(base|inspector\/(?!read)))/;
    expect(view.filter(({ target }) => !allowed.test(target))).toEqual([]);
  });

  it("keep runtimes and adapters out of the core", () => {
    const portable = core.filter(({ file }) => layerOf(file) !== "cli");
    expect(portable.filter(({ target }) => /^(node:|cloudflare:|idb$|adapters\/)/.test(target))).toEqual([]);
  });

  it("keep the core's internals out of the adapters", () => {
    const intoCore = importsIn("adapters").filter(({ target }) => target.startsWith("src/"));
    expect(intoCore.length).toBeGreaterThan(0);
    const hosts = ({ file, target }) => file.startsWith("adapters/cloudflare/") && HOST_API.test(target);
    expect(intoCore.filter((each) => !ADAPTER_API.test(each.target) && !hosts(each))).toEqual([]);
  });
});

it("has LangGraph's private parts only in pregel", () => {
  const PRIVATE =
    /__pregel_|\blg_[a-z]|lc_graph_name|\._[a-z]+[A-Z]|branch:to:|__no_writes__|__overwrite__|00000000-0000/;
  const files = new Set([...core, ...importsIn("adapters")].map(({ file }) => file));
  // These spell names as they are stored, which no later LangGraph can change.
  for (const file of ["src/langgraph/codecs.ts", "src/threads/transfer/sizes.ts"]) files.delete(file);
  const users = [...files].filter((file) => PRIVATE.test(readFileSync(join(ROOT, file), "utf8")));
  expect(new Set(users.map(layerOf))).toEqual(new Set(["pregel"]));
});
