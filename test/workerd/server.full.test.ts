// What a streamed reply costs on D1 and in a Durable Object.
import { env } from "cloudflare:workers";
import { expect, it, onTestFinished } from "vitest";
import { tableName } from "../../adapters/sql/table.js";
import { inNewObject, newPrefix } from "../support/cloudflare.js";
import { costOfLongReply, rowsOfLongReply } from "../support/server-costs.js";

function costOf(how) {
  const prefix = newPrefix();
  onTestFinished(async () => {
    await env.DB.exec(`DROP TABLE IF EXISTS ${tableName(prefix)}`);
  });
  return costOfLongReply(env.DB, prefix, how);
}

it("adds at most 15 round trips and 30 rows written to a 10-second reply of 500 tokens", async () => {
  const [served, plain] = await Promise.all([costOf("served"), costOf("plain")]);
  // A meter that saw nothing would meet every budget.
  expect(Math.min(plain.roundTrips, plain.rowsWritten)).toBeGreaterThan(0);
  expect(served.roundTrips - plain.roundTrips).toBeLessThanOrEqual(15);
  expect(served.rowsWritten - plain.rowsWritten).toBeLessThanOrEqual(30);
});

it("writes at most 50 rows for that reply in a Durable Object", async () => {
  const rows = await inNewObject(({ storage }) => rowsOfLongReply(storage));
  expect(rows).toBeGreaterThan(0);
  expect(rows).toBeLessThanOrEqual(50);
});
