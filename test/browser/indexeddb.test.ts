import { deleteDB, openDB } from "idb";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { IndexedDBBackend } from "../../adapters/indexeddb/backend.js";
import { STORE } from "../../adapters/indexeddb/connection.js";
import { allRows, commit, get, row } from "../support/backends.js";
import { notebook } from "../support/notes.js";

let name;
beforeEach(() => {
  name = `test-${crypto.randomUUID()}`;
});
afterEach(async () => {
  vi.restoreAllMocks();
  await deleteDB(name);
});

const reload = (options?) => notebook(new IndexedDBSaver({ name, ...options }));
const watchTransactions = () => vi.spyOn(IDBDatabase.prototype, "transaction").mock;

describe("IndexedDBSaver", () => {
  it("opens nothing until it is used, and then once", async () => {
    const open = vi.spyOn(IDBFactory.prototype, "open");
    const thread = reload();
    await Promise.resolve();
    expect(open).not.toHaveBeenCalled();
    await Promise.all([thread.read(), thread.read()]);
    expect(open).toHaveBeenCalledOnce();
  });

  it("reopens a connection that was lost without notice", async () => {
    const transactions = watchTransactions();
    const thread = reload();
    await thread.add("a");
    transactions.contexts[0].close();
    expect(await thread.add("b")).toEqual(["a", "b"]);
    expect(new Set(transactions.contexts).size).toBe(2);
  });

  it("writes again when the browser aborts a transaction", async () => {
    vi.spyOn(IDBTransaction.prototype, "commit").mockImplementationOnce(function () {
      this.abort();
    });
    await reload().add("a");
    expect(await reload().read()).toEqual(["a"]);
  });

  it("opens again when the browser aborts the creation of the database", async () => {
    vi.spyOn(IDBDatabase.prototype, "createObjectStore").mockImplementationOnce(function (store) {
      const created = this.createObjectStore(store);
      created.transaction.abort();
      return created;
    });
    expect(await reload().add("a")).toEqual(["a"]);
  });

  it("lets go of its connection on close, and opens another when used again", async () => {
    const transactions = watchTransactions();
    const saver = new IndexedDBSaver({ name });
    await notebook(saver).add("a");
    await saver.close();
    expect(() => transactions.contexts[0].transaction(STORE)).toThrow(
      expect.objectContaining({ name: "InvalidStateError" }),
    );
    expect(await notebook(saver).add("b")).toEqual(["a", "b"]);
  });

  it("yields to another tab's upgrade, and then reports the newer format", async () => {
    const thread = reload();
    await thread.add("a");
    const blocked = vi.fn();
    (await openDB(name, 2, { blocked })).close();
    expect(blocked).not.toHaveBeenCalled();
    await expect(thread.add("b")).rejects.toMatchObject({ code: "newer_format" });
  });

  it("starts afresh when its database is deleted under it", async () => {
    const thread = reload();
    await thread.add("a");
    await deleteDB(name);
    expect(await thread.add("b")).toEqual(["b"]);
    expect(await reload().read()).toEqual(["b"]);
  });

  it("refuses the application's own database, and leaves it alone", async () => {
    const theirs = await openDB(name, 1, { upgrade: (database) => void database.createObjectStore("mine") });
    await expect(reload().add("a")).rejects.toMatchObject({ code: "invalid_argument" });
    expect([...theirs.objectStoreNames]).toEqual(["mine"]);
    theirs.close();
  });

  it("says so when the browser denies access, and works once it is allowed", async () => {
    vi.spyOn(IDBFactory.prototype, "open").mockImplementationOnce(() => {
      throw new DOMException("Denied", "SecurityError");
    });
    const thread = reload();
    await expect(thread.read()).rejects.toMatchObject({ code: "unavailable" });
    expect(await thread.add("a")).toEqual(["a"]);
  });

  it.each([undefined, "default", "relaxed", "strict"])("writes with durability %s", async (durability) => {
    const transactions = watchTransactions();
    await reload({ durability }).add("a");
    const writes = transactions.results.map(({ value }) => value).filter(({ mode }) => mode === "readwrite");
    expect(new Set(writes.map((transaction) => transaction.durability))).toEqual(new Set([durability ?? "strict"]));
  });

  it.each([null, { name: null, durability: null }])("takes %j as no options", async (options) => {
    name = "langgraph-checkpoints";
    await notebook(new IndexedDBSaver(options)).add("a");
    expect(await notebook(new IndexedDBSaver()).read()).toEqual(["a"]);
  });

  it.each([{ durability: "sync" }, { name: "" }, { name: 7 }, "my-app"])("refuses the options %j", (options) => {
    expect(() => new IndexedDBSaver(options)).toThrow(expect.objectContaining({ code: "invalid_argument" }));
  });

  it("works without what plain HTTP lacks", async () => {
    for (const api of ["locks", "storage"].filter((api) => api in Navigator.prototype)) {
      vi.spyOn(Navigator.prototype, api, "get").mockReturnValue(undefined);
    }
    const saver = new IndexedDBSaver({ name });
    expect(new IndexedDBBackend(name).locks).toBeUndefined();
    expect(await notebook(saver).add("a")).toEqual(["a"]);
    expect(await saver.quota()).toEqual({ usage: undefined, quota: undefined, persisted: false });
    expect(await saver.persist()).toBe(false);
  });
});

describe("IndexedDBBackend", () => {
  it("takes back the earlier writes when one throws", async () => {
    const backend = new IndexedDBBackend(name);
    await commit(backend, { puts: [row("a", 1)] });
    const broken = { deletes: ["a"], puts: [row("b"), row(null)] };
    await expect(commit(backend, broken)).rejects.toMatchObject({ name: "DataError" });
    expect(await allRows(backend)).toEqual([row("a", 1)]);
  });

  it("does not store the buffer behind a view", async () => {
    const backend = new IndexedDBBackend(name);
    await commit(backend, { puts: [{ key: "a", value: new Uint8Array(100_000).subarray(5, 8) }] });
    expect((await get(backend, "a")).buffer.byteLength).toBe(3);
  });

  it("finishes a commit that began before close", async () => {
    const backend = new IndexedDBBackend(name);
    const [accepted] = await Promise.all([commit(backend, { puts: [row("a", 1)] }), backend.close()]);
    expect(accepted).toBe(true);
    expect(await allRows(backend)).toEqual([row("a", 1)]);
  });

  it("rejects a read that is aborted, and does not answer that nothing is there", async () => {
    const backend = new IndexedDBBackend(name);
    await commit(backend, { puts: [row("a", 1)] });
    vi.spyOn(IDBTransaction.prototype, "commit").mockImplementationOnce(function () {
      this.abort();
    });
    await expect(get(backend, "a")).rejects.toMatchObject({ name: "AbortError" });
  });
});
