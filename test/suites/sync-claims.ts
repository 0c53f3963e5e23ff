import { Command, entrypoint, START, StateGraph } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { at, expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { chain, failureOf, gate, Log, THREAD, trap } from "../support/runs.js";
import { serve, userInput } from "../support/server.js";
import { answer, graphOf, openApproval, plainly, threadOf } from "../support/shared-steps.js";
import { deviceOf, expectLevel, OFFLINE, ONLINE, openWorld, said, say, syncAll } from "../support/sync.js";

/** How the claim on a shared step is taken, kept and given up. */
export function syncClaimsSuite(harness: Harness): void {
  const approval = (options?) => openApproval(harness, options);

  describe(`claims on ${harness.name}`, () => {
    it("takes one request, and none for a new message", async () => {
      const { a, builder } = await approval();
      a.requests = [];
      await answer(threadOf(builder, a));
      await threadOf(builder, a).invoke({ log: [] });
      expect(a.requests).toHaveLength(1);
    });

    it("gives a claim up at the next pass if its reply was lost", async () => {
      const { a, b, builder, paying } = await approval();
      a.around = (send) => send().then(OFFLINE);
      await expectError(answer(threadOf(builder, a)), "offline", "could not be reached");
      a.around = ONLINE;
      await a.sync();
      await answer(threadOf(builder, b));
      expect(paying.count).toBe(1);
    });

    it("claims again if a pass has given the claim up before the run could start", async () => {
      const { hub, aStore, a, b, builder, paying } = await approval();
      const tab = deviceOf(hub, aStore.saver());
      a.around = async (send) => {
        const reply = await send();
        a.around = ONLINE;
        await tab.sync();
        await answer(threadOf(builder, b));
        return reply;
      };
      await expectError(answer(threadOf(builder, a)), "unknown_interrupt", "elsewhere");
      expect(paying.count).toBe(1);
    });

    it("lets two devices answer one each of two questions", async () => {
      const { a, b } = await openWorld(harness);
      const ask = (name) => (_, config) => ({ log: [`${name} ${interrupt<string>(config, name)}`] });
      const builder = new StateGraph(Log).addNode("x", ask("x")).addNode("y", ask("y"));
      builder.addEdge(START, "x").addEdge(START, "y");
      await threadOf(builder, a).invoke({ log: [] });
      await syncAll(a, b);
      const { interrupts } = await threadOf(builder, a).status();
      const idOf = (name) => interrupts.find(({ value }) => value === name).id;
      await threadOf(builder, a).answer({ [idOf("x")]: "a" });
      await a.sync();
      expect((await threadOf(builder, b).answer({ [idOf("y")]: "b" })).log).toEqual(["x a", "y b"]);
    });

    it("lets a plain call answer one of two questions, and another device the other", async () => {
      const { a, b } = await openWorld(harness);
      const ask = (name) => (_, config) => ({ log: [interrupt<string>(config, name)] });
      const builder = new StateGraph(Log)
        .addNode({ x: ask("x"), y: ask("y") })
        .addEdge(START, "x")
        .addEdge(START, "y");
      await threadOf(builder, a).invoke({ log: [] });
      const { interrupts } = await threadOf(builder, a).status();
      await syncAll(a, b);
      await graphOf(builder, a).invoke(new Command({ resume: { [interrupts[0].id]: "a" } }), at(THREAD));
      await syncAll(a, b);
      await answer(threadOf(builder, b), "b");
      expect(await said(b, THREAD)).toHaveLength(2);
    });

    it("leaves a claim alone if a pass moves the thread on while an earlier step is being claimed", async () => {
      const { hub, a, b } = await openWorld(harness);
      const held = gate();
      const builder = chain({
        one: (config) => interrupt(config, "1?"),
        two: (config) => (interrupt(config, "2?"), held.pass()),
      });
      await threadOf(builder, a).invoke({ log: [] });
      await syncAll(a, b);
      await answer(threadOf(builder, a));
      await a.sync();
      const running = answer(threadOf(builder, a));
      await held.reached;
      b.around = async (send) => {
        b.around = ONLINE;
        await b.sync();
        return send();
      };
      await expectError(plainly("exit").answer(builder, b), "conflict", "elsewhere");
      await expectError(answer(threadOf(builder, hub)), "unknown_interrupt", "elsewhere");
      held.open();
      await running;
    });

    it("frees the step of a plain call that is aborted", async () => {
      const { a, b, builder, paying } = await approval();
      const held = (paying.hold = gate());
      const controller = new AbortController();
      const { signal } = controller;
      const running = failureOf(graphOf(builder, a).invoke(new Command({ resume: "yes" }), { ...at(THREAD), signal }));
      await held.reached;
      controller.abort();
      await running;
      paying.hold = undefined;
      await syncAll(a, b);
      await plainly("exit").answer(builder, b);
      expect(await said(b, THREAD)).toEqual(["pay"]);
    });

    describe("at a breakpoint that another device has passed", () => {
      const options = { interruptBefore: ["pay"] };
      async function passed(build = (pay) => chain({ plan: null, pay: () => pay().log[0] })) {
        const world = await openWorld(harness);
        const paying = { count: 0 };
        const builder = build(() => ({ log: [`paid ${++paying.count}`] }));
        await threadOf(builder, world.a, options).invoke({ log: [] });
        await syncAll(world.a, world.b);
        await threadOf(builder, world.a, options).resume();
        return { ...world, builder, paying, graph: graphOf(builder, world.b, options) };
      }

      it.each([ONLINE, OFFLINE])("refuses a plain call that names the checkpoint (%#)", async (around) => {
        const { b, graph, paying } = await passed();
        const { config } = await graph.getState(at(THREAD));
        b.around = around;
        const { code } = await failureOf(graph.invoke(null, { ...config, durability: "exit" }));
        expect([code, paying.count]).toEqual([around === ONLINE ? "conflict" : "offline", 1]);
      });

      it("takes a new message that names the checkpoint, offline", async () => {
        const { b, graph } = await passed();
        b.around = OFFLINE;
        const { config } = await graph.getState(at(THREAD));
        expect((await graph.invoke({ log: ["new"] }, config)).log).toContain("new");
      });

      it("refuses a resume after an edit and a prune", async () => {
        const { b, builder, graph, paying } = await passed();
        await graph.updateState(at(THREAD), { log: ["edit"] }, "plan");
        await b.saver.pruneThread(THREAD, { keepLast: 1 });
        await expectError(threadOf(builder, b, options).resume(), "conflict", "elsewhere");
        expect(paying.count).toBe(1);
      });

      it("refuses a resume after an edit before a join", async () => {
        const { b, builder, graph, paying } = await passed((pay) =>
          new StateGraph(Log)
            .addNode({ x: () => ({}), y: () => ({}), pay })
            .addEdge(START, "x")
            .addEdge(START, "y")
            .addEdge(["x", "y"], "pay"),
        );
        await graph.updateState(at(THREAD), { log: ["edit"] }, "x");
        await expectError(threadOf(builder, b, options).resume(), "conflict", "elsewhere");
        expect(paying.count).toBe(1);
      });

      it("refuses a resume in the conflict copy of an edit, on every side, and takes a new message there", async () => {
        const { hub, a, b, builder, graph, paying } = await passed();
        await graph.updateState(at(THREAD), { log: ["edit"] }, "plan");
        await a.sync();
        const [{ copyId }] = (await b.sync()).conflicts;
        await syncAll(b, a);
        const copyOn = (side) => durableThread(graphOf(builder, side, options), copyId, { onUnfinished: "supersede" });
        for (const side of [hub, a, b]) await expectError(copyOn(side).resume(), "conflict", "elsewhere");
        expect(paying.count).toBe(1);
        await copyOn(b).invoke({ log: ["again"] });
        await syncAll(b, a);
        await copyOn(a).resume();
        expect(paying.count).toBe(2);
      });
    });

    it("takes a hub's own finished claim for no progress when the thread expires there", async () => {
      const { hub, a } = await openWorld(harness);
      const builder = chain({ one: (config) => interrupt(config, "1?"), two: (config) => interrupt(config, "2?") });
      await a.sync();
      await plainly("exit").start(builder, hub);
      await plainly("exit").answer(builder, hub);
      await hub.saver.updateThread(THREAD, { title: "renamed" });
      await a.sync();
      await hub.saver.deleteIdleThreads({ idleMs: 0 });
      await a.sync();
      await answer(threadOf(builder, a));
      expect((await threadOf(builder, a).status()).state).toBe("idle");
    });

    it("holds after the thread has expired on the hub", async () => {
      const { hub, a, b, builder, paying } = await approval();
      await hub.saver.deleteIdleThreads({ idleMs: 0 });
      await syncAll(a, b);
      await answer(threadOf(builder, a));
      await expectError(answer(threadOf(builder, b)), "unknown_interrupt", "elsewhere");
      expect(paying.count).toBe(1);
    });

    it("refuses a device that is behind a thread which has expired on the hub", async () => {
      const { hub, a, b, builder, paying } = await approval();
      await answer(threadOf(builder, a));
      await a.sync();
      await hub.saver.deleteIdleThreads({ idleMs: 0 });
      await expectError(answer(threadOf(builder, b)), "unknown_interrupt", "elsewhere");
      expect(paying.count).toBe(1);
    });

    it.each([
      ["the hub has renamed it", ({ hub }) => hub.saver.updateThread(THREAD, { title: "new" })],
      [
        "the device has edited it",
        ({ b, builder }) => graphOf(builder, b).updateState(at(THREAD), { log: ["x"] }, START),
      ],
      ["the hub has begun it anew", ({ hub }) => say(hub, "anew", THREAD)],
    ])("lets no side repeat a step of an expired thread that comes back because %s", async (_, change) => {
      const world = await approval();
      const { hub, a, b, builder, paying } = world;
      await answer(threadOf(builder, a));
      await a.sync();
      await hub.saver.deleteIdleThreads({ idleMs: 0 });
      await change(world);
      const threadId = (await b.sync()).conflicts[0]?.copyId ?? THREAD;
      for (const side of [b, hub]) {
        const call = graphOf(builder, side).invoke(new Command({ resume: "yes" }), {
          ...at(threadId),
          durability: "exit",
        });
        await expectError(call, "conflict", "elsewhere");
      }
      expect(paying.count).toBe(1);
    });

    it("leaves a device its own approval, made while it was behind a thread that has expired since", async () => {
      const { hub, a, b, builder, paying } = await approval();
      await answer(threadOf(builder, a));
      await a.sync();
      await hub.saver.deleteIdleThreads({ idleMs: 0 });
      await threadOf(builder, b).invoke({ log: ["again"] });
      await b.sync();
      await answer(threadOf(builder, b));
      expect(paying.count).toBe(2);
    });

    it("needs no claim for a step that is too large for the hub", async () => {
      const { a } = await openWorld(harness, { hub: { maxValueBytes: 5000 } });
      const builder = chain({ pay: (config) => interrupt(config, "pay?") });
      await threadOf(builder, a).invoke({ log: ["x".repeat(6000)] });
      expect((await a.client.once()).failed).toHaveLength(1);
      expect((await answer(threadOf(builder, a))).log.at(-1)).toBe("yes");
    });

    it("claims an entrypoint's step", async () => {
      const { a, b } = await openWorld(harness);
      let paid = 0;
      const flowOn = ({ saver }) =>
        entrypoint({ name: "flow", checkpointer: saver }, (_, config) => (interrupt(config, "pay?"), ++paid));
      const call = (side, input) => flowOn(side).invoke(input, { ...at(THREAD), durability: "exit" });
      await call(a, "go");
      await syncAll(a, b);
      await call(a, new Command({ resume: "yes" }));
      await expectError(call(b, new Command({ resume: "yes" })), "conflict", "elsewhere");
      a.around = b.around = OFFLINE;
      await call(b, "anew");
      expect(paid).toBe(1);
    });

    it("answers a client of agentServer with 409, and takes its new message offline", async () => {
      const { a, b } = await openWorld(harness);
      const [first, second] = [a, b].map(({ saver }) => serve(saver).client);
      const { thread_id } = await first.threads.create();
      await first.runs.wait(thread_id, "agent", { input: userInput("pay") });
      await syncAll(a, b);
      await first.runs.wait(thread_id, "agent", { command: { resume: "yes" } });
      for (const [around, words] of [
        [ONLINE, "elsewhere"],
        [OFFLINE, "offline"],
      ]) {
        b.around = around;
        await expect(second.runs.wait(thread_id, "agent", { command: { resume: "yes" } })).rejects.toMatchObject({
          status: 409,
          message: expect.stringContaining(words),
        });
      }
      expect((await second.runs.wait(thread_id, "agent", { input: userInput("hi") })).messages.at(-1).content).toBe(
        "You said: hi",
      );
    });

    describe("after a crash that has synced", () => {
      async function crashed() {
        const world = await openWorld(harness);
        const { spring, crash } = trap(world.aStore);
        const ran = [];
        const builder = chain({ first: null, risky: () => (spring(), void ran.push("risky")) });
        await world.a.sync();
        await crash((saver) => threadOf(builder, { saver }).invoke({ log: [] }));
        await syncAll(world.a, world.b);
        return { ...world, builder, ran };
      }

      it.each([false, true])("recovers nothing that another device has resumed (synced since: %s)", async (synced) => {
        const { hub, a, b, builder, ran } = await crashed();
        await threadOf(builder, b).resume();
        if (synced) await b.sync();
        await threadOf(builder, a).recover();
        await syncAll(b, a);
        expect([ran, (await threadOf(builder, a).status()).state]).toEqual([["risky"], "idle"]);
        await expectLevel(hub, a, b);
      });

      it("recovers only once the hub is in reach, and then keeps other devices from resuming", async () => {
        const { a, b, builder, ran } = await crashed();
        a.around = OFFLINE;
        await expectError(threadOf(builder, a).recover(), "offline", "could not be reached");
        a.around = ONLINE;
        await threadOf(builder, a).recover();
        await expectError(threadOf(builder, b).resume(), "conflict", "elsewhere");
        expect(ran).toEqual(["risky"]);
      });
    });
  });
}
