import { durableThread } from "langgraph-checkpoint-edge/agent";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { expect, it, onTestFinished } from "vitest";
import { chat } from "../../support/chat-workload.js";
import { countRequests } from "../../support/idb-meter.js";

it.each([
  [39, "invoke"],
  [48, "durableThread"],
])("makes at most %i requests for a turn through %s", async (most, way) => {
  const name = crypto.randomUUID();
  const saver = new IndexedDBSaver({ name });
  onTestFinished(() => saver.close().then(() => void indexedDB.deleteDatabase(name)));
  const { graph, threadId, input, play, turn } = chat(saver);
  await play(3);
  const cost = { roundTrips: 0 };
  onTestFinished(countRequests(cost));
  await (way === "invoke" ? turn(4) : durableThread(graph, threadId).invoke(input(4)));
  expect(cost.roundTrips).toBeGreaterThan(0);
  expect(cost.roundTrips).toBeLessThanOrEqual(most);
});
