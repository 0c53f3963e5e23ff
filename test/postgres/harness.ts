import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import pg from "pg";
import { afterAll, expect, inject, onTestFinished } from "vitest";
import { PostgresBackend } from "../../adapters/postgres/backend.js";
import { createTable, tableOf } from "../../adapters/postgres/table.js";
import { defineHarness } from "../support/harness.js";

/** The server that test/postgres/setup.ts has started. */
export const ADDRESS = inject("postgres");

export const uniqueName = () => `t${crypto.randomUUID().replaceAll("-", "")}_`;

/** A pool that ends with the test. */
export function testPool(config = {}) {
  const pool = new pg.Pool({ ...ADDRESS, ...config }).on("error", () => {});
  onTestFinished(() => pool.end());
  return pool;
}

/** A connected client that ends with the test. */
export async function testClient(config = {}) {
  const client = new pg.Client({ ...ADDRESS, ...config }).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

/** Resolves once a session that meets the condition is waiting for another's lock. */
export async function untilBlocked(client, condition, sessions = 1) {
  const query = `SELECT FROM pg_stat_activity WHERE ${condition} AND cardinality(pg_blocking_pids(pid)) > 0`;
  await expect
    .poll(async () => (await client.query(query)).rowCount, { timeout: 120_000, interval: 10 })
    .toBe(sessions);
}

/** The address of a new, empty database. */
export async function newDatabase(options = "") {
  const database = uniqueName();
  await (await testClient()).query(`CREATE DATABASE ${database} ${options}`);
  return { ...ADDRESS, database };
}

/** Each store is a table. Its users share a pool, so their calls run on different connections at once. */
export function postgresHarness(name = "Postgres", config = () => ({})) {
  let pool;
  afterAll(() => pool?.end());
  return defineHarness(name, () => {
    pool ??= new pg.Pool({ ...ADDRESS, ...config() }).on("error", () => {});
    const tablePrefix = uniqueName();
    const table = tableOf(undefined, tablePrefix);
    // A query that finds no table costs the pool its connection, and the sweeps make thousands of stores.
    const created = pool.query(createTable(table));
    const client = { query: (query) => created.then(() => pool.query(query)) };
    return {
      saver: (options) => new PostgresSaver(client, { ...options, tablePrefix }),
      backend: () => new PostgresBackend(client, table),
      dispose: () => client.query(`DROP TABLE ${table.name}`),
    };
  });
}
