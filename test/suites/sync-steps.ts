import { interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { at, contentsOf, expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { chain, failureOf, gate, THREAD } from "../support/runs.js";
import { answer, graphOf, openApproval, plainly, threadOf } from "../support/shared-steps.js";
import { expectLevel, OFFLINE, ONLINE, openWorld, said, syncAll } from "../support/sync.js";
import { OLDEST } from "../support/versions.js";

const WAYS = {
  durableThread: {
    start: (builder, side, options?) => threadOf(builder, side, options).invoke({ log: ["hi"] }),
    answer: (builder, side, options?) => answer(threadOf(builder, side, options)),
    resume: (builder, side, options?) => threadOf(builder, side, options).resume(),
    lost: "unknown_interrupt",
  },
  "a plain call": plainly("async"),
  "a plain call that stores each step first": plainly("sync"),
  "a plain call that stores only at its exit": plainly("exit"),
};

/** One step that several sides show is continued by only one of them. */
export function syncStepsSuite(harness: Harness): void {
  const approval = (options?) => openApproval(harness, options);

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
      const staysClaimed =
        OLDEST && !two && [WAYS["a plain call"], WAYS["a plain call that stores each step first"]].includes(way);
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
}
