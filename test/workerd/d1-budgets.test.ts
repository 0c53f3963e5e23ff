// What a turn costs on D1, where each request makes a new saver.
import { env } from "cloudflare:workers";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { tableName } from "../../adapters/sql/table.js";
import { sharedCache } from "../../src/langgraph/sharing.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { newPrefix } from "../support/cloudflare.js";
import { type D1Cost, metered } from "../support/d1-meter.js";

const TURN = 60;

/** Plays a chat up to the turn before `TURN`. The function that it returns plays one more, and gives its cost. */
function longChat({ delta = false, durable = false } = {}) {
  const tablePrefix = newPrefix();
  let played = 0;
  const request = async (options = {}): Promise<D1Cost> => {
    const { database, cost } = metered(env.DB);
    const saver = new D1Saver(database, { ...options, tablePrefix });
    const { graph, threadId, config, input } = chat(saver, { delta });
    const update = input(++played);
    await (durable ? durableThread(graph, threadId).invoke(update) : graph.invoke(update, config));
    await saver.close();
    // A meter that saw nothing would meet every budget.
    expect(Math.min(cost.roundTrips, cost.rowsRead, cost.rowsWritten)).toBeGreaterThan(0);
    return cost;
  };
  beforeAll(async () => {
    while (played < TURN - 1) await request();
  }, 120_000);
  afterAll(async () => {
    sharedCache.clear();
    assertSameMessages(await chat(new D1Saver(env.DB, { tablePrefix }), { delta }).read(), expectedMessages(played));
    await env.DB.exec(`DROP TABLE ${tableName(tablePrefix)}`);
  });
  return request;
}

describe("from turn 60 on, a turn", () => {
  const request = longChat();

  it("takes 6 round trips, reads at most 60 rows and writes at most 24 in a warm isolate", async () => {
    const { roundTrips, rowsRead, rowsWritten } = await request();
    expect(roundTrips).toBe(6);
    expect(rowsRead).toBeLessThanOrEqual(60);
    expect(rowsWritten).toBeLessThanOrEqual(24);
  });

  it("takes 8 round trips in a new isolate, which is then warm", async () => {
    sharedCache.clear();
    expect((await request()).roundTrips).toBe(8);
    expect((await request()).roundTrips).toBe(6);
  });

  it("takes no more than in a new isolate when another isolate took the last turn", async () => {
    // A saver without a cache leaves the shared one as it is.
    await request({ cacheBytes: 0 });
    expect((await request()).roundTrips).toBe(8);
    expect((await request()).roundTrips).toBe(6);
  });
});

describe("from turn 60 on, a turn through durableThread", () => {
  const request = longChat({ durable: true });

  it("takes 7 round trips in a warm isolate", async () => {
    expect((await request()).roundTrips).toBe(7);
  });

  it("takes 9 in a new isolate", async () => {
    sharedCache.clear();
    expect((await request()).roundTrips).toBe(9);
  });
});

describe("from turn 60 on, a turn with a DeltaChannel", () => {
  const request = longChat({ delta: true });

  it("takes fewer round trips in a warm isolate than in a new one, where it takes at most 16", async () => {
    const warm = await request();
    sharedCache.clear();
    const cold = await request();
    expect(warm.roundTrips).toBeLessThan(cold.roundTrips);
    expect(cold.roundTrips).toBeLessThanOrEqual(16);
  });
});
