import { env } from "cloudflare:workers";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { expect, it, onTestFinished } from "vitest";
import { tableName } from "../../adapters/sql/table.js";
import { collect } from "../support/checkpoints.js";
import { newPrefix } from "../support/cloudflare.js";
import { metered } from "../support/d1-meter.js";
import { costOfFirstThreads, fillUsers } from "../support/many-users.js";

async function costsAmong(users: number) {
  const tablePrefix = newPrefix();
  onTestFinished(async () => {
    await env.DB.exec(`DROP TABLE ${tableName(tablePrefix)}`);
  });
  await fillUsers(env.DB, tablePrefix, users);
  const costOf = async (options, work) => {
    const { database, cost } = metered(env.DB);
    await work(new D1Saver(database, { ...options, tablePrefix }));
    return cost;
  };
  const user = { scope: "user-5" };
  return {
    scopes: await costOf({}, async (saver) => expect(await collect(saver.listScopes())).toHaveLength(users)),
    own: {
      threads: await costOfFirstThreads(env.DB, tablePrefix),
      usage: await costOf(user, (saver) => saver.usage()),
      expiry: await costOf(user, (saver) => saver.deleteIdleThreads({ idleMs: 86_400_000 })),
      clear: await costOf(user, (saver) => saver.clear()),
    },
  };
}

it("costs a user the same among 10,000 users as among 10", { timeout: 300_000 }, async ({ annotate }) => {
  const [few, many] = [await costsAmong(10), await costsAmong(10_000)];
  await annotate(JSON.stringify(many));
  expect(many.own).toEqual(few.own);
  expect(many.own.threads.rowsRead).toBeGreaterThan(20);
  expect(many.own.threads.roundTrips).toBeLessThanOrEqual(3);
  expect(many.scopes.roundTrips).toBeLessThanOrEqual(10);
  expect(many.scopes.rowsRead).toBeLessThanOrEqual(2.1 * 10_000);
});
