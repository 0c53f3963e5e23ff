import { Command, entrypoint, START, StateGraph } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { at, contentsOf, expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { chain, failureOf, gate, Log, THREAD, trap } from "../support/runs.js";
import { serve, userInput } from "../support/server.js";
import { deviceOf, expectLevel, OFFLINE, ONLINE, openWorld, said, syncAll } from "../support/sync.js";
import { OLDEST } from "../support/versions.js";

const graphOf = (builder, { saver }, options?) => builder.compile({ checkpointer: saver, ...options });
const threadOf = (builder, side, options?) =>
  durableThread(graphOf(builder, side, options), THREAD, { retry: false, onUnfinished: "supersede" });
const answer = async (thread, value = "yes") => thread.answer({ [(await thread.status()).interrupts[0].id]: value });

const plainly = (durability) => ({
  start: (builder, side, options?) =>
    graphOf(builder, side, options).invoke({ log: ["hi"] }, { ...at(THREAD), durability }),
  answer: (builder, side, options?) =>
    graphOf(builder, side, options).invoke(new Command({ resume: "yes" }), { ...at(THREAD), durability }),
  resume: (builder, side, options?) => graphOf(builder, side, options).invoke(null, { ...at(THREAD), durability }),
  lost: "conflict",
});
const WAYS = {
  durableThread: {
    start: (builder, side, options?) => threadOf(builder, side, options).invoke({ log: ["hi"] }),
    answer: (builder, side, options?) => answer(threadOf(builder, side, options)),
    resume: (builder, side, options?) => threadOf(builder, side, options).resume(),
    lost: "unknown_interrupt",
  },
  // Before 1.5.0, LangGraph leaves the rejection of a refused write unhandled.
  ...(!OLDEST && { "a plain call": plainly("async") }),
  "a plain call that stores each step first": plainly("sync"),
  "a plain call that stores only at its exit": plainly("exit"),
};

/** One step that several sides show is continued by only one of them. */
export function syncClaimsSuite(harness: Harness): void {
  /** Every side shows one approval. `paying.hold` can hold the payment. */
  async function approval(options?) {
    const world = await openWorld(harness, options);
    const paying = { count: 0, hold: undefined };
    const pay = async (config) => {
      interrupt(config, "pay?");
      paying.count++;
      await paying.hold?.pass();
    };
    const builder = chain({ pay });
    await threadOf(builder, world.a).invoke({ log: [] });
    await syncAll(world.a, world.b);
    return { ...world, builder, paying };
  }

  describe.each(Object.entries(WAYS))(`a shared step on ${harness.name}, through %s,`, (_, way) => {
    it.each([
      ["a", "b"],
      ["a", "hub"],
      ["hub", "a"],
    ])("runs its tool once if %s and %s answer at once", async (...names) => {
      const world = await approval();
      const { hub, a, b, builder, paying } = world;
      const results = await Promise.allSettled(names.map((name) => way.answer(builder, world[name])));
      expect(results.flatMap(({ reason }) => reason ?? [])).toMatchObject([
        { code: way.lost, message: expect.stringContaining("elsewhere") },
      ]);
      await syncAll(a, b);
      expect([paying.count, await said(b, THREAD)]).toEqual([1, ["pay"]]);
      await expectLevel(hub, a, b);
    });

    it.each(["a", "hub"])("stays with %s while its tool runs, however often the sides sync", async (side) => {
      const world = await approval();
      const { a, b, builder, paying } = world;
      const held = (paying.hold = gate());
      const running = way.answer(builder, world[side]);
      await held.reached;
      for (let i = 0; i < 2; i++) {
        await expectError(answer(threadOf(builder, b)), "unknown_interrupt", "elsewhere");
        await syncAll(a, b);
      }
      held.open();
      await running;
      expect(paying.count).toBe(1);
    });

    it("stays with a device that has answered it before it was first sent", async () => {
      const { a, b, builder, paying } = await approval();
      await answer(threadOf(builder, a));
      await way.start(builder, a);
      const held = (paying.hold = gate());
      const running = way.answer(builder, a);
      await held.reached;
      await syncAll(a, b);
      await expectError(answer(threadOf(builder, b)), "unknown_interrupt", "elsewhere");
      held.open();
      await running;
      expect(paying.count).toBe(2);
    });

    it.each(["a", "hub"])("stays with %s while a tool runs in a later step", async (side) => {
      const world = await openWorld(harness);
      const { a, b } = world;
      const held = gate();
      let paid = 0;
      const builder = chain({ ask: (config) => interrupt(config, "pay?"), pay: () => (paid++, held.pass()) });
      await way.start(builder, a);
      await syncAll(a, b);
      const running = way.answer(builder, world[side]);
      await held.reached;
      await syncAll(a, b);
      await expectError(plainly("exit").answer(builder, b), "conflict", "elsewhere");
      held.open();
      await running;
      expect(paid).toBe(1);
    });

    it.each(["a", "hub"])("stays with %s while the tool of a new message runs", async (side) => {
      const world = await openWorld(harness);
      const { a, b } = world;
      const held = gate();
      let paid = 0;
      const builder = chain({ plan: null, pay: () => (paid++, held.pass()) });
      await syncAll(a, b);
      const running = way.start(builder, world[side]);
      await held.reached;
      await syncAll(a, b);
      const [{ reason }] = (await Promise.allSettled([threadOf(builder, b).resume()])) as PromiseRejectedResult[];
      held.open();
      await running;
      expect([paid, reason?.code ?? "conflict"]).toEqual([1, "conflict"]);
    });

    it.each([
      ["a question", {}, (config) => interrupt(config, "2?"), (thread) => answer(thread)],
      ["a breakpoint", { interruptBefore: ["two"] }, null, (thread) => thread.resume()],
    ])("leaves %s in a later step to any side", async (_, options, two, goOn) => {
      const { a, b } = await openWorld(harness);
      const builder = chain({ one: (config) => interrupt(config, "1?"), between: null, two });
      await way.start(builder, a, options);
      await syncAll(a, b);
      await way.answer(builder, a, options);
      await new Promise((resolve) => setTimeout(resolve));
      await syncAll(a, b);
      // The oldest LangGraph shows a saver the same at a breakpoint as at the start of a step.
      const staysClaimed = OLDEST && !two && way === WAYS["a plain call that stores each step first"];
      if (staysClaimed) await expectError(goOn(threadOf(builder, b, options)), "conflict", "elsewhere");
      const thread = threadOf(builder, staysClaimed ? a : b, options);
      await goOn(thread);
      expect((await thread.status()).state).toBe("idle");
    });

    it("tells a device that is behind, and brings it the result", async () => {
      const { a, b, builder, paying } = await approval();
      await way.answer(builder, a);
      await a.sync();
      await expectError(way.answer(builder, b), way.lost, "elsewhere");
      expect([paying.count, await said(b, THREAD)]).toEqual([1, ["pay"]]);
    });

    it("does not take an answer for a later question that the device has not shown", async () => {
      const { a, b } = await openWorld(harness);
      const builder = chain({
        first: (config) => interrupt(config, "1?"),
        second: (config) => interrupt(config, "2?"),
      });
      await way.start(builder, a);
      await syncAll(a, b);
      await way.answer(builder, a);
      await a.sync();
      await expectError(way.answer(builder, b), way.lost, "elsewhere");
      expect((await way.answer(builder, b)).log).toEqual(["hi", "yes", "yes"]);
    });

    it("is free again once the run that had it has ended and synced", async () => {
      const { a, b } = await openWorld(harness);
      let isBroken = true;
      const builder = chain({ call: () => (isBroken ? Promise.reject(new Error("No model.")) : "ok") });
      await failureOf(way.start(builder, a));
      await syncAll(a, b);
      await failureOf(way.resume(builder, a));
      isBroken = false;
      await expectError(way.resume(builder, b), "conflict", "elsewhere");
      await syncAll(a, b);
      expect((await way.resume(builder, b)).log).toEqual(["hi", "ok"]);
    });

    it("passes a breakpoint once, also after each side has edited the state", async () => {
      const { a, b } = await openWorld(harness);
      let paid = 0;
      const [builder, options] = [chain({ plan: null, pay: () => `paid ${++paid}` }), { interruptBefore: ["pay"] }];
      await way.start(builder, a, options);
      await syncAll(a, b);
      for (const side of [a, b]) await graphOf(builder, side).updateState(at(THREAD), { log: ["edit"] }, "plan");
      await way.resume(builder, a, options);
      await expectError(way.resume(builder, b, options), "conflict", "elsewhere");
      expect(paid).toBe(1);
    });

    it("is refused offline, and nothing changes", async () => {
      const { a, builder, paying } = await approval();
      const before = await contentsOf(a.saver, THREAD);
      a.around = OFFLINE;
      await expectError(way.answer(builder, a), "offline", "could not be reached");
      expect([paying.count, await contentsOf(a.saver, THREAD)]).toEqual([0, before]);
      a.around = ONLINE;
      await way.answer(builder, a);
      expect(paying.count).toBe(1);
    });

    it("is answered offline with answerOffline", async () => {
      const { a, builder, paying } = await approval({ client: { answerOffline: true } });
      a.around = OFFLINE;
      await way.answer(builder, a);
      expect(paying.count).toBe(1);
    });

    it("gives way offline to a new message, whose own approval needs no hub", async () => {
      const { a, builder, paying } = await approval();
      a.around = OFFLINE;
      await way.start(builder, a);
      a.requests = [];
      await way.answer(builder, a);
      expect([paying.count, a.requests.length]).toEqual([1, 0]);
    });

    it("is refused by a saver that has no sync client", async () => {
      const { aStore, builder, paying } = await approval();
      await expectError(way.answer(builder, { saver: aStore.saver() }), "offline", "syncClient");
      expect(paying.count).toBe(0);
    });
  });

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
