import { readFile } from "node:fs/promises";
import { MemorySaver } from "@langchain/langgraph";
import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import pg from "pg";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { PostgresBackend } from "../../adapters/postgres/backend.js";
import { createTable, tableOf } from "../../adapters/postgres/table.js";
import { backendSuite } from "../suites/backend.js";
import { allKeys, allRows, commit, get, row } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { notebook } from "../support/notes.js";
import { seeded } from "../support/seeded.js";
import { ADDRESS, newDatabase, postgresHarness, testClient, testPool, uniqueName, untilBlocked } from "./harness.js";

const column = async (client, text) => (await client.query({ text, rowMode: "array" })).rows.flat();
const tablesIn = (client) =>
  column(
    client,
    "SELECT schemaname || '.' || tablename FROM pg_tables WHERE tablename LIKE '%checkpoint_rows' ORDER BY 1",
  );

function newBackend(client) {
  const table = tableOf(undefined, uniqueName());
  return { table, backend: new PostgresBackend(client, table) };
}

describe("the constructor", () => {
  const client = { query: () => Promise.reject(new Error("The constructor does no I/O.")) };

  it.each([undefined, "postgres://host.invalid/db", { connectionString: "postgres://host.invalid/db" }])(
    "refuses %j for a client",
    (given) => expect(() => new PostgresSaver(given)).toThrow(/needs a Pool or a connected Client/),
  );

  it.each([
    ...["", "a\0b", "\ud800", "é".repeat(32), "pg_temp", 1].map((schema) => ({ schema })),
    ...['a"; --', "1a", "a".repeat(49), 1].map((tablePrefix) => ({ tablePrefix })),
  ])("refuses %j", (options) => {
    const message = expect.stringContaining(Object.keys(options)[0]);
    expect(() => new PostgresSaver(client, options)).toThrow(
      expect.objectContaining({ code: "invalid_argument", message }),
    );
  });

  it.each(["1a", "a".repeat(49), "a".repeat(70)])("names Postgres's own limit for the prefix %s", (tablePrefix) => {
    expect(() => new PostgresSaver(client, { tablePrefix })).toThrow("at most 48 ");
  });

  it("refuses the arguments of LangGraph's PostgresSaver", () => {
    const { serde } = new MemorySaver();
    for (const rest of [[undefined, { schema: "x" }], [serde]])
      expect(() => new PostgresSaver(client, ...rest)).toThrow("new PostgresSaver(pool, { schema, serde })");
  });
});

describe("a wrapper of a pool", () => {
  it.each([
    ["returns one result", (pool) => async (config) => (await pool.query(config)).at(-1)],
    ["passes on only the text", (pool) => (config) => pool.query(config.text)],
  ])("is refused if it %s", async (_, wrap) => {
    const [pool, tablePrefix] = [testPool(), uniqueName()];
    await notebook(new PostgresSaver(pool, { tablePrefix })).add("a");
    const { read } = notebook(new PostgresSaver({ query: wrap(pool) }, { tablePrefix }));
    await expect(read()).rejects.toMatchObject({
      code: "invalid_argument",
      message: expect.stringMatching(/query method/),
    });
  });
});

describe("a role", () => {
  const table = "public.langgraph_checkpoint_rows";
  const secure = `ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY`;
  const policies = ["SELECT USING", "INSERT WITH CHECK", "UPDATE USING"].map(
    (rule, i) => `CREATE POLICY p${i} ON ${table} FOR ${rule} (true)`,
  );

  it.each([
    ["without CONNECT", "REVOKE CONNECT ON DATABASE <database> FROM public", ["read", "add", "remove"]],
    ["without plpgsql", "REVOKE USAGE ON LANGUAGE plpgsql FROM public", ["remove"]],
    ["under row-level security with no policy", secure, ["read", "add", "remove"]],
    ["under row-level security with no policy to delete", [secure, ...policies].join(";"), ["read", "add", "remove"]],
  ])("%s changes nothing, and works once the error's statement has run", async (_, restriction, refused) => {
    const [address, user] = [await newDatabase(), uniqueName()];
    const admin = await testClient(address);
    const run = (sql) => admin.query(sql.replaceAll("<role>", user).replaceAll("<database>", address.database));
    await notebook(new PostgresSaver(admin), "t").add("a");
    await run(`CREATE ROLE <role> LOGIN; GRANT ALL ON ${table} TO <role>; ${restriction}`);
    const rows = () => column(admin, `SELECT t::text FROM ${table} t ORDER BY 1`);
    const before = await rows();

    const saver = new PostgresSaver(testPool({ ...address, user }));
    const { read } = notebook(saver, "t");
    const calls = { read, add: () => notebook(saver, "new").add("b"), remove: () => saver.deleteThread("t") };
    let error;
    for (const name of refused) {
      error = await calls[name]().catch((error) => error);
      expect(error).toMatchObject({ code: "unavailable" });
    }
    expect(await rows()).toEqual(before);
    await run(error.message.split("run: ")[1]);
    expect(await read()).toEqual(["a"]);
    await calls.remove();
    expect(await saver.getThread("t")).toBeUndefined();
  });
});

describe("the table", () => {
  it("is made in the schema and with the prefix that are named, and each is a store of its own", async () => {
    const pool = testPool(await newDatabase());
    const odd = `It's "é" $$ \\; --`;
    const places = [
      { schema: null, tablePrefix: null },
      { schema: odd },
      { schema: "Public" },
      { tablePrefix: "A".repeat(48) },
    ];
    for (const [i, place] of places.entries()) {
      const saver = new PostgresSaver(pool, place);
      expect(await notebook(saver).add(i)).toEqual([i]);
      await notebook(saver, "other").add(i);
      await saver.deleteThread("other");
      expect(await saver.getTuple({ configurable: { thread_id: "other" } })).toBeUndefined();
    }
    const expected = ["public", odd, "Public"].map((schema) => `${schema}.langgraph_checkpoint_rows`);
    expect(new Set(await tablesIn(pool))).toEqual(new Set([...expected, `public.${"a".repeat(48)}checkpoint_rows`]));
  });

  it("is the one in the docs", async () => {
    const statement = /```sql\n(CREATE TABLE IF NOT EXISTS "public".*?)```/s.exec(
      await readFile("docs/savers.md", "utf8"),
    )[1];
    expect(statement.replace(/\s/g, "")).toBe(createTable(tableOf()).replace(/\s/g, ""));
  });

  it("is made again after it was dropped", async () => {
    const [pool, tablePrefix] = [testPool(), uniqueName()];
    const { add } = notebook(new PostgresSaver(pool, { tablePrefix }));
    await add("old");
    await pool.query(`DROP TABLE ${tablePrefix}checkpoint_rows`);
    expect(await add("new")).toEqual(["new"]);
  });

  it.each(["table", "schema"])("is used when another session is just creating the %s", async (what) => {
    const [rival, judge, client] = [await testClient(), await testClient(), await testClient()];
    const schema = uniqueName();
    if (what === "table") await rival.query(`CREATE SCHEMA ${schema}`);
    await rival.query(`BEGIN; ${what === "table" ? createTable(tableOf(schema)) : `CREATE SCHEMA ${schema}`}`);
    const added = notebook(new PostgresSaver(client, { schema })).add("a");
    await untilBlocked(judge, `pid = ${client.processID}`);
    await rival.query("COMMIT");
    expect(await added).toEqual(["a"]);
  });

  it.each(["public", "agents"])(
    "in %s serves a role without CREATE, once the error's statements have run",
    async (schema) => {
      const [address, user] = [await newDatabase(), uniqueName()];
      const admin = await testClient(address);
      await admin.query(`CREATE ROLE ${user} LOGIN`);
      const saver = new PostgresSaver(testPool({ ...address, user }), { schema });
      const { add } = notebook(saver);
      const error = await add("a").catch((error) => error);
      expect(error).toMatchObject({ code: "unavailable", cause: { code: "42501" } });
      await admin.query(error.message.split("run: ")[1].replaceAll("<role>", user));
      expect(await add("b")).toEqual(["b"]);
      await saver.clear();

      await admin.query(`REVOKE INSERT ON ${schema}.langgraph_checkpoint_rows FROM ${user}`);
      await expect(add("c")).rejects.toMatchObject({
        code: "unavailable",
        message: expect.stringContaining("GRANT SELECT"),
      });
    },
  );

  it("orders keys by byte in a database that does not, on both sides of the indexed length", async () => {
    const pool = testPool();
    expect(await column(pool, "SELECT 'a' < 'B'")).toEqual([true]);
    const { backend } = newBackend(pool);
    // Random text, which the index cannot compress.
    const stem = Buffer.from(seeded(1).bytes(3000)).toString("base64");
    const ends = ["", " ", "'", "B", "\\", "a", "a ", "aB", "~"];
    const keys = [1998, 1999, 2000, 2001, 4000].flatMap((length) => ends.map((end) => stem.slice(0, length) + end));
    const sorted = [...new Set(keys)].sort();
    await commit(backend, { puts: sorted.map((key, i) => row(key, i)).reverse() });
    expect(await allKeys(backend)).toEqual(sorted);
    for (const [i, start] of sorted.slice(0, -5).entries()) {
      const range = { start, end: sorted[i + 5], limit: 3 };
      const { values, scans } = await backend.read({ keys: [start], scans: [range, { ...range, reverse: true }] });
      const found = [[values[0][0]], ...scans.map((rows) => rows.map(({ value }) => value[0]))];
      expect(found).toEqual([[i], [i, i + 1, i + 2], [i + 4, i + 3, i + 2]]);
    }
    await commit(backend, { deleteRanges: [{ start: sorted[10], end: sorted[30] }] });
    expect(await allKeys(backend)).toEqual(sorted.toSpliced(10, 20));
  });

  it("is read by its index, even when its statistics say that it is empty", async () => {
    const client = await testClient();
    const { table, backend } = newBackend(client);
    await commit(backend, { puts: [row("a", 1)] });
    await client.query(`ALTER TABLE ${table.name} SET (autovacuum_enabled = off); ANALYZE ${table.name}`);
    await client.query(`INSERT INTO ${table.name} SELECT 'k' || i, '', '', '' FROM generate_series(10000, 60000) i`);
    const range = { start: "k", end: "l", limit: 5 };
    const { scans } = await backend.read({ keys: ["k20000", "z"], scans: [range, { ...range, reverse: true }] });
    expect(scans.map((rows) => rows[4].key)).toEqual(["k10004", "k59996"]);
    const deleteRanges = [{ start: "k30000", end: "k30005" }];
    expect(await commit(backend, { expect: [row("a", 1)], deleteRanges, deletes: ["k40000"] })).toBe(true);
    await client.query("SELECT pg_stat_force_next_flush()");
    const count = `SELECT seq_tup_read + pg_stat_get_tuples_returned(indexrelid) FROM pg_stat_user_tables
      JOIN pg_index ON indrelid = relid WHERE relid = '${table.name}'::regclass`;
    const read = Number((await column(client, count))[0]);
    expect(read).toBeGreaterThan(10);
    expect(read).toBeLessThan(200);
  });
});

describe("an application with unusual settings", () => {
  const options = [
    "bytea_output=escape",
    "standard_conforming_strings=off",
    "backslash_quote=off",
    "search_path=nowhere",
    "default_transaction_isolation=serializable",
  ]
    .map((setting) => `-c ${setting}`)
    .join(" ");
  const types = { getTypeParser: () => () => "parsed" };
  backendSuite(postgresHarness("Postgres", () => ({ options, types, binary: true })));

  it("may replace pg's global parsers, and shadow Postgres's functions", async () => {
    const schema = uniqueName();
    const client = await testClient({ options: `-c search_path=${schema},pg_catalog` });
    await client.query(`CREATE SCHEMA ${schema}; CREATE FUNCTION encode(bytea, text) RETURNS text RETURN '00'`);
    for (const type of ["BOOL", "BYTEA", "INT4", "TEXT"].map((name) => pg.types.builtins[name])) {
      const before = pg.types.getTypeParser(type);
      onTestFinished(() => pg.types.setTypeParser(type, before));
      pg.types.setTypeParser(type, () => "parsed");
    }
    expect(await column(client, "SELECT true")).toEqual(["parsed"]);
    const tablePrefix = uniqueName();
    await chat(new PostgresSaver(client, { tablePrefix })).play(2);
    assertSameMessages(
      await chat(new PostgresSaver(client, { tablePrefix, cacheBytes: 0 })).read(),
      expectedMessages(2),
    );
  });
});

describe("a single client", () => {
  it("makes one round trip for each read and each commit, and none of its reads can be cached", async () => {
    const client = await testClient();
    const tablePrefix = uniqueName();
    await chat(new PostgresSaver(client, { tablePrefix })).turn(1);
    const calls = ["read", "commit"].map((method) => vi.spyOn(PostgresBackend.prototype, method));
    onTestFinished(() => calls.forEach((spy) => spy.mockRestore()));
    const query = vi.spyOn(client, "query");
    let replies = 0;
    client.connection.on("readyForQuery", () => replies++);
    await chat(new PostgresSaver(client, { tablePrefix })).turn(2);
    const [reads, commits] = calls.map((spy) => spy.mock.calls.length);
    expect(replies).toBe(reads + commits);
    expect([reads, commits > 0]).toEqual([1, true]);
    const readOnly = query.mock.calls.filter(([{ text }]) => !text.includes("INSERT"));
    expect(readOnly.map(([{ text }]) => text.includes("now()"))).toEqual([true]);
  });

  it("is left as it was by commits that succeed, are refused or fail halfway", async () => {
    const client = await testClient();
    const session = async () => [
      await column(client, "SELECT name || setting FROM pg_settings"),
      await column(client, "SELECT name FROM pg_prepared_statements"),
      await column(
        client,
        "SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND locktype IN ('advisory', 'transactionid')",
      ),
      client.getTransactionStatus(),
      client.eventNames().map((name) => client.listenerCount(name)),
    ];
    // The first DO adds the settings of its language.
    await client.query("DO 'BEGIN END'");
    const before = await session();
    const { table, backend } = newBackend(client);
    await commit(backend, { puts: [row("a", 1), row("b", 1)] });
    await client.query(`ALTER TABLE ${table.name} ADD CHECK (key <> 'z')`);
    const change = { deleteRanges: [{ start: "a", end: "b" }], deletes: ["b"], puts: [row("z", 1)] };
    const absent = (key) => ({ key, value: undefined });
    expect(await commit(backend, { ...change, expect: [absent("A"), absent("A"), row("b", 2)] })).toBe(false);
    const error = await commit(backend, change).catch((error) => error);
    expect([error.code, backend.classify(error)]).toEqual(["23514", "permanent"]);
    expect(await commit(backend, { expect: [absent("c"), absent("c")] })).toBe(true);
    expect(await allRows(backend)).toEqual([row("a", 1), row("b", 1)]);
    expect(await session()).toEqual(before);
  });

  it("is sent one query at a time, by all its savers", async () => {
    const client = await testClient();
    const send = client.query.bind(client);
    const open = { now: 0, most: 0 };
    client.query = (config) => {
      open.most = Math.max(open.most, ++open.now);
      return send(config).finally(() => open.now--);
    };
    const tablePrefix = uniqueName();
    const ids = ["a", "b", "c"];
    const added = ids.map((id) => notebook(new PostgresSaver(client, { tablePrefix }), id).add(id));
    expect((await Promise.all(added)).flat()).toEqual(ids);
    expect(open.most).toBe(1);
  });

  it("keeps out of the application's transaction, with a transient error", async () => {
    const client = await testClient();
    const { backend } = newBackend(client);
    await client.query("BEGIN");
    const error = await commit(backend, { puts: [row("a", 1)] }).catch((error) => error);
    expect([error.message, backend.classify(error)]).toEqual([expect.stringContaining("transaction open"), "passing"]);
    await client.query("ROLLBACK");
    expect(await commit(backend, { puts: [row("a", 1)] })).toBe(true);
  });

  it("says that it is not connected, if it never was or could not be", async () => {
    const [fresh, failed] = [new pg.Client(ADDRESS), new pg.Client({ ...ADDRESS, database: "none" })];
    await expect(failed.connect()).rejects.toThrow();
    for (const client of [fresh, failed])
      await expect(get(newBackend(client).backend, "a")).rejects.toThrow("client.connect()");
    onTestFinished(() => fresh.end());
    const [, value] = await Promise.all([fresh.connect(), get(newBackend(fresh).backend, "a")]);
    expect(value).toBeUndefined();
  });

  it("fails for good once its connection is lost, since pg does not reconnect it", async () => {
    const client = await testClient();
    const { backend } = newBackend(client);
    const ended = new Promise((resolve) => client.once("end", resolve));
    await testPool().query("SELECT pg_terminate_backend($1)", [client.processID]);
    await ended;
    expect(backend.classify(await get(backend, "a").catch((error) => error))).toBe("permanent");
  });
});

describe("a pool", () => {
  it("has a write made once when its connection is ended during it", async () => {
    const [holder, judge, tablePrefix] = [await testClient(), await testClient(), uniqueName()];
    const pool = testPool({ application_name: tablePrefix });
    const { add, read } = notebook(new PostgresSaver(pool, { tablePrefix }));
    await add("a");
    await holder.query(`BEGIN; LOCK ${tablePrefix}checkpoint_rows IN SHARE MODE`);
    const added = add("b");
    const ours = `application_name = '${tablePrefix}'`;
    await untilBlocked(judge, ours);
    await judge.query(`SELECT pg_terminate_backend(pid, 120000) FROM pg_stat_activity WHERE ${ours}`);
    await holder.query("COMMIT");
    expect([await added, await read()]).toEqual([
      ["a", "b"],
      ["a", "b"],
    ]);
    expect(pool.listenerCount("error")).toBe(1);
  });

  it.each([
    ["disk_full", "storage_full"],
    ["check_violation", "storage_failed"],
  ])("reports %s as %s", async (condition, code) => {
    const [pool, schema] = [testPool(), uniqueName()];
    const { add, read } = notebook(new PostgresSaver(pool, { schema }));
    await add("a");
    await pool.query(`CREATE FUNCTION ${schema}.fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ${condition}; END';
      CREATE TRIGGER fail BEFORE INSERT ON ${schema}.langgraph_checkpoint_rows EXECUTE FUNCTION ${schema}.fail()`);
    await expect(add("b")).rejects.toMatchObject({ code });
    expect(await read()).toEqual(["a"]);
  });

  // After `query_timeout` the first attempt goes on in the server, and takes effect.
  it.each([
    ["query_timeout", "Query read timeout"],
    ["statement_timeout", "statement timeout"],
  ])("has a write made once that outlasts its %s", async (setting, message) => {
    const [holder, tablePrefix, pool] = [await testClient(), uniqueName(), testPool({ [setting]: 300 })];
    await notebook(new PostgresSaver(holder, { tablePrefix })).add("a");
    await holder.query(`BEGIN; LOCK ${tablePrefix}checkpoint_rows IN SHARE MODE`);
    const failure = new Promise((resolve) => pool.on("release", (error) => error && resolve(error)));
    const { add, read } = notebook(new PostgresSaver(pool, { tablePrefix }));
    const added = add("b");
    expect((await failure).message).toContain(message);
    await holder.query("COMMIT");
    expect(await added).toEqual(["a", "b"]);
    expect(await read()).toEqual(["a", "b"]);
  });

  it("is unavailable with a wrong database or role, or once it is ended", async () => {
    const [pool, client] = [new pg.Pool(ADDRESS), await testClient()];
    await Promise.all([pool.end(), client.end()]);
    for (const each of [testPool({ database: "none" }), testPool({ user: "none" }), pool, client])
      await expect(new PostgresSaver(each).getThread("t")).rejects.toMatchObject({ code: "unavailable" });
  });

  it("takes a server that is not there for transient", async () => {
    const { backend } = newBackend(testPool({ host: `${ADDRESS.host}/none` }));
    expect(await get(backend, "a").catch((error) => backend.classify(error))).toBe("passing");
  });
});
