import { Command, START, StateGraph } from "@langchain/langgraph/web";
import { CheckpointError } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { NO_RUN, rollBack } from "../../src/threads/index.js";
import { at, contentsOf, expectError, listIds, text, whole } from "../support/checkpoints.js";
import { allRows } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { chain, expireLease, failureOf, gate, Log, mortal, THREAD, trap } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";
import { expectLevel, NOTHING, OFFLINE, ONLINE, openWorld, said, say, syncAll } from "../support/sync.js";
import { OLDEST } from "../support/versions.js";

const opening =
  (builder) =>
  ({ saver }, threadId = THREAD) =>
    durableThread(builder.compile({ checkpointer: saver }), threadId, { retry: false });
const answer = async (thread, value) => thread.answer({ [(await thread.status()).interrupts[0].id]: value });

/** Sync beside durableThread, agentServer and plain runs. */
export function syncRunsSuite(harness: Harness): void {
  describe(`sync and runs on ${harness.name}`, () => {
    it("has a chat begun on one device approved on another, and finished by the hub's agentServer", async () => {
      const { hub, a, b } = await openWorld(harness);
      const [first, second, third] = [a, b, hub].map(({ saver }) => serve(saver).client);
      const { thread_id } = await first.threads.create();
      await first.runs.wait(thread_id, "agent", { input: userInput("pay") });
      await syncAll(a, b);
      expect((await second.threads.get(thread_id)).status).toBe("interrupted");
      await second.runs.wait(thread_id, "agent", { command: { resume: "yes" } });
      await b.sync();
      await third.runs.wait(thread_id, "agent", { input: userInput("thanks") });
      expect((await a.sync()).conflicts).toEqual([]);
      const { status, values } = await first.threads.get(thread_id);
      expect([status, transcript(values).slice(2)]).toEqual([
        "idle",
        ["tool: yes", "ai: Result: yes", "human: thanks", "ai: You said: thanks"],
      ]);
    });

    it.each(["a", "hub"])("leaves a thread alone while a run on %s holds it, and syncs the others", async (side) => {
      const world = await openWorld(harness);
      const { hub, a } = world;
      const held = gate();
      await a.sync();
      const run = opening(chain({ first: null, slow: held.pass }))(world[side]).invoke({ log: [] });
      await held.reached;
      await say(world[side], "other");
      const moved = async () => Object.values(await a.sync()).flat();
      expect(await moved()).toEqual(["t"]);
      expect(a.client.getSnapshot().waiting).toBe(1);
      held.open();
      await run;
      expect(await moved()).toEqual([THREAD]);
      await expectLevel(hub, a);
    });

    it.each(["push", "pull"])("shows only whole runs between the batches of a long %s", async (direction) => {
      const { hub, a } = await openWorld(harness);
      const [sender, receiver] = direction === "push" ? [a, hub] : [hub, a];
      const open = opening(chain({ first: null, second: null, third: null }));
      await a.sync();
      await open(sender).invoke({ log: [] });
      await a.sync();
      for (let turn = 0; turn < 40; turn++) await open(sender).invoke({ log: [] });
      const seen = [];
      a.around = async (send) => {
        seen.push([(await open(receiver).status()).state, (await listIds(receiver.saver, at(THREAD))).length]);
        return send();
      };
      await a.sync();
      expect(new Set(seen.map(([, checkpoints]) => checkpoints)).size).toBeGreaterThan(1);
      expect(new Set(seen.map(([state]) => state))).toEqual(new Set(["idle"]));
      await expectLevel(hub, a);
    });

    it("keeps a turn that came while the hub was running the thread", async () => {
      const { hub, a } = await openWorld(harness);
      const held = gate();
      await say(a, "one", THREAD);
      await a.sync();
      const run = opening(chain({ slow: held.pass }))(hub).invoke({ log: ["edge"] });
      await held.reached;
      await say(a, "two", THREAD);
      expect(await a.sync()).toEqual(NOTHING);
      held.open();
      await run;
      const [{ copyId }] = (await a.sync()).conflicts;
      expect([await said(a, THREAD), await said(hub, copyId)]).toEqual([
        ["one", "edge", "slow"],
        ["one", "two"],
      ]);
    });

    it("shows a failed run as failed everywhere, until any side resumes it", async () => {
      const { hub, a, b } = await openWorld(harness);
      let broken = true;
      const open = opening(
        chain({ first: null, call: () => (broken ? Promise.reject(new RangeError("No model.")) : "ok") }),
      );
      await failureOf(open(a).invoke({ log: [] }));
      await syncAll(a, b);
      const failed = { state: "failed", interrupts: [], error: { name: "RangeError", message: "No model." } };
      for (const side of [a, hub, b]) expect(await open(side).status()).toEqual(failed);
      broken = false;
      expect((await open(b).resume()).log).toEqual(["first", "ok"]);
      await syncAll(b, a);
      expect(await open(a).status()).toEqual({ state: "idle", interrupts: [] });
    });

    it("carries an answer that was given before the run was stopped", async () => {
      const { a, b } = await openWorld(harness);
      let held = gate();
      const open = opening(
        chain({ pay: async (config) => `${interrupt<string>(config, "pay?")}${(await held?.pass()) ?? ""}` }),
      );
      await open(a).invoke({ log: [] });
      await syncAll(a, b);
      const run = failureOf(answer(open(a), "yes"));
      await held.reached;
      await open(a).stop();
      await run;
      held = undefined;
      await syncAll(a, b);
      expect(await open(b).status()).toEqual({ state: "stopped", interrupts: [] });
      expect((await open(b).resume()).log).toEqual(["yes"]);
      await syncAll(b, a);
      expect((await open(a).status()).state).toBe("idle");
    });

    it("keeps in a copy an answer that no step has stored, if the hub has gone on", async () => {
      const { hub, a } = await openWorld(harness);
      let held = gate();
      const open = opening(chain({ pay: async (config) => [interrupt(config, "pay?"), await held?.pass()][0] }));
      await open(a).invoke({ log: [] });
      await a.sync();
      const run = failureOf(answer(open(a), "yes"));
      await held.reached;
      await open(a).stop();
      await run;
      held = undefined;
      await say(hub, "never mind", THREAD);
      const [{ copyId }] = (await a.sync()).conflicts;
      expect((await open(a, copyId).resume()).log).toEqual(["yes"]);
    });

    it("lets another side finish a run that crashed, so that the first has nothing to recover", async () => {
      const { aStore, a, b } = await openWorld(harness);
      const { spring, crash } = trap(aStore);
      const open = opening(chain({ first: null, risky: spring }));
      await a.sync();
      await crash((saver) => open({ saver }).invoke({ log: [] }));
      await syncAll(a, b);
      expect([(await open(a).status()).state, (await open(b).status()).state]).toEqual(["crashed", "paused"]);
      await open(b).resume();
      await syncAll(b, a);
      expect([(await open(a).status()).state, await said(a, THREAD)]).toEqual(["idle", ["first", "risky"]]);
    });

    it("ends a crashed run that another side has finished, and deletes its request", async () => {
      const { aStore, a, b } = await openWorld(harness);
      const { spring, crash } = trap(aStore);
      const open = opening(chain({ first: null, risky: spring }));
      const requests = async () => (await allRows(aStore.backend())).filter(({ key }) => key.includes("x q"));
      await a.sync();
      await crash(async (saver) => {
        const thread = open({ saver });
        const { done } = await thread.start({ log: [] });
        // It never rejects, so the next call shows the death.
        await done.then(() => thread.status());
      });
      expect(await requests()).toHaveLength(1);
      await syncAll(a, b);
      await open(b).resume();
      await syncAll(b, a);
      expect(await requests()).toEqual([]);
    });

    // Before 1.5.0, LangGraph does not tell a saver which task has used the input.
    it.skipIf(OLDEST)("sends a thread once a plain call has used the input of its crashed run", async () => {
      const { aStore, a, b } = await openWorld(harness);
      const builder = chain({ first: null });
      // The process dies just after the checkpoint that holds its input.
      const victim = mortal(aStore);
      const put = victim.saver.put.bind(victim.saver);
      victim.saver.put = (...args) => put(...args).finally(victim.die);
      await failureOf(opening(builder)(victim).invoke({ log: ["hi"] }));
      await expireLease(a.saver);
      await builder.compile({ checkpointer: a.saver }).invoke(null, at(THREAD));
      await syncAll(a, b);
      expect(await said(b, THREAD)).toEqual(["hi", "first"]);
    });

    it("hears of a plain write to a thread whose run has crashed", async () => {
      const { hub, aStore, a } = await openWorld(harness);
      const { spring, crash } = trap(aStore);
      await crash((saver) => opening(chain({ first: null, risky: spring }))({ saver }).invoke({ log: [] }));
      await a.sync();
      await say(a, "plain", THREAD);
      await a.sync();
      expect(await said(hub, THREAD)).toEqual(["first", "plain"]);
    });

    describe("with input that was stored but never taken", () => {
      const open = opening(chain({ reply: null }));
      async function failBeforeCheckpoint({ saver }, input) {
        const putCheckpoint = saver.put;
        saver.put = () => Promise.reject(new CheckpointError("storage_full", "The disk is full."));
        await failureOf(open({ saver }).invoke({ log: [input] }));
        saver.put = putCheckpoint;
      }

      it.each([
        ["short", "two"],
        ["long", text(1, 200_000)],
      ])("sends the earlier turns and the %s input, which any side can resume", async (_, input) => {
        const { hub, a, b } = await openWorld(harness);
        await open(a).invoke({ log: ["one"] });
        await failBeforeCheckpoint(a, input);
        await syncAll(a, b);
        expect([await said(b, THREAD), (await open(b).status()).state]).toEqual([["one"], "failed"]);
        expect(a.client.getSnapshot().waiting).toBe(0);
        await open(b).resume();
        await syncAll(b, a);
        expect([await said(a, THREAD), (await open(a).status()).state]).toEqual([["one", input], "idle"]);
        await expectLevel(hub, a, b);
      });

      it.each([[["one"]], [[]]])("keeps it in a copy if the hub has gone on from %o", async (before) => {
        const { hub, a } = await openWorld(harness);
        for (const words of before) await open(a).invoke({ log: [words] });
        await a.sync();
        await failBeforeCheckpoint(a, "two");
        await open(hub).invoke({ log: ["edge"] });
        const [{ copyId }] = (await a.sync()).conflicts;
        await open(hub, copyId).resume();
        expect([await said(a, THREAD), await said(hub, copyId)]).toEqual([
          [...before, "edge"],
          [...before, "two"],
        ]);
      });

      it("resumes it offline while it has not left the device", async () => {
        const { a } = await openWorld(harness);
        await open(a).invoke({ log: ["one"] });
        await a.sync();
        a.around = OFFLINE;
        await failBeforeCheckpoint(a, "two");
        await open(a).resume();
        expect(await said(a, THREAD)).toEqual(["one", "two"]);
      });
    });

    it.each([false, true])("follows a rollback, of a run that had synced: %s", async (synced) => {
      const { hub, a, b } = await openWorld(harness);
      const { client, hold } = serve(a.saver);
      const { thread_id } = await client.threads.create();
      await client.runs.wait(thread_id, "agent", { input: userInput(text(1, 20_000)) });
      await syncAll(a, b);
      const held = hold("model");
      const { run_id } = await client.runs.create(thread_id, "agent", { input: userInput("regretted") });
      await held.reached;
      if (synced) {
        await durableThread(serve(a.saver).graph, thread_id).stop();
        await syncAll(a, b);
        expect(await listIds(b.saver, whole(thread_id))).toHaveLength(5);
        await rollBackLastRun(a.saver, thread_id);
      } else await client.runs.cancel(thread_id, run_id, true, "rollback");
      held.open();
      await a.sync();
      if (!synced) expect(a.bytes).toBeLessThan(3000);
      expect((await b.sync()).conflicts).toEqual([]);
      expect(await listIds(b.saver, whole(thread_id))).toHaveLength(3);
      await expectLevel(hub, a, b);
    });

    it("fails a plain run that answers a question which the hub has answered meanwhile", async () => {
      const { hub, a } = await openWorld(harness, { client: { answerOffline: true } });
      const held = gate();
      const ask = async (config) => {
        const given = interrupt<string>(config, "go?");
        if (given === "no") await held.pass();
        return given;
      };
      const run = ({ saver }, input) => chain({ ask }).compile({ checkpointer: saver }).invoke(input, at("t"));
      await run(a, { log: [] });
      await a.sync();
      await run(hub, new Command({ resume: "yes" }));
      const expected = await contentsOf(hub.saver, "t");
      a.around = OFFLINE;
      const running = run(a, new Command({ resume: "no" }));
      await held.reached;
      a.around = ONLINE;
      await a.sync();
      held.open();
      await expectError(running, "conflict", "Sync has changed it");
      await a.sync();
      for (const { saver } of [hub, a]) expect(await contentsOf(saver, "t")).toEqual(expected);
    });

    it("fails a plain run that sync has overtaken, even once its thread has left the cache", async () => {
      const { hub, a } = await openWorld(harness, { a: { cacheBytes: 0 } });
      const held = gate();
      await say(a, "one");
      await a.sync();
      const run = chain({ slow: held.pass })
        .compile({ checkpointer: a.saver })
        .invoke({ log: ["two"] }, { ...at("t"), durability: "exit" });
      await held.reached;
      await say(hub, "edge");
      await a.sync();
      await say(a, "evicts", "other");
      held.open();
      await expectError(run, "conflict", "Sync has changed it");
      expect(await said(a)).toEqual(["one", "edge"]);
    });

    it("replays an old step into a subgraph with memory, after a pull", async () => {
      const { hub, a } = await openWorld(harness);
      const inner = chain({ reply: null }).compile({ checkpointer: true });
      const graphOn = ({ saver }) =>
        new StateGraph(Log).addNode("inner", inner).addEdge(START, "inner").compile({ checkpointer: saver });
      await graphOn(a).invoke({ log: ["one"] }, at("t"));
      const second = await graphOn(a).invoke({ log: ["two"] }, at("t"));
      const { parentConfig } = await graphOn(a).getState(at("t"));
      await a.sync();
      await graphOn(hub).invoke({ log: ["edge"] }, at("t"));
      await a.sync();
      expect(await graphOn(a).invoke(null, parentConfig)).toEqual(second);
    });

    it("fails a plain run whose thread a conflict replaces, and keeps its input in the copy", async () => {
      const { hub, a } = await openWorld(harness);
      const held = gate();
      await say(a, "one");
      await a.sync();
      await say(hub, "edge");
      const run = chain({ slow: held.pass })
        .compile({ checkpointer: a.saver })
        .invoke({ log: ["two"] }, { ...at("t"), durability: "sync" });
      await held.reached;
      const [{ copyId }] = (await a.sync()).conflicts;
      held.open();
      await expectError(run, "conflict", "Sync has changed it");
      await a.sync();
      expect([await said(hub), await said(hub, copyId)]).toEqual([
        ["one", "edge"],
        ["one", "two"],
      ]);
      await expectLevel(hub, a);
    });
  });
}

/** What a rollback does once it has the thread: here it removes the last two checkpoints. */
async function rollBackLastRun(saver, threadId: string): Promise<void> {
  const { threads } = coreOf(saver, "saver");
  const [, first] = await listIds(saver, at(threadId));
  const { commit } = await threads.getCheckpoint(threadId, "", first);
  expect(await rollBack(threads.internals.session, threadId, NO_RUN, commit, async () => [])).toBe(true);
}
