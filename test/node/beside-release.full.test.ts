// This code beside that of version 0.1.0, which is built from the repository's history.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { EdgeSaver, EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { beforeAll, describe, expect, it } from "vitest";
import { ROOT } from "../../scripts/entries.js";
import { continueEdited, EDITED, expectEdited, writeEdited } from "../released/edited.js";
import { wrapBackend } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { at, collect, exportBytes, put, text, valuesAt, whole } from "../support/checkpoints.js";
import { rowsOf, SMALL_LIMITS } from "../support/probes.js";

const RELEASE = "96f45d2";
const WHOLE = { ok: true, problems: [] };
const NOTE = { note: text(1, 900), scan: text(2, 40_000) };

let release;

beforeAll(async () => {
  // Below node_modules, so that it finds the packages that it leaves out.
  const folder = join(ROOT, "node_modules/.cache/release");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  execFileSync("git", ["archive", "--output", join(folder, "src.tar"), RELEASE, "src"], { cwd: ROOT });
  execFileSync("tar", ["-xf", "src.tar"], { cwd: folder });
  const outfile = join(folder, "index.mjs");
  const entryPoints = [join(folder, "src/index.ts")];
  await build({ entryPoints, outfile, bundle: true, format: "esm", packages: "external", tsconfigRaw: {} });
  release = await import(outfile);
});

const codeOf = (promise) =>
  promise.then(
    () => "no error",
    (error) => error.code,
  );

/** Every way in which the release reads or changes a store. */
const CALLS = {
  getTuple: ({ saver }) => saver.getTuple(at("t")),
  list: ({ saver }) => collect(saver.list(whole("t"))),
  getDeltaChannelHistory: ({ saver }) => saver.getDeltaChannelHistory({ config: at("t", "b"), channels: ["log"] }),
  put: ({ saver }) => put(saver, at("t", "b"), "c", { n: 3 }),
  "a large put": ({ saver }) => put(saver, at("t", "b"), "c", NOTE),
  "a first put": ({ saver }) => put(saver, at("new"), "a"),
  putWrites: ({ saver }) => saver.putWrites(at("t", "b"), [["n", 3]], "task"),
  listThreads: ({ saver }) => collect(saver.listThreads()),
  updateThread: ({ saver }) => saver.updateThread("t", { title: "New" }),
  deleteThread: ({ saver }) => saver.deleteThread("t"),
  deleteIdleThreads: ({ saver }) => saver.deleteIdleThreads({ idleMs: 0 }),
  pruneThread: ({ saver }) => saver.pruneThread("t", { keepLast: 1 }),
  copyThread: ({ saver }) => saver.copyThread("t", "copy"),
  exportThread: ({ saver }) => exportBytes(saver, "t"),
  importThread: ({ saver, file }) => saver.importThread(file, { threadId: "imported" }),
  verify: ({ saver }) => saver.verify("t"),
  usage: ({ saver }) => saver.usage(),
  "store.get": ({ items }) => items.get(["notes"], "a"),
  "store.search": ({ items }) => items.search(["notes"]),
  "store.listNamespaces": ({ items }) => items.listNamespaces(),
  "store.put": ({ items }) => items.put(["notes"], "b", NOTE),
  "store.delete": ({ items }) => items.delete(["notes"], "a"),
  "store.sweepExpiredItems": ({ items }) => items.sweepExpiredItems(),
};

describe.each([
  ["a plain store", {}],
  ["an encrypted store", { encryption: { key: new Uint8Array(32).fill(7) } }],
])("in %s", (_, options) => {
  function connect(backend) {
    const saver = new release.EdgeSaver(backend, options);
    return { saver, items: new release.EdgeStore(saver) };
  }

  /** A store that the release wrote, with the saver that wrote it. */
  async function released(wrap = (backend) => backend) {
    const backend = wrapBackend(new MemoryBackend(), { limits: SMALL_LIMITS });
    const warm = connect(wrap(backend));
    await put(warm.saver, await put(warm.saver, at("t"), "a", { n: text(3) }), "b", { n: text(4) });
    await warm.items.put(["notes"], "a", NOTE);
    await warm.items.search(["notes"]);
    return { backend, warm, file: await exportBytes(warm.saver, "t") };
  }

  it("takes turns with the release under format: 1", async () => {
    const { backend, warm } = await released();
    const saver = new EdgeSaver(backend, { ...options, format: 1 });
    for (let turn = 1; turn <= 6; turn++) await chat(turn % 2 ? saver : warm.saver).turn(turn);
    await saver.pruneThread("chat", { keepLast: 8 });
    await warm.saver.pruneThread("chat", { keepLast: 4 });
    await writeEdited(saver);
    await saver.copyThread("chat", "copy");
    await new EdgeStore(saver).put(["notes"], "b", NOTE);

    for (const old of [warm, connect(backend)]) {
      for (const threadId of ["chat", "copy"]) {
        assertSameMessages(await chat(old.saver, { threadId }).read(), expectedMessages(6));
      }
      for (const threadId of ["chat", "copy", EDITED]) expect(await old.saver.verify(threadId)).toEqual(WHOLE);
      expect((await old.items.get(["notes"], "b")).value).toEqual(NOTE);
    }
    const elsewhere = connect(new MemoryBackend()).saver;
    await elsewhere.importThread(await exportBytes(saver, EDITED));
    await expectEdited(elsewhere);
    await continueEdited(warm.saver);
    await warm.saver.deleteThread("copy");
    expect([await saver.getTuple(at("copy")), await saver.verify(EDITED)]).toEqual([undefined, WHOLE]);
  });

  it.each(Object.keys(CALLS))("makes the release's %s fail after an upgrade, warm or cold", async (name) => {
    const { backend, warm, file } = await released();
    // The heads that the warm saver has cached stay as they are, so only the format record can stop it.
    await writeEdited(new EdgeSaver(backend, options));
    const before = await rowsOf({ backend: () => backend });
    for (const old of [warm, connect(backend)]) {
      expect(await codeOf(CALLS[name]({ ...old, file }))).toBe("newer_format");
    }
    expect(await rowsOf({ backend: () => backend })).toEqual(before);
  });

  it.each(Object.keys(CALLS))("loses nothing if the upgrade comes at any point of the release's %s", async (name) => {
    for (let point = 0, reached = true; reached; point++) {
      let left = Infinity;
      let upgraded = false;
      const interrupted = (backend) => {
        const after = (call) => async (request) => {
          if (left-- === 0) {
            await put(new EdgeSaver(backend, options), at("t", "b"), "z", NOTE);
            upgraded = true;
          }
          return call(request);
        };
        return wrapBackend(backend, { read: after(backend.read), commit: after(backend.commit) });
      };
      const { backend, warm, file } = await released(interrupted);
      left = point;
      const code = await codeOf(CALLS[name]({ ...warm, file }));
      reached = upgraded;
      expect(reached ? ["newer_format", "no error"] : ["no error"], `call ${point}`).toContain(code);
      if (!reached) continue;
      const saver = new EdgeSaver(backend, options);
      expect([await valuesAt(saver, at("t", "z")), await saver.verify("t")], `call ${point}`).toEqual([NOTE, WHOLE]);
    }
  });

  it("makes the release refuse a new store and its export files, but read them once migrated back", async () => {
    const [backend, older] = [new MemoryBackend(), new MemoryBackend()];
    const saver = new EdgeSaver(backend, options);
    await writeEdited(saver);
    expect(await codeOf(connect(backend).saver.getTuple(at(EDITED)))).toBe("newer_format");
    expect(await codeOf(connect(older).saver.importThread(await exportBytes(saver, EDITED)))).toBe("newer_format");
    await migrate(saver, new EdgeSaver(older, { ...options, format: 1 }));
    await continueEdited(connect(older).saver);
  });
});
