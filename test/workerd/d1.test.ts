import { env } from "cloudflare:workers";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { describe, expect, it } from "vitest";
import { D1Backend } from "../../adapters/d1/backend.js";
import { commitStatements, readStatements } from "../../adapters/d1/statements.js";
import { tableName } from "../../adapters/sql/table.js";
import { allRows, commit, EVERYTHING, get, row } from "../support/backends.js";
import { newPrefix } from "../support/cloudflare.js";
import { notebook } from "../support/notes.js";

/** The real database, with each batch passed through `around`. */
function intercepted(around) {
  return { prepare: (sql) => env.DB.prepare(sql), batch: (statements) => around(() => env.DB.batch(statements)) };
}

/** A backend on a table of 1,000 rows, and D1's own account of each batch that it sends. */
async function metered() {
  const prefix = newPrefix();
  const keys = Array.from({ length: 1000 }, (_, index) => `k${1000 + index}`);
  await commit(new D1Backend(env.DB, prefix), { puts: keys.map((key) => row(key, 1)) });
  const batches = [];
  const database = intercepted(async (send) => {
    const results = await send();
    const total = (field) => results.reduce((sum, { meta }) => sum + meta[field], 0);
    batches.push({ statements: results.length, read: total("rows_read"), written: total("rows_written") });
    return results;
  });
  return { backend: new D1Backend(database, prefix), batches, keys, table: tableName(prefix) };
}

const FULL_COMMIT = {
  expect: [row("k1000", 1), { key: "absent", value: undefined }],
  deleteRanges: [{ start: "k1010", end: "k1013" }],
  deletes: ["k1020", "k1021"],
  puts: [row("k1000", 2), row("new")],
};

describe("D1Backend", () => {
  it("is billed one row for a put or a delete, and none for an expectation", async () => {
    const { backend, batches } = await metered();
    await commit(backend, FULL_COMMIT);
    expect(batches).toMatchObject([{ statements: 4, written: 3 + 2 + 2 }]);
    expect(batches[0].read).toBeLessThan(30);
  });

  it.each([1, 8, 9, 300])("checks the first and the last of %i expectations", async (count) => {
    const { backend, keys } = await metered();
    const right = keys.slice(0, count).map((key) => row(key, 1));
    for (const at of [0, count - 1]) {
      for (const value of [Uint8Array.of(2), undefined]) {
        expect(await commit(backend, { expect: right.with(at, { key: keys[at], value }) })).toBe(false);
      }
    }
    expect(await commit(backend, { expect: right })).toBe(true);
  });

  it("reads 1,000 keys and 300 scans with two statements in one round trip", async () => {
    const { backend, batches, keys } = await metered();
    const scans = keys.slice(0, 300).map((start) => ({ start, end: `${start}!`, limit: 100 }));
    await backend.read({ keys, scans });
    expect(batches).toMatchObject([{ statements: 2, written: 0 }]);
  });

  it("stops reading rows at a scan's limit", async () => {
    const { backend, batches } = await metered();
    await backend.read({ keys: [], scans: [false, true].map((reverse) => ({ ...EVERYTHING, limit: 2, reverse })) });
    expect(batches[0].read).toBeLessThan(20);
  });

  it.each([1, 5, 6, 8, 9])("puts, reads and deletes %i keys, and scans no table for them", async (count) => {
    const { backend, keys: all, table } = await metered();
    const keys = all.slice(0, count);
    const puts = keys.map((key, i) => row(key, i + 2));
    const read = async () => (await backend.read({ keys, scans: [] })).values;
    await commit(backend, { puts });
    expect(await read()).toEqual(puts.map(({ value }) => value));
    await commit(backend, { deletes: keys });
    expect(await read()).toEqual(keys.map(() => undefined));
    const both = { expect: [], deleteRanges: [], deletes: keys, puts };
    for (const { sql, params } of [...readStatements(table, { keys, scans: [] }), ...commitStatements(table, both)]) {
      const plan = env.DB.prepare(`EXPLAIN QUERY PLAN ${sql}`).bind(...params);
      for (const { detail } of (await plan.all()).results)
        expect(detail).not.toMatch(/^SCAN (t$|t |\w*checkpoint_rows)/);
    }
  });

  it("is billed one row for each of a few keys that it finds, and no read for a few puts", async () => {
    const { backend, batches, keys } = await metered();
    await backend.read({ keys: [...keys.slice(0, 4), "absent"], scans: [] });
    await commit(backend, { puts: keys.slice(0, 8).map((key) => row(key, 2)) });
    expect(batches.map(({ read }) => read)).toEqual([4, 0]);
  });

  it("scans only its parameters, never the table", async () => {
    const { table, keys } = await metered();
    const scans = [false, true].map((reverse) => ({ ...EVERYTHING, limit: 2, reverse }));
    const many = { ...FULL_COMMIT, deletes: keys, puts: keys.map((key) => row(key)) };
    const statements = [...readStatements(table, { keys, scans }), ...commitStatements(table, many)];
    expect(statements).toHaveLength(7);
    for (const { sql, params } of statements) {
      const plan = env.DB.prepare(`EXPLAIN QUERY PLAN ${sql}`).bind(...params);
      const steps = (await plan.all()).results.map(({ detail }) => detail);
      expect(steps.filter((step) => step.startsWith("SCAN"))).toEqual([
        expect.stringMatching(/^SCAN (j VIRTUAL|CONSTANT ROW)/),
      ]);
    }
  });

  it("takes back a commit that fails part way, and does not call it a conflict", async () => {
    const { backend, table } = await metered();
    await env.DB.exec(
      `CREATE TRIGGER ${table}_refuse BEFORE INSERT ON ${table} BEGIN SELECT RAISE(ABORT, 'refused'); END`,
    );
    await expect(commit(backend, FULL_COMMIT)).rejects.toThrow("refused");
    expect(await allRows(backend)).toHaveLength(1000);
  });

  it("creates its table again after it was dropped", async () => {
    const { backend, table } = await metered();
    await env.DB.exec(`DROP TABLE ${table}`);
    expect(await commit(backend, FULL_COMMIT)).toBe(false);
    expect(await commit(backend, { puts: [row("a")] })).toBe(true);
    expect(await allRows(backend)).toEqual([row("a")]);
  });

  // Local D1 has no replicas, so this can only show what is sent.
  it("keeps a session's reads on the primary with a write that changes nothing", async () => {
    const { table, keys } = await metered();
    const session = env.DB.withSession("first-unconstrained");
    const sent = [];
    let results;
    const wrapper = {
      getBookmark: () => session.getBookmark(),
      prepare(sql) {
        sent.push(sql);
        return session.prepare(sql);
      },
      batch: async (statements) => (results = await session.batch(statements)),
    };
    expect(await get(new D1Backend(wrapper, table.replace("checkpoint_rows", "")), keys[0])).toEqual(Uint8Array.of(1));
    expect(sent[0]).toMatch(/^DELETE/);
    expect(results[0].meta).toMatchObject({ rows_read: 0, rows_written: 0 });
  });
});

describe("D1Saver", () => {
  it("says what to pass in place of a wrong binding", () => {
    const stub = env.SQLITE_OBJECT.get(env.SQLITE_OBJECT.newUniqueId());
    const refusal = { code: "invalid_argument", message: expect.stringContaining("d1_databases") };
    for (const wrong of [undefined, null, "DB", env, env.KV, env.SQLITE_OBJECT, stub]) {
      expect(() => new D1Saver(wrong)).toThrow(expect.objectContaining(refusal));
    }
  });

  it("sees a restored backup, and refuses a wrong key, in an isolate that has cached the thread", async () => {
    const tablePrefix = newPrefix();
    const table = tableName(tablePrefix);
    const open = (byte = 1, options = {}) =>
      notebook(new D1Saver(env.DB, { ...options, tablePrefix, encryption: { key: new Uint8Array(32).fill(byte) } }));
    const [a, b, c] = ["a", "b", "c"].map((letter) => letter.repeat(300));
    await open().add(a);
    await env.DB.exec(`CREATE TABLE ${table}_backup AS SELECT * FROM ${table}`);
    await open().add(b);
    await expect(open(2).read()).rejects.toMatchObject({ code: "wrong_key" });
    await env.DB.exec(`DELETE FROM ${table}\nINSERT INTO ${table} SELECT * FROM ${table}_backup`);
    // As in another isolate.
    await open(1, { cacheBytes: 0 }).add(c);
    expect(await open().read()).toEqual([a, c]);
  });

  it("continues a thread through a session", async () => {
    const options = { tablePrefix: newPrefix() };
    await notebook(new D1Saver(env.DB.withSession(), options)).add("a");
    await notebook(new D1Saver(env.DB, options)).add("b");
    expect(await notebook(new D1Saver(env.DB.withSession(), options)).read()).toEqual(["a", "b"]);
  });

  it("outlasts an outage of two seconds", async () => {
    const end = Date.now() + 2000;
    const down = intercepted((send) =>
      Date.now() < end ? Promise.reject(new Error("Network connection lost.")) : send(),
    );
    const notes = notebook(new D1Saver(down, { tablePrefix: newPrefix() }));
    await notes.add("a");
    expect(await notes.read()).toEqual(["a"]);
  });

  describe.each(["before", "after"])("when every third batch fails %s it takes effect", (when) => {
    it.each([
      "D1_ERROR: Network connection lost.",
      "D1_ERROR: Replica disconnected from primary.",
      "D1_ERROR: Can't read from request stream because client disconnected.",
      "D1_ERROR: Internal error in D1 DB storage caused object to be reset.",
      "D1_ERROR: D1 DB reset because its code was updated.",
      "D1_ERROR: Cannot resolve D1 DB due to transient issue on remote node.",
      "D1_ERROR: internal error; reference = 0tk9fmq2u7hb3d5c8a1e4g6j",
      "D1_ERROR: internal error",
      "D1_ERROR: Currently processing a long-running export.",
      "D1_ERROR: database is locked: SQLITE_BUSY",
      "D1_ERROR: Failed to parse body as JSON, got: error code: 502",
    ])("outlasts %j", async (message) => {
      const options = { tablePrefix: newPrefix() };
      await notebook(new D1Saver(env.DB, options)).add("a");
      let calls = 0;
      const flaky = intercepted(async (send) => {
        if (calls++ % 3 !== 0) return send();
        if (when === "after") await send();
        throw new Error(message);
      });
      await notebook(new D1Saver(flaky, options)).add("b");
      expect(calls).toBeGreaterThan(3);
      expect(await notebook(new D1Saver(env.DB, options)).read()).toEqual(["a", "b"]);
    });
  });

  // The other writer changes the head, so the retry cannot tell from it that its first attempt took effect.
  it.each(["invoke", "durableThread"])("applies %s once if a reply is lost and another writer follows", async (how) => {
    for (let failing = 0, calls = 1; failing < calls; failing++) {
      const options = { tablePrefix: newPrefix(), cacheBytes: 0 };
      const other = new D1Saver(env.DB, options);
      await notebook(other).add("a");
      calls = 0;
      const flaky = intercepted(async (send) => {
        const isFailing = calls++ === failing;
        const results = await send();
        if (!isFailing) return results;
        await other.updateThread("notes", { title: "Renamed" });
        throw new Error("D1_ERROR: internal error; reference = 0tk9fmq2u7hb3d5c8a1e4g6j");
      });
      const { graph, add } = notebook(new D1Saver(flaky, options));
      await (how === "invoke" ? add("b") : durableThread(graph, "notes").invoke({ notes: ["b"] }));
      expect(await notebook(other).read()).toEqual(["a", "b"]);
      expect(await other.usage("notes")).toMatchObject({ checkpoints: 6 });
      expect(await durableThread(notebook(other).graph, "notes").status()).toMatchObject({ state: "idle" });
    }
  });

  it.each([
    ["D1_ERROR: no such column: key: SQLITE_ERROR", "storage_failed"],
    ["D1_ERROR: D1 DB is overloaded. Too many requests queued.", "storage_failed"],
    ["D1_ERROR: D1 DB storage operation exceeded timeout which caused object to be reset.", "storage_failed"],
    ["D1_ERROR: D1 DB's isolate exceeded its memory limit and was reset.", "storage_failed"],
    ["D1_ERROR: D1 DB exceeded its CPU time limit and was reset.", "storage_failed"],
    ["D1_ERROR: Exceeded maximum DB size.", "storage_full"],
  ])("gives up at once on %j", async (message, code) => {
    const cause = new Error(message);
    let calls = 0;
    const failing = intercepted(async () => {
      calls++;
      throw cause;
    });
    await expect(notebook(new D1Saver(failing)).read()).rejects.toMatchObject({ code, cause });
    expect(calls).toBe(1);
  });
});
