import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
import { backendConformance } from "langgraph-checkpoint-edge/testing";
import { describe, expect, it } from "vitest";
import { SQLiteBackend } from "../../adapters/sqlite/backend.js";
import { allRows, commit, row } from "../support/backends.js";
import { chat, transcriptSize } from "../support/chat-workload.js";
import { notebook } from "../support/notes.js";
import { seeded } from "../support/seeded.js";
import { asVersion, connect as connectTo, DRIVER } from "./driver.js";
import { testFile } from "./harness.js";

const failure = (code, text) => ({ code, message: expect.stringContaining(text) });
const pragma = (database, name) => Object.values(database.prepare(`PRAGMA ${name}`).get())[0];
const tables = (database) =>
  database
    .prepare("SELECT name FROM sqlite_master WHERE type = 'table'")
    .all()
    .map(({ name }) => name);
const isPending = (promise) => Promise.race([promise.then(() => false), sleep(100, true)]);

describe("the constructor", () => {
  const method = () => {};
  it.each([
    ["nothing", undefined],
    ["a path", "agent.db"],
    ["options", { path: "agent.db" }],
    ["a promise", Promise.resolve()],
    ["an asynchronous driver", { prepare: method, exec: method, batch: method }],
    ["the promise wrapper of sqlite3", { prepare: method, exec: method, open: method, all: method }],
  ])("refuses %s", (_, database) => {
    expect(() => new SQLiteSaver(database)).toThrow(
      expect.objectContaining(failure("invalid_argument", "DatabaseSync")),
    );
  });

  it("refuses a prefix that is not a name", () => {
    const create = () => new SQLiteSaver(testFile().connect(), { tablePrefix: "a; DROP TABLE users" });
    expect(create).toThrow(expect.objectContaining(failure("invalid_argument", "tablePrefix")));
  });
});

describe("the file", () => {
  it("is untouched until the first write, which adds one table and WAL and keeps a safe setting", async () => {
    const { path, connect } = testFile();
    const database = asVersion(connect(), "3.51.3");
    database.exec("CREATE TABLE users (name TEXT); INSERT INTO users VALUES ('kept')");
    const [before, timeout] = [readFileSync(path), pragma(database, "busy_timeout")];
    const notes = notebook(new SQLiteSaver(database, null));
    expect(await notes.read()).toBeUndefined();
    expect(readFileSync(path).equals(before)).toBe(true);

    database.exec("PRAGMA synchronous = EXTRA");
    await notes.add("a");
    expect(pragma(connect(), "journal_mode")).toBe("wal");
    expect([pragma(database, "busy_timeout"), pragma(database, "synchronous")]).toEqual([timeout, 3]);
    expect(tables(database)).toEqual(["users", "langgraph_checkpoint_rows"]);
    expect(database.prepare("SELECT name FROM users").all()).toEqual([{ name: "kept" }]);
  });

  it("keeps a store for each prefix", async () => {
    const database = testFile().connect();
    const add = (tablePrefix, note) => notebook(new SQLiteSaver(database, { tablePrefix })).add(note);
    expect([await add("a_", 1), await add("b_", 2), await add("A_", 3)]).toEqual([[1], [2], [1, 3]]);
  });

  it("starts again after its table is dropped", async () => {
    const database = testFile().connect();
    const notes = notebook(new SQLiteSaver(database));
    await notes.add("a");
    database.exec("DROP TABLE langgraph_checkpoint_rows");
    expect(await notes.add("b")).toEqual(["b"]);
  });

  it("holds a chat of 60 turns in at most twice its transcript", { timeout: 180_000 }, async () => {
    const { path, connect } = testFile();
    const database = connect();
    const transcript = transcriptSize(await chat(new SQLiteSaver(database)).play(60));
    database.close();
    expect(existsSync(`${path}-wal`)).toBe(false);
    expect(statSync(path).size / transcript).toBeLessThanOrEqual(2);
  });

  it("is left alone if it is not a database", async () => {
    const { path, connect } = testFile();
    writeFileSync(path, "A letter. ".repeat(100));
    const notes = notebook(new SQLiteSaver(connect()));
    await expect(notes.add("a")).rejects.toMatchObject(failure("storage_failed", "not a database"));
    expect(readFileSync(path, "utf8")).toBe("A letter. ".repeat(100));
  });

  it("gives storage_full when it cannot grow, keeps what it has, and has room again after a delete", async () => {
    const database = testFile().connect();
    const saver = new SQLiteSaver(database);
    const { bytes } = seeded(1);
    await notebook(saver, "large").add(bytes(400_000));
    await notebook(saver).add("a");
    database.exec(`PRAGMA max_page_count = ${Number(pragma(database, "page_count"))}`);
    await expect(notebook(saver, "next").add(bytes(100_000))).rejects.toMatchObject({ code: "storage_full" });
    expect(await notebook(saver).read()).toEqual(["a"]);
    await saver.deleteThread("large");
    expect(await notebook(saver, "next").add(bytes(100_000))).toHaveLength(1);
    expect(await saver.verify("next")).toMatchObject({ ok: true });
  });
});

describe("the journal", () => {
  const addWith = (database, note) => notebook(new SQLiteSaver(database)).add(note);
  /** Bytes 18 and 19 of the header are 2 in WAL mode. A connection that asked would keep the file in that mode. */
  const isWal = (path) => readFileSync(path)[18] === 2;

  it.each([
    ...["3.44.5", "3.45.9", "3.47.2", "3.50.6", "3.51.2"].map((version) => [version, false]),
    ...["3.44.6", "3.50.7", "3.51.3", "3.52.0", "3.100.0"].map((version) => [version, true]),
  ])("with SQLite %s is a write-ahead log: %s", async (version, expected) => {
    const { path, connect } = testFile();
    await addWith(asVersion(connect(), version), "a");
    expect(isWal(path)).toBe(expected);
  });

  it("leaves WAL mode if its SQLite has the WAL-reset bug", async () => {
    const { path, connect } = testFile();
    const earlier = asVersion(connect(), "3.51.3");
    await addWith(earlier, "a");
    earlier.close();
    expect(await addWith(asVersion(connect(), "3.51.2"), "b")).toEqual(["a", "b"]);
    expect(isWal(path)).toBe(false);
  });

  it("with that bug, checkpoints only under the write lock until it can leave WAL mode", async () => {
    const { path, connect } = testFile();
    const other = connect();
    other.exec("PRAGMA busy_timeout = 0; PRAGMA journal_mode = WAL; CREATE TABLE users (name TEXT)");
    const database = asVersion(connect(), "3.51.2");
    const prepare = database.prepare.bind(database);
    let checkpoints = 0;
    database.prepare = (query) => {
      if (query.includes("wal_checkpoint")) {
        expect(() => other.exec("INSERT INTO users VALUES ('racer')")).toThrow("locked");
        checkpoints++;
      }
      return prepare(query);
    };
    database.exec("PRAGMA synchronous = OFF");
    const backend = new SQLiteBackend(database);
    const write = async (count) => {
      for (let i = 0; i < count; i++)
        await commit(backend, { puts: [{ key: "k", value: new Uint8Array(40_000).fill(i) }] });
    };
    await write(200);
    expect([isWal(path), Number(pragma(database, "wal_autocheckpoint")), checkpoints]).toEqual([true, 0, 7]);
    expect(statSync(`${path}-wal`).size).toBeLessThan(50 * 40_000);

    other.close();
    await write(32);
    expect([isWal(path), pragma(database, "integrity_check")]).toEqual([false, "ok"]);
    expect((await allRows(backend))[0].value[0]).toBe(31);
  });

  it.each(["3.51.2", "3.51.3"])("waits for the disk with SQLite %s, unless that is turned off", async (version) => {
    const { connect } = testFile();
    const [first, second, off] = [connect(), connect(), connect()].map((each) => asVersion(each, version));
    off.exec("PRAGMA synchronous = OFF");
    for (const database of [first, second, off]) await addWith(database, "a");
    expect([first, second, off].map((database) => pragma(database, "synchronous"))).toEqual([3, 3, 0]);
  });

  it("leaves that setting alone with relaxed durability", async () => {
    const database = testFile().connect();
    database.exec("PRAGMA synchronous = NORMAL");
    await notebook(new SQLiteSaver(database, { durability: "relaxed" })).add("a");
    expect(pragma(database, "synchronous")).toBe(1);
  });
});

describe("a connection", () => {
  it("stays open when the saver closes", async () => {
    const database = testFile().connect();
    const saver = new SQLiteSaver(database);
    await notebook(saver).add("a");
    await saver.close();
    expect(tables(database)).toHaveLength(1);
  });

  it.each(["before", "after"])("that was closed %s its first use gives unavailable", async (when) => {
    const database = testFile().connect();
    const notes = notebook(new SQLiteSaver(database));
    if (when === "after") await notes.add("a");
    database.close();
    await expect(notes.read()).rejects.toMatchObject(failure("unavailable", "closed"));
    await expect(commit(new SQLiteBackend(database), {})).rejects.toMatchObject(failure("unavailable", "closed"));
  });

  it.each(["WAL", "DELETE"])("that is read-only reads a file in %s mode, and refuses to write", async (mode) => {
    const { connect } = testFile();
    const writer = connect();
    await notebook(new SQLiteSaver(writer)).add("a");
    await new EdgeStore(new SQLiteSaver(writer)).put(["notes"], "a", { kept: true });
    writer.exec(`PRAGMA journal_mode = ${mode}`);
    writer.close();
    const database = connect({ readOnly: true });
    const saver = new SQLiteSaver(database);
    await expect(notebook(saver).add("b")).rejects.toMatchObject(failure("unavailable", "read-only"));
    expect(await notebook(saver).read()).toEqual(["a"]);
    expect((await saver.listThreads().next()).value).toMatchObject({ threadId: "notes" });
    expect(await new EdgeStore(saver).get(["notes"], "a")).toMatchObject({ value: { kept: true } });
    expect(await notebook(new SQLiteSaver(database, { tablePrefix: "unused_" })).read()).toBeUndefined();
  });

  it.runIf(DRIVER === "node:sqlite")("works after it is closed and opened again", async () => {
    const database = testFile().connect();
    const notes = notebook(new SQLiteSaver(database));
    await notes.add("a");
    database.close();
    database.open();
    expect(await notes.add("b")).toEqual(["a", "b"]);
    expect(pragma(database, "synchronous")).toBe(3);
  });

  describe("in memory, with big integers, and rows as arrays where the driver has them", () => {
    const tests = backendConformance(() => {
      const database = connectTo(":memory:", { readBigInts: true, returnArrays: true });
      database.defaultSafeIntegers?.();
      return { backend: () => new SQLiteBackend(database), dispose: () => database.close() };
    });
    for (const { name, run } of tests) it(name, run);
  });
});

describe("a busy database", () => {
  it.each(["first", "later"])("holds up a %s write but not the event loop", async (which) => {
    const { connect } = testFile();
    const [own, other] = [connect(), connect()];
    own.exec("PRAGMA busy_timeout = 0");
    const notes = notebook(new SQLiteSaver(own));
    if (which === "later") await notes.add("a");
    other.exec("BEGIN IMMEDIATE");
    const adding = notes.add("b");
    // Longer than the backend polls, so the core has to retry too.
    await sleep(700);
    expect(await isPending(adding)).toBe(true);
    other.exec("COMMIT");
    expect(await adding).toEqual(which === "later" ? ["a", "b"] : ["b"]);
  });

  it("does not hold up a read", async () => {
    const { connect } = testFile();
    const notes = notebook(new SQLiteSaver(connect()));
    await notes.add("a");
    connect().exec("BEGIN IMMEDIATE; DELETE FROM langgraph_checkpoint_rows");
    expect(await notes.read()).toEqual(["a"]);
  });
});

describe("the application's own transaction", () => {
  it.each(["COMMIT", "ROLLBACK"])("is waited for, so its %s neither takes a write along nor is undone", async (end) => {
    const { connect } = testFile();
    const database = connect();
    const backend = new SQLiteBackend(database);
    database.exec("CREATE TABLE users (name TEXT)");
    for (const key of ["first", "second"]) {
      database.exec(`BEGIN; INSERT INTO users VALUES ('${key}')`);
      const writing = commit(backend, { puts: [row(key)] });
      expect(await isPending(writing)).toBe(true);
      database.exec(end);
      expect(await writing).toBe(true);
    }
    expect(await allRows(new SQLiteBackend(connect()))).toEqual([row("first"), row("second")]);
    expect(database.prepare("SELECT * FROM users").all()).toHaveLength(end === "COMMIT" ? 2 : 0);
  });

  it("is named in the error if it waits for the saver, and stays open", async () => {
    const database = testFile().connect();
    database.exec("BEGIN; CREATE TABLE users (name TEXT)");
    const adding = notebook(new SQLiteSaver(database)).add("a");
    await expect(adding).rejects.toMatchObject(failure("storage_failed", "end your own transaction"));
    database.exec("COMMIT");
    expect(tables(database)).toEqual(["users"]);
  });

  it("is waited for in an unfinished query too, whose snapshot is out of date", async () => {
    const { connect } = testFile();
    const database = connect();
    const notes = notebook(new SQLiteSaver(database));
    await notes.add("a");
    const rows = database.prepare("SELECT key FROM langgraph_checkpoint_rows").iterate();
    rows.next();
    await notebook(new SQLiteSaver(connect())).add("b");
    const adding = notes.add("c");
    await sleep(100);
    rows.return();
    expect(await adding).toEqual(["a", "b", "c"]);
  });

  it("is waited for in an unfinished UPDATE … RETURNING, which keeps its changes", async () => {
    const database = testFile().connect();
    const backend = new SQLiteBackend(database);
    await commit(backend, { puts: [row("a")] });
    database.exec("CREATE TABLE jobs (taken); INSERT INTO jobs VALUES (0), (0)");
    const update = database.prepare("UPDATE jobs SET taken = 1 RETURNING taken");
    const jobs = update.iterate();
    jobs.next();
    const writing = commit(backend, { puts: [row("b")] });
    expect(await isPending(writing)).toBe(true);
    expect([...jobs]).toHaveLength(1);
    expect(await writing).toBe(true);
    expect(database.prepare("SELECT taken FROM jobs").all()).toEqual([{ taken: 1 }, { taken: 1 }]);
  });
});

describe("an attached database", () => {
  it("is not read or changed, even if it has a saver's table", async () => {
    const backup = testFile();
    const writer = backup.connect();
    await notebook(new SQLiteSaver(writer)).add("old");
    writer.exec("PRAGMA journal_mode = DELETE");
    writer.close();
    const before = readFileSync(backup.path);

    const { connect } = testFile();
    const database = connect();
    database.prepare("ATTACH ? AS backup").run(backup.path);
    expect(await notebook(new SQLiteSaver(database)).add("new")).toEqual(["new"]);
    expect(await notebook(new SQLiteSaver(connect())).read()).toEqual(["new"]);
    expect(readFileSync(backup.path).equals(before)).toBe(true);
  });
});

it("leaves no deleted text in the file's free pages", async () => {
  const { path, connect } = testFile();
  const database = connect();
  const saver = new SQLiteSaver(database);
  for (let n = 0; n < 100; n++) await saver.updateThread(`t${n}`, { title: "hunter2 ".repeat(40) });
  for (let n = 0; n < 100; n++) await saver.deleteThread(`t${n}`);
  database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  expect(readFileSync(path).includes("hunter2")).toBe(false);
});
