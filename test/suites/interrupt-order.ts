import { Command, interrupt as langGraphInterrupt } from "@langchain/langgraph/web";
import { interrupt, withConfig } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { answerAll, callsTo, payments, resultsOf, toolNodeGraph, withoutAsyncContext } from "../support/approvals.js";
import type { Harness } from "../support/harness.js";
import { chain, CONFIG, expireLease, gate, mortal, opener, pause } from "../support/runs.js";
import { payTool } from "../support/scripted-model.js";
import { seeded } from "../support/seeded.js";
import { needs, OLDEST } from "../support/versions.js";

const echo = (value) => `<${value}>`;
const ownInterrupt = (config, value) => withConfig(config, () => langGraphInterrupt(value));

/** A tool whose calls for 1 and 2 take turns to come first, and which returns what `ask` does. */
function overtaking(ask) {
  const gates = [];
  let calls = 0;
  return payTool(async ({ amount }, config) => {
    const run = Math.floor(calls++ / 2);
    const turn = (gates[run] ??= gate());
    if (amount - 1 === run % 2) setTimeout(() => turn.open(), 5);
    else await turn.pass();
    return ask(config, amount);
  });
}

/** Concurrent callers of `interrupt` in one task. */
export function interruptOrderSuite(harness: Harness): void {
  withoutAsyncContext();

  it.each([1, 2, 3])("gives each tool its own answers through delays and retries, with seed %i", async (seed) => {
    const random = seeded(seed);
    const pay = payTool(async ({ amount }, config) => {
      const answers = [];
      for (const step of ["a", "b"]) {
        await pause(random.below(8));
        answers.push(interrupt(config, `${amount}${step}`));
        if (random.below(8) === 0) throw Object.assign(new Error("Busy."), { status: 503 });
      }
      return answers.join("");
    });
    const retryPolicy = { maxAttempts: seed, initialInterval: 1, jitter: false, logWarning: false };
    const graph = toolNodeGraph([pay], { retryPolicy }, { handleToolErrors: false });
    const thread = opener(await harness.open(), graph);
    const open = () => thread({ retry: { maxAttempts: 50, initialDelayMs: 1, maxDelayMs: 1 } });
    await open().invoke(callsTo(payments([1, 2, 3])));
    const { state, shown } = await answerAll(open, echo);
    expect([shown.length, resultsOf(state)]).toEqual([6, ["<1a><1b>", "<2a><2b>", "<3a><3b>"]]);
  });

  it("is not disturbed by a tool that is still running from a failed attempt at its node", async () => {
    let fails = false;
    const pay = payTool(async ({ amount }, config) => {
      if (amount === 1 && fails) {
        fails = false;
        throw new Error("Once.");
      }
      if (amount === 1) return "none";
      await pause(20);
      return interrupt<string>(config, "a") + interrupt<string>(config, "b");
    });
    const retryPolicy = { initialInterval: 1, jitter: false, logWarning: false };
    const open = opener(await harness.open(), toolNodeGraph([pay], { retryPolicy }, { handleToolErrors: false }));
    await open().invoke(callsTo(payments([1, 2])));
    const { state, shown } = await answerAll(open, (value) => ((fails = true), echo(value)));
    expect([shown.join(), resultsOf(state).join()]).toEqual(["a,b", "none,<a><b>"]);
  });

  it.each([false, true])("does so after a crash at each commit of an answer, which landed: %s", async (landed) => {
    for (let at = 1, died = true; died; at++) {
      const store = await harness.open();
      const open = opener(store, toolNodeGraph([overtaking(interrupt)]));
      const [{ id, value }] = (await open().invoke(callsTo(payments([1, 2])))).__interrupt__;
      const victim = mortal(store, { at, landed });
      await Promise.allSettled([open({}, victim.saver).answer({ [id]: echo(value) })]);
      died = victim.isDead();
      expect(died || at > 1).toBe(true);
      await expireLease(store.saver());
      await open().recover();
      expect(resultsOf((await answerAll(open, echo)).state)).toEqual(["<1>", "<2>"]);
    }
  });

  it.each([
    ["by id", ({ id, value }) => ({ [id]: echo(value) })],
    ["without an id", ({ value }) => echo(value)],
  ])("does so on a plain graph that is resumed %s", async (_, resume) => {
    const checkpointer = (await harness.open()).saver();
    const graph = toolNodeGraph([overtaking(interrupt)]).compile({ checkpointer });
    let state = await graph.invoke(callsTo(payments([1, 2])), CONFIG);
    for (const _ of [1, 2]) state = await graph.invoke(new Command({ resume: resume(state.__interrupt__[0]) }), CONFIG);
    expect(resultsOf(state)).toEqual(["<1>", "<2>"]);
  });

  it("tells tools apart whose values are alike, or change on every run", async () => {
    let stamp = 0;
    for (const value of [() => "Sure?", () => stamp++]) {
      const open = opener(await harness.open(), toolNodeGraph([overtaking((config) => interrupt(config, value()))]));
      await open().invoke(callsTo(payments([1, 2])));
      const answers = ["first", "second"];
      expect(resultsOf((await answerAll(open, () => answers.shift())).state)).toEqual(["first", "second"]);
    }
  });

  it("tells other concurrent callers apart by their keys", async () => {
    const random = seeded(5);
    const ask = async (config, key) => (await pause(random.below(10)), interrupt(config, key, { key }));
    const node = async (config) => {
      const before = interrupt(config, "before");
      const keyed = await Promise.all(["a", "b", "c"].map((key) => ask(config, key)));
      return [
        before,
        ...keyed,
        interrupt(config, "after"),
        ownInterrupt(config, "own"),
        interrupt(config, "last"),
      ].join("");
    };
    const open = opener(await harness.open(), chain({ sub: chain({ node }).compile() }));
    await open().invoke({ log: [] });
    expect((await answerAll(open, echo)).state.log).toEqual(["<before><a><b><c><after><own><last>"]);
  });

  it("interrupts again for an invalid answer that another tool's interrupt had already stored", async () => {
    const ask = (config, amount) => interrupt(config, amount, { responseSchema: z.string() });
    const open = opener(await harness.open(), toolNodeGraph([overtaking(ask)]));
    const [{ id }] = (await open().invoke(callsTo(payments([1, 2])))).__interrupt__;
    await open().answer({ [id]: false });
    const { state, shown } = await answerAll(open, echo);
    expect([shown, resultsOf(state)]).toEqual([
      [2, 1],
      ["<1>", "<2>"],
    ]);
  });

  describe("still goes by order", () => {
    it("in a node whose values and tool call ids change on every run", async () => {
      let stamp = 0;
      const pay = payTool((_, config) => interrupt(config, `b at ${stamp++}`));
      const node = async (config) => {
        const first = interrupt(config, `a at ${stamp++}`);
        const call = { type: "tool_call", id: `call ${stamp++}`, name: "pay", args: { amount: 1 } };
        return first + (await pay.invoke(call, config)).text;
      };
      const open = opener(await harness.open(), chain({ node }));
      await open().invoke({ log: [] });
      expect((await answerAll(open, (value) => echo(value[0]))).state.log).toEqual(["<a><b>"]);
    });

    it("for answers that have no label, as the first release stored them", async () => {
      let ask = ownInterrupt;
      const pay = payTool(({ amount }, config) => ask(config, amount));
      const open = opener(await harness.open(), toolNodeGraph([pay]));
      const [{ id, value }] = (await open().invoke(callsTo(payments([1, 2, 3, 4])))).__interrupt__;
      const answering = open().answer({ [id]: echo(value) });
      await (OLDEST ? expect(answering).rejects.toMatchObject(needs("1.7.0")) : answering);
      ask = interrupt;
      if (OLDEST) await open().resume();
      const { state, shown } = await answerAll(open, echo);
      expect([shown.join(), resultsOf(state).join()]).toEqual(["2,3,4", "<1>,<2>,<3>,<4>"]);
    });

    it.each([1, 2])("when tool %i of two calls LangGraph's own interrupt()", async (own) => {
      const pay = payTool(({ amount }, config) => (amount === own ? ownInterrupt : interrupt)(config, amount));
      const open = opener(await harness.open(), toolNodeGraph([pay]));
      await open().invoke(callsTo(payments([1, 2])));
      expect(resultsOf((await answerAll(open, echo)).state)).toEqual(["<1>", "<2>"]);
    });
  });
}
