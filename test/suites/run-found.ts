// Runs keep their input and their results when other runs, prunes and faults of the store come between their steps.
import { START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { CONFIG, chain, collect, failureOf, gate, Log, opener, PATIENT, THREAD } from "../support/runs.js";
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

    it("can be stopped in its own tab after another has taken the thread from it", async () => {
      const store = await harness.open();
      const node = gate();
      const open = opener(store, chain({ wait: node.pass }));
      const deaf = () => new EdgeSaver(wrapBackend(store.backend(), { notices: undefined }));
      const [here, there] = [open({}, deaf()), open({}, deaf())];
      const commits = async () => (await coreOf(store.saver(), "").threads.readHead(THREAD)).commits;
      const first = failureOf(here.invoke({ log: ["one"] }));
      await node.reached;
      const before = await commits();
      const stopped = there.stop();
      await expect.poll(commits, PATIENT).toBeGreaterThan(before);
      const second = failureOf(here.invoke({ log: ["two"] }));
      await Promise.all([here.stop(), stopped, second]);
      expect(await first).toMatchObject({ code: "aborted" });
    });

    it("keeps its input if the store fails while a later run closes it", async () => {
      const store = await harness.open();
      const backend = store.backend();
      let isDown = true;
      const commit = async (change) => {
        const hasCheckpoint = change.puts.some(({ key }) => key.includes(" s "));
        if (!hasCheckpoint || !isDown) return backend.commit(change);
        throw new Error("The store is down.");
      };
      const saver = new EdgeSaver(wrapBackend(backend, { commit, classify: () => "permanent" }));
      const thread = opener(store, chain({ reply: null }))({ onUnfinished: "supersede" }, saver);
      await failureOf(thread.invoke({ log: ["one"] }));
      await failureOf(thread.invoke({ log: ["two"] }));
      isDown = false;
      expect(await thread.invoke({ log: ["three"] })).toEqual({ log: ["one", "two", "three", "reply"] });
    });

    it("forks from its checkpoint even if closing the run before it sets off a prune", async () => {
      const store = await harness.open();
      const saver = store.saver({ retention: { keepLast: 2 } });
      const builder = chain({ a: null, b: (config) => interrupt(config, "Go on?") });
      const thread = opener(store, builder)({ onUnfinished: "supersede" }, saver);
      // The next checkpoint is the 32nd.
      for (let i = 0; i < 8; i++) await thread.invoke({ log: [`in ${i}`] });
      const { config } = (await collect(saver.list(CONFIG))).at(-3);
      expect(await thread.invoke({ log: ["edit"] }, config)).toMatchObject({ log: ["in 0", "a", "edit", "a"] });
    });

    it("is rolled back after a prune, even if it is the thread's first", async () => {
      const saver = (await harness.open()).saver();
      const node = gate();
      const graph = chain({ a: null, b: null, wait: node.pass }).compile({ checkpointer: saver });
      const { runs } = clientOf(agentServer({ agent: graph }));
      const { run_id } = await runs.create(THREAD, "agent", { input: { log: ["in"] }, ifNotExists: "create" });
      await node.reached;
      await saver.pruneThread(THREAD, { keepLast: 1 });
      await runs.cancel(THREAD, run_id, true, "rollback");
      expect(await collect(saver.list(CONFIG))).toEqual([]);
      expect((await saver.verify(THREAD)).problems).toEqual([]);
    });
  });
}
