import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import {
  Command,
  entrypoint,
  getPreviousState,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  Overwrite,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph/web";
import { createAgent, FakeToolCallingModel } from "langchain";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { at, listIds } from "../support/checkpoints.js";
import {
  asks,
  counter,
  DURABILITIES,
  deltaLog,
  hasAsyncContext,
  historyOf,
  Log,
  remembering,
  run,
  says,
  sequence,
  statesOf,
  useAsyncContext,
} from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { gate, interceptedSaver } from "../support/probes.js";
import { OLDEST } from "../support/versions.js";

const add = tool(({ a, b }) => String(a + b), {
  name: "add",
  description: "Adds two numbers.",
  schema: z.object({ a: z.number(), b: z.number() }),
});
const addCall = (id) => ({ id, name: "add", args: { a: 1, b: 2 } });
const spoken = ({ messages = [] }) => messages.map(({ type, content, tool_calls }) => [type, content, tool_calls]);

// Each scenario takes a function that gives it a saver, and resolves to what it saw.
const SCENARIOS = {
  async "a tool loop"(saver, config) {
    const ask = ({ messages }) => ({
      messages: new AIMessage({ content: "", tool_calls: [addCall(`${messages.length}`)] }),
    });
    const builder = sequence(MessagesAnnotation, { ask, tools: new ToolNode([add]) });
    const graph = () => builder.compile({ checkpointer: saver() });
    for (const question of ["one", "two"]) await graph().invoke({ messages: new HumanMessage(question) }, config);
    const seen = (await statesOf(graph())).map(({ values }) => spoken(values));
    expect(seen[0].map(([, content]) => content)).toEqual(["one", "", "3", "two", "", "3"]);
    return seen;
  },

  async createAgent(saver, config) {
    const model = new FakeToolCallingModel({ toolCalls: [[addCall("a")], [], [addCall("b")], []] });
    const agent = () => createAgent({ model, tools: [add], checkpointer: saver() });
    for (const question of ["one", "two"]) await agent().invoke({ messages: new HumanMessage(question) }, config);
    const seen = (await statesOf(agent().graph)).map(({ values }) => spoken(values));
    expect(seen[0].map(([type]) => type).join()).toBe("human,ai,tool,ai,human,ai,tool,ai");
    return seen;
  },

  async "Sends, one of which fails once"(saver, config) {
    const calls = [];
    const builder = new StateGraph(Log)
      .addNode("work", async ({ n }) => {
        calls.push(n);
        if (n !== 1 || calls.length > 3) return { log: [n] };
        await new Promise((resolve) => setTimeout(resolve));
        throw new Error("flaky");
      })
      .addConditionalEdges(START, () => [0, 1, 2].map((n) => new Send("work", { n })));
    const graph = () => builder.compile({ checkpointer: saver() });
    await expect(graph().invoke({ log: [] }, config)).rejects.toThrow("flaky");
    expect((await graph().invoke(null, config)).log).toEqual([0, 1, 2]);
    return [calls, await historyOf(graph())];
  },

  async "an edit at a breakpoint, a replay and a fork"(saver, config) {
    const builder = sequence(Log, { a: says("a"), b: says("b") });
    const graph = () => builder.compile({ checkpointer: saver(), interruptBefore: ["b"] });
    await graph().invoke({ log: ["in"] }, config);
    const paused = { ...config, ...(await graph().getState(config)).config };
    await graph().updateState(config, { log: ["edit"] }, "a");
    expect((await graph().invoke(null, config)).log).toEqual(["in", "a", "edit", "b"]);
    const replayed = await graph().invoke(null, paused);
    const fork = await graph().updateState(paused, { log: new Overwrite(["fork"]) }, "a");
    expect((await graph().invoke(null, { ...config, ...fork })).log).toEqual(["fork", "b"]);
    return [replayed, await historyOf(graph())];
  },

  async "nested subgraphs, paused and edited in the innermost"(saver, config) {
    const inner = sequence(Log, { x: says("x"), y: says("y") }).compile({ interruptBefore: ["y"] });
    const builder = sequence(Log, { a: says("a"), middle: sequence(Log, { inner }).compile() });
    const graph = () => builder.compile({ checkpointer: saver() });
    await graph().invoke({ log: [] }, config);
    const innermost = (await graph().getState(config, { subgraphs: true })).tasks[0].state.tasks[0].state;
    expect([innermost.values.log, innermost.next]).toEqual([["a", "x"], ["y"]]);
    await graph().updateState(innermost.config, { log: ["edit"] }, "x");
    const { log } = await graph().invoke(null, config);
    expect(log.slice(-3)).toEqual(["x", "edit", "y"]);
    return [await historyOf(graph()), (await listIds(saver(), { configurable: { thread_id: "t" } })).length];
  },

  async "a subgraph with its own memory, and a replay of its second call"(saver, config) {
    for (const word of ["a", "b", "c"]) await remembering(saver()).invoke({ log: [word] }, config);
    const states = await statesOf(remembering(saver()));
    expect(states[0].values.log.at(-1)).toBe("a,noted,b,noted,c,noted");
    const second = states.find(({ values }) => values.log.at(-1) === "b") ?? states[1];
    return [
      await remembering(saver()).invoke(null, { ...config, ...second.config }),
      await historyOf(remembering(saver())),
    ];
  },

  async "a DeltaChannel through snapshots, an edit and a fork"(saver, config) {
    const graph = () => counter(saver(), deltaLog(3));
    for (const word of ["a", "b", "c", "d"]) await graph().invoke({ log: [word] }, config);
    const { config: tip, values } = await graph().getState(config);
    expect(values.log).toEqual(["a", 1, "b", 3, "c", 5, "d", 7]);
    await graph().updateState(config, { log: ["edit"] });
    const edited = (await graph().getState(config)).values;
    // With "exit", the oldest LangGraph replays the edit beside the fork's input, in a random order on MemorySaver too.
    const word = OLDEST && config.durability === "exit" ? "edit" : "fork";
    return [edited, await graph().invoke({ log: [word] }, { ...config, ...tip }), await historyOf(graph())];
  },
};

const WITH_ASYNC_CONTEXT = {
  async "two interrupts in a node, and one in a subgraph"(saver, config) {
    const twice = () => ({ log: [interrupt("first"), interrupt("second")] });
    const builder = sequence(Log, { twice, inner: sequence(Log, { ask: asks("third") }).compile() });
    const graph = () => builder.compile({ checkpointer: saver() });
    const seen = [await graph().invoke({ log: [] }, config)];
    for (const resume of ["1", "2", "3"]) seen.push(await graph().invoke(new Command({ resume }), config));
    expect(seen.map((result) => result.__interrupt__?.[0].value)).toEqual(["first", "second", "third", undefined]);
    return [seen.map(({ log }) => log), await historyOf(graph())];
  },

  async "the functional API"(saver, config) {
    let calls = 0;
    const double = task("double", (n) => {
      calls++;
      return 2 * n;
    });
    const flow = () =>
      entrypoint({ name: "flow", checkpointer: saver() }, async (n) => [
        ...(getPreviousState() ?? []),
        await double(n),
        interrupt("go on?"),
      ]);
    const results = [];
    for (const n of [1, 2]) {
      await flow().invoke(n, config);
      results.push(await flow().invoke(new Command({ resume: "yes" }), config));
    }
    expect([results[1], calls]).toEqual([[2, "yes", 4, "yes"], 2]);
    return results;
  },
};

/** Real graphs leave the same history as on LangGraph's own MemorySaver. */
export function graphsSuite(harness: Harness): void {
  async function compare(scenario, durability) {
    const reference = new MemorySaver();
    const expected = await scenario(() => reference, run("t", durability));
    const store = await harness.open();
    // Two warm savers and a new one take turns, as two tabs and a reload would.
    const tabs = [store.saver(), store.saver()];
    let turn = 0;
    expect(await scenario(() => tabs[turn++ % 3] ?? store.saver(), run("t", durability))).toEqual(expected);
    expect(await store.saver().verify("t")).toEqual({ ok: true, problems: [] });
  }

  describe.each(DURABILITIES)("with durability %s", (durability) => {
    it.each(Object.keys(SCENARIOS))("runs %s", (name) => compare(SCENARIOS[name], durability));

    it.runIf(hasAsyncContext).each(Object.keys(WITH_ASYNC_CONTEXT))("runs %s", async (name) => {
      await useAsyncContext();
      await compare(WITH_ASYNC_CONTEXT[name], durability);
    });
  });

  it("replays a step whose checkpoint was overtaken by those of its subgraph", async () => {
    async function replaySecondCall(saver) {
      for (const word of ["a", "b"]) await remembering(saver).invoke({ log: [word] }, run("t", "async"));
      const [, { config }] = await statesOf(remembering(saver));
      return (await remembering(saver).invoke(null, config)).log;
    }

    // While the store sits on the second turn's input, the root's next checkpoint waits behind it in LangGraph.
    const overtaken = gate();
    const order = [];
    let holding = false;
    const saver = interceptedSaver(await harness.open(), async (_, send) => {
      if (holding) await overtaken.opened;
      return send();
    });
    const put = saver.put.bind(saver);
    saver.put = (config, checkpoint, metadata, versions) => {
      const ns = config.configurable.checkpoint_ns;
      if (ns === "" && metadata.step === 2) holding = true;
      if (holding) order.push(ns);
      if (holding && ns !== "") overtaken.open();
      return put(config, checkpoint, metadata, versions);
    };

    const log = await replaySecondCall(saver);
    expect(order.slice(0, 2)).toEqual(["", "call"]);
    expect(log).toEqual(await replaySecondCall(new MemorySaver()));
    expect(log.at(-1)).toBe("a,noted,b,noted");
    const roots = await listIds(saver, at("t"));
    expect(roots).toEqual(roots.toSorted((a, b) => (a < b ? 1 : -1)));
  });
}
