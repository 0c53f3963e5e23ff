import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
import { describe, expect, it, onTestFinished } from "vitest";
import { ROOT } from "../../scripts/entries.js";
import { CommandError } from "../../src/cli/errors.js";
import { connect } from "../sqlite/driver.js";
import { testFile } from "../sqlite/harness.js";
import { graphs } from "./fixtures/graphs.js";
import { edit, fixture, idsIn, imported, on, run } from "./import-support.js";

const PYTHON = "python-msgpack.sqlite";
const DEV_FILE = ".langgraph_api/.langgraphjs_api.checkpointer.json";
const OPS_FILE = ".langgraph_api/.langgraphjs_ops.json";
const HELLO = { messages: "Hello" };

function fileWith(content) {
  const { path } = testFile();
  writeFileSync(path, content);
  return path;
}

function cut(path) {
  truncateSync(path, statSync(path).size >> 1);
  return path;
}

async function exportFile(turns = 1, saver = new InMemorySaver()) {
  for (let turn = 0; turn < turns; turn++) await graphs(saver).chat.invoke(HELLO, on("chat"));
  await saver.updateThread("chat", { title: "Payments" });
  return fileWith(await new Response(saver.exportThread("chat")).bytes());
}

const lengthOf = async (saver, id = "chat") => (await saver.getTuple(on(id))).checkpoint.channel_values.messages.length;

describe("a whole file", () => {
  it("comes in the order of last use, and stays as it was", async () => {
    const [saver, path, progress] = [new InMemorySaver(), fixture(PYTHON), []];
    const before = readFileSync(path);
    const result = await run(saver, path, { onProgress: (...each) => progress.push(each) });
    const { checkpoints } = await saver.usage();
    expect(result).toMatchObject({ threads: 11, checkpoints, failed: [] });
    expect((await idsIn(saver)).slice(0, 4)).toEqual(["chat", "functional", "review", "values"]);
    expect([progress[0], progress.at(-1)]).toEqual([
      [1, checkpoints],
      [checkpoints, checkpoints],
    ]);
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  it("gives a thread the age of its first checkpoint", async () => {
    const { saver } = await imported("python-2024.sqlite", "chat");
    expect((await saver.getThread("chat")).createdAt).toEqual(new Date("2024-04-30T10:00:00Z"));
  });

  it("goes into a scoped and encrypted store", async () => {
    const { path, connect: open } = testFile();
    const saver = new SQLiteSaver(open(), { scope: "ada", encryption: { key: new Uint8Array(32).fill(7) } });
    await run(saver, fixture(PYTHON));
    expect([await lengthOf(saver), await idsIn(new SQLiteSaver(open()))]).toEqual([10, []]);
    expect(readFileSync(path).includes("Hello")).toBe(false);
  });

  it("finds the thread 42 of SqliteSaver", async () => {
    const { saver, result } = await imported("js.sqlite", "42");
    expect([await lengthOf(saver, "42"), result.notes]).toEqual([5, [expect.stringContaining('"42.0"')]]);
  });

  it("reads the first table of LangGraph.js, and the writes with paths of today's Python", async () => {
    const first = edit(
      fixture("js.sqlite"),
      `CREATE TABLE old AS SELECT thread_id, checkpoint_id, parent_checkpoint_id AS parent_id, CAST(checkpoint AS TEXT)
         AS checkpoint, CAST(metadata AS TEXT) AS metadata FROM checkpoints WHERE thread_id = 'chat';
       DROP TABLE writes; DROP TABLE checkpoints; ALTER TABLE old RENAME TO checkpoints`,
    );
    const withPaths = edit(fixture(PYTHON), "ALTER TABLE writes ADD COLUMN task_path TEXT NOT NULL DEFAULT ''");
    for (const path of [first, withPaths]) {
      const saver = new InMemorySaver();
      await run(saver, path, { threadId: "chat" });
      expect(await Array.fromAsync(graphs(saver).chat.getStateHistory(on("chat")))).toHaveLength(10);
      expect((await saver.getTuple(on("chat"))).parentConfig).toBeDefined();
    }
  });

  it("is read while its application writes", async () => {
    const [saver, path] = [new InMemorySaver(), fixture("js.sqlite")];
    const application = connect(path);
    onTestFinished(() => application.close());
    await run(saver, path, { threadId: "chat", onProgress: () => application.exec("DELETE FROM checkpoints") });
    expect(await lengthOf(saver)).toBe(10);
  });

  it.each(["", ".langgraph_api", DEV_FILE])("of langgraph dev has its titles, given as %j", async (within) => {
    const saver = new InMemorySaver();
    expect(await run(saver, join(fixture("dev"), within))).toMatchObject({ threads: 9, failed: [], notes: [] });
    expect((await saver.getThread("chat")).metadata).toEqual({ title: "Payments ☕", graph_id: "chat" });
    expect((await saver.getThread("unused")).metadata).toEqual({ title: "New chat" });
  });

  it.each([
    [rmSync, "There is no"],
    [cut, "cut short"],
  ])("of langgraph dev comes without its titles: %#", async (spoil, note) => {
    const [saver, folder] = [new InMemorySaver(), fixture("dev")];
    spoil(join(folder, OPS_FILE));
    expect(await run(saver, folder)).toMatchObject({ threads: 8, notes: [expect.stringContaining(note)] });
  });
});

describe("the file of langgraph dev", () => {
  it("is read as an editor on Windows saves it", async () => {
    const path = join(fixture("dev"), DEV_FILE);
    writeFileSync(
      path,
      `\ufeff${JSON.stringify(JSON.parse(readFileSync(path, "utf8")), null, 2).replaceAll("\n", "\r\n")}\r\n`,
    );
    expect(await run(new InMemorySaver(), path)).toEqual((await imported("dev")).result);
  });

  it("has a write of bytes, whose type the server drops", async () => {
    const [saver, path] = [new InMemorySaver(), join(fixture("dev"), DEV_FILE)];
    writeFileSync(path, readFileSync(path, "utf8").replace(/"data","[^"]*"/, '"data","AP8="'));
    await run(saver, path, { threadId: "values" });
    const writes = (await Array.fromAsync(saver.list(on("values")))).flatMap(({ pendingWrites }) => pendingWrites);
    expect(writes).toContainEqual([expect.any(String), "data", new Uint8Array([0, 255])]);
  });

  it("is refused if the server rewrites it meanwhile", async () => {
    const path = join(fixture("dev"), DEV_FILE);
    const onProgress = () => setImmediate(() => utimesSync(path, 0, 0));
    await expect(run(new InMemorySaver(), path, { onProgress })).rejects.toThrow("was rewritten while it was read");
  });
});

describe("a second run", () => {
  it.each([PYTHON, "js.sqlite", "dev", "an export"])("changes nothing of %s", async (source) => {
    const path = source === "an export" ? await exportFile() : fixture(source);
    const database = testFile().connect();
    const first = await run(new SQLiteSaver(database), path);
    const changes = () => database.prepare("SELECT total_changes() AS n").get().n;
    const before = changes();
    expect(await run(new SQLiteSaver(database), path)).toEqual({ ...first, addedThreads: 0, addedCheckpoints: 0 });
    expect([changes(), first.threads > 0]).toEqual([before, true]);
  });

  it("decodes nothing that is done", async () => {
    const [saver, path] = [new InMemorySaver(), fixture(PYTHON)];
    const first = await run(saver, path);
    expect(await run(saver, edit(path, "UPDATE checkpoints SET type = 'pickle'"))).toEqual({
      ...first,
      addedThreads: 0,
      addedCheckpoints: 0,
    });
  });

  it("adds what the source has gained, and keeps what the target has", async () => {
    const saver = new InMemorySaver();
    const later = `(SELECT checkpoint_id FROM checkpoints WHERE thread_id = 'chat' ORDER BY 1 LIMIT -1 OFFSET 5)`;
    const earlier = `DELETE FROM writes WHERE thread_id = 'twice' OR checkpoint_id IN ${later};
      DELETE FROM checkpoints WHERE checkpoint_id IN ${later}`;
    await run(saver, edit(fixture(PYTHON), earlier));
    await graphs(saver).breakpoint.invoke(null, on("breakpoint"));
    expect(await lengthOf(saver)).toBe(5);
    expect((await run(saver, fixture(PYTHON))).failed).toEqual([]);
    expect([await lengthOf(saver), await lengthOf(saver, "breakpoint")]).toEqual([10, 5]);
    expect((await graphs(saver).twice.getState(on("twice"))).tasks[0].interrupts).toMatchObject([{ value: "age?" }]);
  });

  it("leaves a deleted thread deleted, unless it is named or the source is its export", async () => {
    for (const [path, options, addedThreads] of [
      [fixture(PYTHON), {}, 0],
      [fixture(PYTHON), { threadId: "chat" }, 1],
      [await exportFile(), {}, 1],
    ] as const) {
      const saver = new InMemorySaver();
      await run(saver, path, options);
      await saver.deleteThread("chat");
      const { notes, ...again } = await run(saver, path, options);
      expect(again).toMatchObject({ addedThreads });
      expect(notes.some((note) => /deleted.*"chat"/.test(note))).toBe(!addedThreads);
      expect((await idsIn(saver)).includes("chat")).toBe(Boolean(addedThreads));
    }
  });

  it("adds the turns of a later export", async () => {
    const [source, saver] = [new InMemorySaver(), new InMemorySaver()];
    await run(saver, await exportFile(1, source));
    expect(await run(saver, await exportFile(1, source))).toMatchObject({ threads: 1, checkpoints: 10, failed: [] });
    expect([await lengthOf(saver), (await saver.getThread("chat")).metadata]).toEqual([10, { title: "Payments" }]);
  });

  /** Each thread that is there is whole, some are not there, and another run brings those. */
  async function expectToResume(saver, path) {
    const whole = (await imported(PYTHON)).saver;
    const counts = (of, ids) => Promise.all(ids.map(async (id) => (await of.usage(id)).checkpoints));
    const [some, all] = [await idsIn(saver), await idsIn(whole)];
    expect(some.length).toBeGreaterThan(0);
    expect(some.length).toBeLessThan(all.length);
    expect(await counts(saver, some)).toEqual(await counts(whole, some));
    expect((await run(saver, path)).failed).toEqual([]);
    expect([await idsIn(saver), await counts(saver, all)]).toEqual([all, await counts(whole, all)]);
  }

  it("resumes after an abort", async () => {
    const [saver, path, stop] = [new InMemorySaver(), fixture(PYTHON), new AbortController()];
    const onProgress = (done) => done === 11 && setImmediate(() => stop.abort());
    await expect(run(saver, path, { signal: stop.signal, onProgress })).rejects.toMatchObject({ code: "aborted" });
    await expectToResume(saver, path);
  });

  it("resumes after SIGKILL", async () => {
    const contents = `
      import { DatabaseSync } from "node:sqlite";
      import { SQLiteSaver } from "./adapters/sqlite/index.ts";
      import { importInto, sourceAt } from "./src/cli/import/index.ts";
      const onProgress = (done) => done === 11 && process.kill(process.pid, "SIGKILL");
      const saver = new SQLiteSaver(new DatabaseSync(process.argv[3]));
      await importInto(saver, await sourceAt(process.argv[2]), { signal: new AbortController().signal, onProgress });`;
    const outfile = join(ROOT, "node_modules/.cache/sqlite/import-killed.mjs");
    buildSync({
      stdin: { contents, resolveDir: ROOT },
      outfile,
      bundle: true,
      format: "esm",
      platform: "node",
      packages: "external",
    });
    const [source, target] = [fixture(PYTHON), testFile()];
    const child = spawn(process.execPath, ["--no-warnings", outfile, source, target.path], { stdio: "inherit" });
    expect(await once(child, "exit")).toEqual([null, "SIGKILL"]);
    await expectToResume(new SQLiteSaver(target.connect()), source);
  });
});

describe("one bad thread", () => {
  it.each([
    ["type = 'pickle'", "is a pickle"],
    ["type = 'msgpack+aes'", "is encrypted"],
    ["type = 'cbor'", "custom serializer"],
    ["checkpoint = substr(checkpoint, 1, 40)", "cut short"],
    ["checkpoint = x'90'", "not a checkpoint"],
  ])("with %s does not stop the others, and leaves nothing", async (change, reason) => {
    const last = "(SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = 'twice')";
    const saver = new InMemorySaver();
    const result = await run(
      saver,
      edit(fixture(PYTHON), `UPDATE checkpoints SET ${change} WHERE checkpoint_id = ${last}`),
    );
    expect(result).toMatchObject({
      threads: 10,
      failed: [{ threadId: "twice", reason: expect.stringContaining(reason) }],
    });
    expect(await saver.getThread("twice")).toBeUndefined();
  });

  it("may be on a damaged page", async () => {
    const path = fixture(PYTHON);
    const bytes = readFileSync(path);
    const page = bytes.indexOf("ValueError") & ~1023;
    writeFileSync(path, bytes.fill(0xff, page, page + 1024));
    const { failed, threads } = await run(new InMemorySaver(), path);
    expect(failed).toContainEqual({ threadId: "failed", reason: expect.stringContaining("damaged") });
    expect(threads).toBeGreaterThan(7);
  });

  it("is found to be a pickle in a table that has no types", async () => {
    const { result } = await imported("python-2024.sqlite");
    expect(result).toMatchObject({
      threads: 3,
      failed: [{ threadId: "pickled", reason: expect.stringContaining("is a pickle") }],
    });
  });

  it("can be one that is too large for the target", async () => {
    const { failed } = await run(new InMemorySaver({ maxValueBytes: 1000 }), fixture(PYTHON));
    expect(failed).toContainEqual({ threadId: "values", reason: expect.stringContaining("maxValueBytes") });
  });

  it.each([
    [PYTHON, 10],
    ["an export", 0],
  ])("of %s clashes with another under its id", async (source, threads) => {
    const path = threads ? fixture(source) : await exportFile();
    const saver = new InMemorySaver();
    await graphs(saver).breakpoint.invoke(HELLO, on("chat"));
    const failed = [{ threadId: "chat", reason: expect.stringContaining("another history") }];
    for (const _ of [1, 2]) expect(await run(saver, path)).toMatchObject({ threads, failed });
    expect(await lengthOf(saver)).toBe(2);
  });
});

describe("a wrong source", () => {
  const pickles = () => {
    const folder = join(testFile().folder, ".langgraph_api");
    mkdirSync(folder);
    writeFileSync(join(folder, ".langgraph_checkpoint.1.pckl"), Uint8Array.of(0x80, 2, 0x7d, 0x2e));
    return folder;
  };
  const locked = () => {
    const path = fixture(PYTHON);
    const holder = connect(path);
    onTestFinished(() => holder.close());
    holder.exec("BEGIN EXCLUSIVE");
    return path;
  };

  it.each([
    ["does not exist", () => testFile().path],
    ["is empty", () => fileWith("")],
    ["is not an export file", () => fileWith("thread,message\n")],
    ["is not an export file", () => join(fixture("dev"), OPS_FILE)],
    ["is a folder without", () => testFile().folder],
    ["holds pickles", () => join(pickles(), "..")],
    ["is a pickle", () => join(pickles(), ".langgraph_checkpoint.1.pckl")],
    ["Its tables are: checkpoints", () => edit(testFile().path, "CREATE TABLE checkpoints (race, lap)")],
    ["is cut short or damaged", () => cut(fixture(PYTHON))],
    ["is locked", locked],
    ["is cut short", () => cut(join(fixture("dev"), DEV_FILE))],
    ["not valid JSON", () => fileWith('{"json":{"storage":{]}}')],
    ["an entry of its storage", () => fileWith('{"json":{"storage":{"t":{"":{"c":7}}}}}')],
    ["Nothing was imported", async () => cut(await exportFile())],
  ])("is told that it %s", async (message, make) => {
    const saver = new InMemorySaver();
    const error = await run(saver, await make()).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(CommandError);
    expect([error.message, await idsIn(saver)]).toEqual([expect.stringContaining(message), []]);
  });

  it("may lack the thread that is asked for", async () => {
    for (const path of [fixture(PYTHON), fixture("dev"), await exportFile()])
      await expect(run(new InMemorySaver(), path, { threadId: "other" })).rejects.toThrow(
        /no thread "other"|only the thread/,
      );
  });
});
