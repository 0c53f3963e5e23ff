import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { createGraph } from "../../demo/agent/graph.js";
import { memoryHarness } from "../support/memory.js";
import { atEveryCommit, CONFIG, THREAD } from "../support/runs.js";
import { userInput } from "../support/server.js";

const graphOn = (saver) => createGraph(saver, () => undefined);

describe("the demo's graph", () => {
  it("notes a crash wherever it leaves a step to do, even one after a step that was saved", async () => {
    const notes = new Set();
    await atEveryCommit(memoryHarness, async (store, dying) => {
      await dying((saver) => durableThread(graphOn(saver), THREAD).invoke(userInput("1 + 1")));
      const graph = graphOn(store.saver());
      const { createdAt, values, tasks } = await graph.getState(CONFIG);
      const recovered = await durableThread(graph, THREAD).recover();
      // A run with no checkpoint simply starts.
      if (!createdAt || !recovered || recovered.messages.length === values.messages.length) return;
      const wasReply = tasks[0].name === "model" && !tasks[0].result;
      expect(recovered.recovery).toMatchObject({ wasReply, afterId: expect.any(String) });
      notes.add(wasReply);
    });
    expect(notes).toEqual(new Set([true, false]));
  });
});
