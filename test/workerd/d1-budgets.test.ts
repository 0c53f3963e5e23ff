// What a turn costs on D1, where each request makes a new saver.
import { env } from "cloudflare:workers";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { expect, it, onTestFinished } from "vitest";
import { tableName } from "../../adapters/sql/table.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { newPrefix } from "../support/cloudflare.js";
import { type D1Cost, metered } from "../support/d1-meter.js";

const TURN = 60;

async function costOfLastTurn({ delta = false, durable = false } = {}): Promise<D1Cost> {
  const tablePrefix = newPrefix();
  onTestFinished(async () => {
    await env.DB.exec(`DROP TABLE IF EXISTS ${tableName(tablePrefix)}`);
  });
  const request = async (turn: number): Promise<D1Cost> => {
    const { database, cost } = metered(env.DB);
    const saver = new D1Saver(database, { tablePrefix });
    const { graph, threadId, config, input } = chat(saver, { delta });
    await (durable ? durableThread(graph, threadId).invoke(input(turn)) : graph.invoke(input(turn), config));
    await saver.close();
    return cost;
  };
  for (let turn = 1; turn < TURN; turn++) await request(turn);
  const cost = await request(TURN);

  assertSameMessages(await chat(new D1Saver(env.DB, { tablePrefix }), { delta }).read(), expectedMessages(TURN));
  // A meter that saw nothing would meet every budget.
  expect(Math.min(cost.roundTrips, cost.rowsWritten)).toBeGreaterThan(0);
  return cost;
}

let plain: Promise<D1Cost> | undefined;
const plainCost = (): Promise<D1Cost> => (plain ??= costOfLastTurn());

it("takes at most 12 round trips and writes at most 24 rows at turn 60", async () => {
  const { roundTrips, rowsWritten } = await plainCost();
  expect(roundTrips).toBeLessThanOrEqual(12);
  expect(rowsWritten).toBeLessThanOrEqual(24);
});

it("takes at most 16 round trips with a DeltaChannel", async () => {
  expect((await costOfLastTurn({ delta: true })).roundTrips).toBeLessThanOrEqual(16);
});

it("takes at most 3 more round trips through durableThread", async () => {
  const { roundTrips } = await plainCost();
  expect((await costOfLastTurn({ durable: true })).roundTrips).toBeLessThanOrEqual(roundTrips + 3);
});
