import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import { afterAll, beforeAll, expect, it } from "vitest";
import { PostgresBackend } from "../../adapters/postgres/backend.js";
import { tableOf } from "../../adapters/postgres/table.js";
import { condaProgram } from "../../scripts/conda.js";
import { startPostgres } from "../../scripts/postgres.js";
import { allRows, commit, row } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { testClient, testPool, untilBlocked } from "./harness.js";

let server;

beforeAll(async () => {
  server = await startPostgres(condaProgram("postgres", "postgres"), { fsync: "on" });
});
afterAll(() => server?.dispose());

/** Resolves, once a write that `start` has begun is halfway, to the function that kills the server. */
async function halfway(table, start) {
  const [holder, judge] = [await testClient(server.address), await testClient(server.address)];
  // The trigger runs after the statement's rows are written, and before they are committed.
  await holder.query(`CREATE OR REPLACE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE TRIGGER pause AFTER INSERT ON ${table.name} FOR EACH ROW WHEN (new.value IS NOT NULL) EXECUTE FUNCTION pause();
    SELECT pg_advisory_lock(1)`);
  start();
  await untilBlocked(judge, "true");
  const { rows } = await judge.query("SELECT pid FROM pg_stat_activity WHERE cardinality(pg_blocking_pids(pid)) > 0");
  return async () => {
    process.kill(rows[0].pid, "SIGKILL");
    await server.stop("SIGKILL");
  };
}

it("keeps what was acknowledged, and nothing of the commit during which the server is killed", async () => {
  const table = tableOf(undefined, "rows_");
  const backend = new PostgresBackend(testPool(server.address), table);
  const before = [row("a", 1), row("b", 1)];
  await commit(backend, { puts: before });
  const change = { expect: before, deleteRanges: [{ start: "a", end: "b" }], puts: [row("b", 2), row("c", 2)] };
  let failure;
  const kill = await halfway(table, () => {
    failure = commit(backend, change).catch((error) => backend.classify(error));
  });
  await kill();
  expect(await failure).toBe("passing");
  expect(await allRows(backend).catch((error) => backend.classify(error))).toBe("passing");
  await server.start();
  expect(await allRows(backend)).toEqual(before);
  expect(await commit(backend, change)).toBe(true);
});

it("finishes a turn during which the server is killed, on the same pool and saver", async () => {
  const pool = testPool(server.address);
  // The saver's retries last a few seconds, which a busy machine may need for the restart. So they wait for it here.
  let restarted = Promise.resolve();
  const saver = new PostgresSaver({ query: (config) => restarted.then(() => pool.query(config)) });
  const thread = chat(saver);
  await thread.play(3);
  let fourth;
  const kill = await halfway(tableOf(), () => {
    fourth = thread.turn(4);
  });
  restarted = kill().then(() => server.start());
  assertSameMessages(await fourth, expectedMessages(4));

  await server.stop("SIGKILL");
  await server.start();
  const reader = new PostgresSaver(testPool(server.address));
  assertSameMessages(await chat(reader).read(), expectedMessages(4));
  expect((await reader.usage()).checkpoints).toBe(20);
  expect(await reader.verify("chat")).toEqual({ ok: true, problems: [] });
});
