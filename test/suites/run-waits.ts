import { tool } from "@langchain/core/tools";
import { durableThread, sleep, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { atMostOnce, withApproval } from "langgraph-checkpoint-edge/middleware";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { APPROVE, callsTo, decide, payments, resultsOf, toolNodeGraph } from "../support/approvals.js";
import { allKeys } from "../support/backends.js";
import { expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { atEveryCommit, chain, collect, CONFIG, opener, pause, stateOf, THREAD, trap } from "../support/runs.js";
import { openGraph, paid, untilIdle } from "../support/waits.js";

const DAY_MS = 86_400_000;
const payTool = (pay) => tool(pay, { name: "pay", schema: z.object({ amount: z.number() }) });

/** `sleep`, several waits at once, an approval's timeout and `atMostOnce`, under `durableThread`. */
export function runWaitsSuite(harness: Harness): void {
  const setUp = (builder) => openGraph(harness, builder);

  describe("sleep", () => {
    it("ends the call, holds no lock, and keeps the time at which it was first reached", async () => {
      const { open, store } = await setUp(chain({ a: null, b: (config) => sleep(config, 3 * DAY_MS), c: null }));
      const before = Date.now();
      expect(await open().invoke({})).toEqual({ log: ["a"] });
      const status = await open().status();
      expect(status).toEqual({ state: "waiting", interrupts: [], waitingFor: [{ until: expect.any(Date) }] });
      expect(status.waitingFor[0].until.getTime() - 3 * DAY_MS).toBeGreaterThanOrEqual(before);
      expect(await store.backend().locks?.isHeld(THREAD)).toBeFalsy();
      await pause(5);
      expect(await open().recover()).toBeUndefined();
      await open().sendEvent("other");
      expect(await open().status()).toEqual(status);
    });

    it("goes on after its time and not before, also in a subgraph and twice in a node", async () => {
      const times = [];
      const nap = async (config) => {
        await sleep(config, 200);
        await sleep(config, 200);
        times.push(Date.now());
      };
      const { open, values } = await setUp(chain({ inner: chain({ nap }).compile(), last: null }));
      const before = Date.now();
      await open().invoke({});
      await untilIdle(open);
      expect([await values(), times.length]).toEqual([{ log: ["nap", "last"] }, 1]);
      expect(times[0] - before).toBeGreaterThanOrEqual(400);
    });

    it("makes its thread busy, and can be stopped", async () => {
      const { open, store } = await setUp(chain({ a: (config) => sleep(config, DAY_MS) }));
      await open().invoke({});
      await expectError(open({ onBusy: "reject" }).invoke({}), "thread_busy");
      await open().stop();
      expect(await stateOf(open())).toBe("stopped");
      expect((await allKeys(store.backend())).filter((key) => key.startsWith("u "))).toEqual([]);
    });

    it("shows as no interrupt in a stream", async () => {
      const { open } = await setUp(chain({ a: null, b: (config) => sleep(config, DAY_MS) }));
      expect(await collect(open().stream({}, { streamMode: "updates" }))).toEqual([{ a: { log: ["a"] } }]);
    });

    it("keeps its thread from expiring", async () => {
      const { open, store } = await setUp(chain({ a: (config) => sleep(config, DAY_MS) }));
      await open().invoke({});
      await store.saver().updateThread("other", {});
      await pause(20);
      await store.saver().deleteIdleThreads({ idleMs: 1 });
      expect([await stateOf(open()), await store.saver().getThread("other")]).toEqual(["waiting", undefined]);
    });

    it("refuses a bad time, and a plain call", async () => {
      for (const time of [-1, Number.NaN, Infinity, "5", new Date(Number.NaN)]) {
        const { open } = await setUp(chain({ a: (config) => sleep(config, time) }));
        await expectError(open().invoke({}), "invalid_argument", "sleep");
      }
      const checkpointer = (await harness.open()).saver();
      const graph = chain({ a: (config) => sleep(config, 1) }).compile({ checkpointer });
      await expectError(graph.invoke({}, CONFIG), "invalid_argument", "durableThread");
    });
  });

  describe("waits at once in one node", () => {
    const outcome = (config) =>
      Promise.race([
        waitForEvent<number>(config, "paid").then((amount) => `paid ${amount}`),
        waitForEvent<string>(config, "cancelled"),
        sleep(config, DAY_MS).then(() => "late"),
      ]);

    it("end a race at its first event, and the losers use none", async () => {
      const node = async (config) => `${await outcome(config)}, ${await outcome(config)}, ${await paid(config)}`;
      const { open, values } = await setUp(chain({ node }));
      await open().invoke({});
      const { waitingFor } = await open().status();
      expect(waitingFor).toEqual([{ event: "paid" }, { event: "cancelled" }, { until: expect.any(Date) }]);
      await open().sendEvent("cancelled", "no stock");
      for (const amount of [1, 2]) await open().sendEvent("paid", amount);
      expect(await values()).toEqual({ log: ["no stock, paid 1, paid 2"] });
    });

    it("give a race the earlier of two early events", async () => {
      const { open, values, store } = await setUp(chain({ outcome, paid }));
      await store.saver().updateThread(THREAD, {});
      await open().sendEvent("cancelled", "no stock");
      await open().sendEvent("paid", 1);
      await open().invoke({});
      expect(await values()).toEqual({ log: ["no stock", "paid 1"] });
    });

    it("end a race at its first time, however long the winner's handler takes", async () => {
      const late = (config) => sleep(config, 100).then(() => pause(20).then(() => "late"));
      const node = (config) => Promise.race([sleep(config, DAY_MS), waitForEvent(config, "paid"), late(config)]);
      const { open, values } = await setUp(chain({ node }));
      await open().invoke({});
      await untilIdle(open);
      expect(await values()).toEqual({ log: ["late"] });
    });

    it("are all waited for by Promise.all", async () => {
      const node = async (config) => (await Promise.all(["a", "b"].map((name) => waitForEvent(config, name)))).join();
      const { open, values } = await setUp(chain({ node }));
      await open().invoke({});
      await open().sendEvent("b", 2);
      expect(await stateOf(open())).toBe("waiting");
      await open().sendEvent("a", 1);
      expect(await values()).toEqual({ log: ["1,2"] });
    });

    it("can be in several calls of a tool", async () => {
      const pay = payTool((_, config) => paid(config));
      const { open, values } = await setUp(toolNodeGraph([pay]));
      await open().invoke(callsTo(payments([1, 2])));
      for (const amount of [1, 2]) await open().sendEvent("paid", amount);
      expect(resultsOf(await values()).sort()).toEqual(["paid 1", "paid 2"]);
    });

    it("are refused where a function hides whether they race", async () => {
      const { open } = await setUp(chain({ node: (config) => Promise.race([paid(config), sleep(config, 1)]) }));
      await expectError(open().invoke({}), "invalid_argument", "timeoutMs");
    });

    it("fail the node that awaits the loser of a race", async () => {
      const node = async (config) => {
        const deadline = sleep(config, DAY_MS);
        await Promise.race([waitForEvent(config, "paid"), deadline]);
        await deadline;
      };
      const { open } = await setUp(chain({ node }));
      await open().invoke({});
      await open().sendEvent("paid");
      expect((await open().status()).error.message).toContain("lost a race");
    });
  });

  describe("an approval with timeoutMs", () => {
    async function asking(timeoutMs: number) {
      const amounts = [];
      const pay = payTool(({ amount }) => (amounts.push(amount), "paid"));
      const made = await setUp(toolNodeGraph([withApproval(pay, { timeoutMs })]));
      const { __interrupt__ } = await made.open().invoke(callsTo(payments([5])));
      return { ...made, amounts, approve: () => made.open().answer({ [__interrupt__[0].id]: decide(APPROVE) }) };
    }

    it("can be approved in time", async () => {
      const { approve, amounts, store } = await asking(DAY_MS);
      expect([resultsOf(await approve()), amounts]).toEqual([["paid"], [5]]);
      expect((await allKeys(store.backend())).filter((key) => key.startsWith("u "))).toEqual([]);
    });

    it("is rejected after that, also if the approval comes before anything has noticed", async () => {
      const { open, approve, amounts, values } = await asking(100);
      await pause(150);
      await approve().catch((error) => expect(error.code).toMatch(/interrupt|busy/));
      await untilIdle(open);
      expect([resultsOf(await values()), amounts]).toEqual([[expect.stringContaining("in time")], []]);
    });
  });

  describe("atMostOnce", () => {
    it("tells the model that the outcome is unknown after a crash in the call", async () => {
      let calls = 0;
      const store = await harness.open();
      const { spring, crash } = trap(store);
      const open = opener(store, toolNodeGraph([atMostOnce(payTool(() => (calls++, spring(), "paid")))]));
      await crash((saver) => open({}, saver).invoke(callsTo(payments([5]))));
      expect([resultsOf(await open().recover()), calls]).toEqual([[expect.stringContaining("unknown")], 1]);
    });

    it("never calls twice, wherever its process dies", () =>
      atEveryCommit(harness, async (store, dying) => {
        const amounts = [];
        const open = opener(
          store,
          toolNodeGraph([atMostOnce(payTool(({ amount }) => (amounts.push(amount), "paid")))]),
        );
        const input = callsTo(payments([1, 2]));
        await dying((saver) => open({}, saver).invoke(input));
        await open().recover();
        if ((await stateOf(open())) === "empty") await open().invoke(input);
        const results = resultsOf((await store.saver().getTuple(CONFIG)).checkpoint.channel_values);
        expect(new Set(amounts).size).toBe(amounts.length);
        expect(results).toEqual(
          [1, 2].map((amount) => expect.stringMatching(amounts.includes(amount) ? /paid|unknown/ : /unknown/)),
        );
      }));

    it("gives its saved result when its node runs again after a wait", async () => {
      let calls = 0;
      const pay = atMostOnce(payTool(() => `call ${++calls}`));
      const node = async (config) => `${await pay.invoke({ amount: 1 }, config)}, ${await paid(config)}`;
      const store = await harness.open();
      const thread = durableThread(chain({ node }).compile({ checkpointer: store.saver() }), THREAD);
      await thread.invoke({});
      await thread.sendEvent("paid", 1);
      expect((await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log).toEqual(["call 1, paid 1"]);
    });
  });
}
