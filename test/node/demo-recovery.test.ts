import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { createGraph } from "../../demo/agent/graph.js";
import { memoryHarness } from "../support/memory.js";
import { atEveryCommit, CONFIG, THREAD } from "../support/runs.js";
import { userInput } from "../support/server.js";

const graphOn = (saver) => createGraph(saver, () => undefined);

describe("the demo's graph", () => {
  it("notes a crash wherever it leaves a step to do, even one after a step that was saved", async () => {
    let crashes = 0;
    await atEveryCommit(memoryHarness, async (store, dying) => {
      await dying((saver) => durableThread(graphOn(saver), THREAD).invoke(userInput("1 + 1")));
      const graph = graphOn(store.saver());
      const { createdAt, values } = await graph.getState(CONFIG);
      const recovered = await durableThread(graph, THREAD).recover();
      // A run with no checkpoint simply starts.
      if (!createdAt || !recovered || recovered.messages.length === values.messages.length) return;
      crashes++;
      expect(recovered.recovery).toMatchObject({ afterId: expect.any(String) });
    });
    expect(crashes).toBeGreaterThan(5);
  });
});
