// Runs keep their input and their results when other runs, prunes and faults of the store come between their steps.
import { START, StateGraph } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { Log, THREAD } from "../support/runs.js";
import { clientOf } from "../support/server.js";

export function runOverlapsSuite(harness: Harness): void {
  describe("a run that other work overlaps", () => {
    it("gives the same result after a later run has continued its step", async () => {
      const graph = new StateGraph(Log)
        .addNode("look", () => ({ log: ["seen"] }))
        .addNode("pay", (_, config) => ({ log: [interrupt(config, "Pay?")] }))
        .addEdge(START, "look")
        .addEdge(START, "pay")
        .compile({ checkpointer: (await harness.open()).saver() });
      const thread = durableThread(graph, THREAD);
      const { runs } = clientOf(agentServer({ agent: graph }));
      await thread.invoke({ log: ["in"] });
      const [{ run_id }] = await runs.list(THREAD);
      const [{ id }] = (await thread.status()).interrupts;
      await thread.answer({ [id]: "paid" }, {}, { update: { log: ["note"] } });
      expect(await runs.join(THREAD, run_id)).toMatchObject({ log: ["in", "seen"] });
    });
  });
}
