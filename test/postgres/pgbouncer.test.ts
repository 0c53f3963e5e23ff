import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { Daemon, serverFolder } from "../../scripts/postgres.js";
import { findProgram, isProgram } from "../../scripts/programs.js";
import { backendSuite } from "../suites/backend.js";
import { ADDRESS, postgresHarness, testClient } from "./harness.js";
import { raceProcesses } from "./race.js";

/** Debian's is not on the PATH of an ordinary user. */
const PROGRAM = findProgram(["pgbouncer"], "PGBOUNCER") ?? "/usr/sbin/pgbouncer";

let pooler;

beforeAll(async () => {
  if (!isProgram(PROGRAM)) throw new Error("Install Debian's package pgbouncer, or set PGBOUNCER to that program.");
  const folder = serverFolder();
  const settings = [
    "[databases]",
    `postgres = host=${ADDRESS.host} port=${ADDRESS.port} user=${ADDRESS.user}`,
    "[pgbouncer]",
    `unix_socket_dir = ${folder}`,
    `listen_port = ${ADDRESS.port}`,
    "auth_type = any",
    "pool_mode = transaction",
    "default_pool_size = 3",
    // Each transaction gets the next connection, and nothing that the last one left in its session.
    "server_round_robin = 1",
    "server_reset_query_always = 1",
  ];
  writeFileSync(join(folder, "pgbouncer.ini"), settings.join("\n"));
  pooler = new Daemon({ ...ADDRESS, host: folder }, PROGRAM, "pgbouncer.ini");
  await pooler.start();
});
afterAll(() => pooler?.dispose());

describe("behind PgBouncer in transaction mode", () => {
  backendSuite(postgresHarness("Postgres", () => pooler.address));

  it("has no session", async () => {
    const client = await testClient(pooler.address);
    await client.query("SET work_mem = '77MB'");
    expect((await client.query("SHOW work_mem")).rows).toEqual([{ work_mem: "4MB" }]);
  });

  it("loses nothing when eight processes create the table and share threads", { timeout: 300_000 }, () =>
    raceProcesses("pgbouncer", () => pooler.address),
  );
});
