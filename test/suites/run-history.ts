import { AIMessage } from "@langchain/core/messages";
import { Annotation, Command, DeltaChannel, Send, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { expect, it } from "vitest";
import { z } from "zod/v4";
import { allRows, textOf, wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { askTwice, GRAPHS } from "../support/run-graphs.js";
import {
  CONFIG,
  chain,
  collect,
  expireLease,
  gate,
  Log,
  mortal,
  opener,
  stateOf,
  THREAD,
  trap,
} from "../support/runs.js";
import { seeded } from "../support/seeded.js";

/** What runs leave in a thread, and how they get on with the saver's other features. */
export function runHistorySuite(harness: Harness): void {
  /** Leaves the thread with input that is stored, but in no checkpoint. */
  async function dieOnceClaimed(store, call, options = {}): Promise<void> {
    for (let at = 1; ; at++) {
      await expect(call(mortal(store, { at, landed: true, options }).saver)).rejects.toThrow("has died");
      await expireLease(store.saver(options));
      if ((await stateOf(opener(store, chain({ a: null }))({}, store.saver(options)))) === "crashed") return;
    }
  }

  it("leaves an abandoned tool call without a result, and forgets its question", async () => {
    const { build } = GRAPHS["an agent"];
    const agent = build((await harness.open()).saver(), (config) => interrupt(config, "sure?"));
    const thread = durableThread(agent, THREAD, { onUnfinished: "abandon" });
    const [{ id }] = (await thread.invoke({ messages: "one" })).__interrupt__;
    const { messages } = await thread.invoke({ messages: "two" });
    expect(messages.map(({ type }) => type)).toEqual(["human", "ai", "human", "ai"]);
    expect(AIMessage.isInstance(messages[1]) && messages[1].tool_calls).toHaveLength(1);
    await expect(thread.answer({ [id]: "yes" })).rejects.toMatchObject({ code: "unknown_interrupt" });
  });

  it("abandons a crashed run without running its node", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    const open = opener(store, chain({ a: null, b: spring }));
    await crash((saver) => open({}, saver).invoke({ log: [1] }));
    expect(await open({ onUnfinished: "abandon" }).invoke({ log: [2] })).toEqual({ log: [1, "a", 2, "a", "b"] });
  });

  it("does not reopen an answered question when the input that would abandon it is turned down", async () => {
    const builder = new StateGraph(z.object({ text: z.string() }))
      .addNode("ask", (_, config) => Promise.reject(new Error(interrupt(config, "why?"))))
      .addEdge(START, "ask");
    const thread = opener(await harness.open(), builder)({ onUnfinished: "abandon" });
    const [{ id }] = (await thread.invoke({ text: "" })).__interrupt__;
    await expect(thread.answer({ [id]: "because" })).rejects.toThrow("because");
    await expect(thread.invoke({ text: 7 })).rejects.toThrow("expected string");
    expect((await thread.status()).interrupts).toEqual([]);
    await expect(thread.resume()).rejects.toThrow("because");
  });

  it("takes answers to parallel questions one at a time", async () => {
    const builder = new StateGraph(Log)
      .addNode("ask", (name, config) => ({ log: [`${name as unknown as string}: ${askTwice(config)}`] }))
      .addConditionalEdges(START, () => [new Send("ask", "x"), new Send("ask", "y")]);
    const open = opener(await harness.open(), builder);
    await open().invoke({ log: [] });
    let result;
    for (let i = 0; i < 4; i++) {
      const { state, interrupts } = await open().status();
      expect([state, interrupts.length]).toEqual(["interrupted", i < 2 ? 2 : 1]);
      result = await open().answer({ [interrupts[0].id]: i });
    }
    expect(result.log).toEqual(["x: 0 then 1", "y: 2 then 3"]);
  });

  it("goes on from a state that was edited at a breakpoint", async () => {
    const store = await harness.open();
    const graph = chain({ a: null, b: null }).compile({ checkpointer: store.saver(), interruptBefore: ["b"] });
    const thread = durableThread(graph, THREAD);
    await thread.invoke({ log: [] });
    const edited = await graph.updateState(CONFIG, { log: ["edit"] });
    expect(await stateOf(thread)).toBe("paused");
    expect(await thread.invoke(null, edited)).toEqual({ log: ["a", "edit", "b"] });
  });

  it("keeps the Sends of a Command that it is given", async () => {
    const open = opener(await harness.open(), chain({ a: null, b: (_, state) => state.log.join("+") }));
    await open().invoke({ log: [] });
    const { log } = await open().invoke(new Command({ goto: new Send("b", { log: [1, 2] }) }));
    expect(log).toEqual(["a", "a", "1+2"]);
  });

  it("recovers and asks on a DeltaChannel", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    const builder = new StateGraph(
      Annotation.Root({ log: new DeltaChannel((old = [], writes) => old.concat(...writes)) }),
    )
      .addNode("a", (_, config) => ({ log: [interrupt(config, "?"), spring() ?? "a"] }))
      .addEdge(START, "a");
    const open = opener(store, builder);
    const [{ id }] = (await open().invoke({ log: ["hi"] })).__interrupt__;
    await crash((saver) => open({}, saver).answer({ [id]: "yes" }));
    expect(await open().recover()).toEqual({ log: ["hi", "yes", "a"] });
  });

  it("keeps 3 MB of input through a crash and a prune, and then frees it", async () => {
    const store = await harness.open();
    const bytes = seeded(1).bytes(3_000_000);
    const builder = new StateGraph(Annotation.Root({ data: Annotation() }))
      .addNode("a", ({ data }) => ({ data: data.every((byte, i) => byte === bytes[i]) && data.length }))
      .addEdge(START, "a");
    const open = opener(store, builder);
    await open().invoke({ data: [] });
    await dieOnceClaimed(store, (saver) => open({}, saver).invoke({ data: bytes }));
    await store.saver().pruneThread(THREAD, { keepLast: 1 });
    expect((await store.saver().verify(THREAD)).problems).toEqual([]);
    expect(await open().recover()).toEqual({ data: bytes.length });
    await store.saver().pruneThread(THREAD, { keepLast: 1 });
    expect((await store.saver().usage(THREAD)).bytes).toBeLessThan(10_000);
  });

  it("encrypts input that waits, and the error of a run", async () => {
    const store = await harness.open();
    const options = { encryption: { key: seeded(2).bytes(32) } };
    const open = opener(store, chain({ a: (_, { log }) => Promise.reject(new Error(log[0])) }));
    const exposed = async () => (await allRows(store.backend())).map(textOf).join();
    await dieOnceClaimed(store, (saver) => open({}, saver).invoke({ log: ["top secret"] }), options);
    expect(await exposed()).not.toContain("top secret");
    await expect(open({}, store.saver(options)).recover()).rejects.toThrow("top secret");
    expect(await exposed()).not.toContain("top secret");
    expect((await open({}, store.saver(options)).status()).error.message).toBe("top secret");
  });

  it("goes on in a subgraph while another saver prunes, before and after an answer", async () => {
    const store = await harness.open();
    const held = gate();
    const prune = () => store.saver().pruneThread(THREAD, { keepLast: 1 });
    const sub = chain({ x: held.pass, y: async (config) => prune().then(() => askTwice(config)) }).compile();
    const open = opener(store, chain({ a: null, sub }));
    const run = open().invoke({ log: [] });
    await held.reached;
    expect((await prune()).checkpoints).toBeGreaterThan(0);
    expect(await store.saver().deleteIdleThreads({ idleMs: 0 })).toMatchObject({ deleted: [] });
    held.open();
    let result = await run;
    for (const reply of [1, 2]) result = await open().answer({ [result.__interrupt__[0].id]: reply });
    expect(result).toEqual({ log: ["a", "a", "x", "1 then 2"] });
  });

  it("runs under retention", async () => {
    const store = await harness.open();
    const saver = store.saver({ retention: { keepLast: 2, onError: expect.unreachable } });
    const names = Array.from({ length: 40 }, (_, i) => `n${i}`);
    const thread = opener(store, chain(Object.fromEntries(names.map((name) => [name, null]))))({}, saver);
    expect(await thread.invoke({ log: [] }, { recursionLimit: 50 })).toEqual({ log: names });
    expect((await collect(saver.list(CONFIG))).length).toBeLessThan(20);
    expect(await stateOf(thread)).toBe("idle");
  });

  it("gives a copy its source's question, and none of its run", async () => {
    const store = await harness.open();
    const held = gate();
    const graph = chain({ a: held.pass, ask: (config) => interrupt(config, "?") }).compile({
      checkpointer: store.saver(),
    });
    const run = durableThread(graph, THREAD).invoke({ log: [] });
    await held.reached;
    await store.saver().copyThread(THREAD, "early");
    held.open();
    const [{ id }] = (await run).__interrupt__;
    await store.saver().copyThread(THREAD, "late");
    expect(await stateOf(durableThread(graph, "early"))).toBe("paused");
    expect(await durableThread(graph, "late").answer({ [id]: "yes" })).toEqual({ log: ["a", "yes"] });
    expect(await stateOf(durableThread(graph, THREAD))).toBe("interrupted");
  });

  it.each(Object.entries(GRAPHS))(
    "gives a task in %s one id across crashes, and a new one each turn",
    async (_, kind) => {
      const store = await harness.open();
      const { spring, crash } = trap(store);
      const keys = [];
      const work = (config) => keys.push(config.executionInfo.taskId) && (spring() ?? "done");
      const open = (saver) =>
        durableThread(
          kind.build(saver, work, () => {}),
          THREAD,
        );
      await crash((saver) => open(saver).invoke(kind.input));
      await open(store.saver()).recover();
      await open(store.saver()).invoke(kind.input);
      expect(keys).toEqual([expect.any(String), keys[0], expect.not.stringMatching(keys[0])]);
    },
  );

  it.each(["warm", "new"])("adds one round trip to a turn of a %s saver", async (age) => {
    const store = await harness.open();
    const backend = store.backend();
    let trips = 0;
    const counted = wrapBackend(backend, {
      read: (request) => (trips++, backend.read(request)),
      commit: (change) => (trips++, backend.commit(change)),
    });
    const compile = () => chain({ a: null, b: null }).compile({ checkpointer: new EdgeSaver(counted) });
    const count = async (turn) => {
      const warm = compile();
      const counts = [];
      for (let i = 0; i < 3; i++) {
        trips = 0;
        const began = Date.now();
        await turn(age === "warm" ? warm : compile(), { log: ["x".repeat(500) + i] });
        // A run also looks four times a second for a notice that it has taken for its own.
        counts.push({ trips, looks: backend.notices ? Math.floor((Date.now() - began) / 250) : 0 });
      }
      return counts;
    };
    const plain = await count((graph, input) => graph.invoke(input, { ...CONFIG, durability: "sync" }));
    const durable = await count((graph, input) => durableThread(graph, "durable", { leaseMs: 600_000 }).invoke(input));
    // An empty thread has no checkpoint to hand to the graph, which therefore looks for one itself.
    for (const [i, { trips, looks }] of durable.entries()) {
      expect(trips - plain[i].trips).toBeGreaterThanOrEqual(1);
      expect(trips - plain[i].trips).toBeLessThanOrEqual((i === 0 ? 2 : 1) + looks);
    }
  });
}
