import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { describe, expect, it } from "vitest";
import { expectError } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { chain, expireLease, gate, Log, pause, stateOf, THREAD, withoutLocks } from "../support/runs.js";
import { afterCommits, openGraph, paid } from "../support/waits.js";

const LEASED = { locks: undefined, notices: undefined };
const UPDATES = { streamMode: "updates" };

/** What `invoke` returns when its run waits, or when another tab runs a part of it. */
export function runWaitOutputSuite(harness: Harness): void {
  async function setUp(builder, earlyEvent?: string) {
    const opened = await openGraph(harness, builder);
    const { open, store } = opened;
    await store.saver().updateThread(THREAD, {});
    if (earlyEvent) await open().sendEvent(earlyEvent, 1);
    return { ...opened, leasing: () => open({}, withoutLocks(store.backend())) };
  }

  /** Leaves a second run first in the queue, for anyone to take, while its own tab is frozen. */
  async function queueAndFreeze(second, options = {}) {
    const [first, frozen] = [gate(), gate()];
    const node = (config, { log }) => (log.length > 0 ? second(config) : first.pass());
    const { open, store, leasing } = await setUp(chain({ node }));
    const running = leasing().invoke({});
    await first.reached;
    const queued = open({}, afterCommits(store, frozen.pass, LEASED)).invoke({}, options);
    await frozen.reached;
    first.open();
    await running;
    await expireLease(store.saver());
    return { open, leasing, queued, frozen };
  }

  describe("invoke", () => {
    const a = { a: { log: ["a"] } };

    it.each([
      ["updates", undefined, UPDATES, [a]],
      ["updates", "shipped", UPDATES, [a]],
      ["updates", "paid", UPDATES, [a, { paid: { log: ["paid 1"] } }]],
      ["a list of modes", undefined, { streamMode: ["updates"] }, [["updates", a]]],
      ["updates with an encoding", undefined, { ...UPDATES, encoding: "text/event-stream" }, [a]],
      ["one field", undefined, { outputKeys: "log" }, ["a"]],
      ["one field", "shipped", { outputKeys: "log" }, ["a"]],
      ["one field", "paid", { outputKeys: "log" }, ["a", "paid 1"]],
    ])("gives %s around a wait, with the early event %s", async (_, earlyEvent, options, expected) => {
      const { open } = await setUp(chain({ a: () => "a", paid }), earlyEvent);
      expect(await open().invoke({}, options)).toEqual(expected);
    });

    it.each(["updates", ["values"]].map((streamMode) => ({ streamMode })))(
      "leaves what the output schema hides out of the chunks of $streamMode",
      async (options) => {
        const output = Annotation.Root({ answer: Annotation<string> });
        const state = Annotation.Root({ ...output.spec, secret: Annotation<string> });
        const builder = new StateGraph({ stateSchema: state, output })
          .addNode("a", () => ({ answer: "shown", secret: "hidden" }))
          .addEdge(START, "a");
        const { open } = await setUp(builder);
        const chunks = await open().invoke({}, options);
        expect(chunks).toEqual(await builder.compile().invoke({}, options));
        expect(JSON.stringify(chunks)).toContain("shown");
      },
    );

    it("gives the updates of resume and recover, or undefined if they have nothing to do", async () => {
      const { open } = await setUp(chain({ a: () => "a" }));
      await open().invoke({}, { interruptBefore: ["a"] });
      expect(await open().resume(UPDATES)).toEqual([a]);
      expect([await open().resume(UPDATES), await open().recover(UPDATES)]).toEqual([undefined, undefined]);
    });

    it("gives an empty list from a resume that has only had to finish the runs before it", async () => {
      const { leasing, queued, frozen } = await queueAndFreeze(() => "second");
      expect(await leasing().resume(UPDATES)).toEqual([]);
      frozen.open();
      expect(await queued).toEqual({ log: ["node", "second"] });
    });

    it.each([
      ["one field", { outputKeys: "log" }, ["a"]],
      ["updates", UPDATES, [a]],
    ])("gives %s if its signal aborts as the run's end is stored", async (_, options, expected) => {
      const { open, store } = await setUp(chain({ a: () => "a" }));
      const stop = new AbortController();
      const saver = afterCommits(store, async () => (await stateOf(open())) === "idle" && stop.abort());
      expect(await open({}, saver).invoke({}, { ...options, signal: stop.signal })).toEqual(expected);
      expect(stop.signal.aborted).toBe(true);
    });

    it.each([
      ["ends", {}, "idle", {}, { log: ["paid 1", "b"] }],
      ["ends, with outputKeys", {}, "idle", { outputKeys: "log" }, ["paid 1", "b"]],
      ["waits again", { c: paid }, "waiting", {}, { log: ["paid 1", "b"] }],
    ])(
      "gives the output of a run that another tab takes past an early event until it %s",
      async (_, more, state, options, expected) => {
        const middle = gate();
        const builder = chain({ paid, b: () => middle.pass().then(() => "b"), ...more });
        const { open, store, leasing } = await setUp(builder, "paid");
        let other;
        const overtake = async () => {
          if (other || (await stateOf(leasing())) !== "waiting") return;
          other = leasing().recover();
          await middle.reached;
        };
        const output = open({}, afterCommits(store, overtake, LEASED)).invoke({}, options);
        await middle.reached;
        await pause(500);
        middle.open();
        expect([await output, await stateOf(open())]).toEqual([expected, state]);
        expect(other).toBeInstanceOf(Promise);
        await other;
      },
    );

    it("gives what another tab has added within the step that still waits", async () => {
      const builder = new StateGraph(Log);
      for (const name of ["a", "b"])
        builder.addNode(name, async (_, config) => ({ log: [await paid(config)] })).addEdge(START, name);
      const { open, store, leasing } = await setUp(builder, "paid");
      let other;
      const overtake = async () => {
        if (!other && (await stateOf(leasing())) === "waiting") await (other = leasing().recover());
      };
      expect(await open({}, afterCommits(store, overtake, LEASED)).invoke({})).toEqual({ log: ["paid 1"] });
      expect(await other).toEqual({ log: ["paid 1"] });
    });

    it.each([
      ["a wait", paid, "waiting"],
      ["its end", () => "second", "idle"],
    ])("says that it has missed the updates of a queued run that another tab took to %s", async (_, second, state) => {
      const { open, leasing, queued, frozen } = await queueAndFreeze(second, UPDATES);
      await leasing().recover();
      frozen.open();
      await expectError(queued, "lease_lost", "while it was queued");
      expect(await stateOf(open())).toBe(state);
    });
  });
}
