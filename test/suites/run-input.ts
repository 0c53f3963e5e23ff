import { HumanMessage, RemoveMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  END,
  MessagesAnnotation,
  MessagesValue,
  Send,
  START,
  StateGraph,
  StateSchema,
  UntrackedValue,
} from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { wrapBackend } from "../support/backends.js";
import { text } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import {
  atEveryCommit,
  CONFIG,
  chain,
  collect,
  expireLease,
  failureOf,
  Log,
  mortal,
  opener,
  stateOf,
  THREAD,
  withoutLocks,
} from "../support/runs.js";
import { toolChat, transcript } from "../support/tool-chat.js";
import { DeltaMessages } from "../support/versions.js";

/** A subgraph that remembers each text that it is given, inside a graph that logs what it remembers. */
function withMemory(before = (): unknown => undefined, nested = false) {
  const memory = chain({ note: () => "noted" }).compile({ checkpointer: true });
  const call = async ({ log }, config) => {
    await before();
    return { log: [(await memory.invoke({ log: [log.at(-1)] }, config)).log.join("+")] };
  };
  const builder = new StateGraph(Log).addNode("call", call).addEdge(START, "call");
  const inner = nested && builder.compile();
  const outer = async (state, config) => ({ log: [(await inner.invoke(state, config)).log.at(-1)] });
  return nested ? new StateGraph(Log).addNode("outer", outer).addEdge(START, "outer") : builder;
}

export function runInputSuite(harness: Harness): void {
  describe.each([false, true])("a subgraph with memory, nested: %s", (nested) => {
    const BOTH = ["one", "one+noted", "two", "one+noted+two+noted"];

    it("takes each turn's input once, wherever the run dies", async () => {
      await atEveryCommit(harness, async (store, dying) => {
        const open = opener(store, withMemory(undefined, nested));
        await open().invoke({ log: ["one"] });
        const { stored } = await dying((saver) => open({}, saver).invoke({ log: ["two"] }));
        await open().recover();
        expect((await store.saver().getTuple(CONFIG)).checkpoint.channel_values.log).toEqual(
          BOTH.slice(0, stored ? 4 : 2),
        );
      });
    });

    it.each([
      ["a retry", (graph) => durableThread(graph, THREAD, { retry: { initialDelayMs: 1 } }).invoke({ log: ["two"] })],
      [
        "the graph's own invoke",
        (graph) => graph.invoke({ log: ["two"] }, CONFIG).catch(() => graph.invoke(null, CONFIG)),
      ],
      [
        "an updateState",
        (graph) =>
          graph
            .invoke({ log: ["two"] }, CONFIG)
            .catch(async () => (await graph.updateState(CONFIG, null), graph.invoke(null, CONFIG))),
      ],
    ])("takes the second turn's input after %s", async (_, second) => {
      let calls = 0;
      const builder = withMemory(
        () => (++calls === 2 ? Promise.reject(new TypeError("fetch failed")) : undefined),
        nested,
      );
      const graph = builder.compile({ checkpointer: (await harness.open()).saver() });
      await graph.invoke({ log: ["one"] }, CONFIG);
      expect((await second(graph)).log).toEqual(BOTH);
    });
  });

  it("still resumes a subgraph with memory after an update to its parent", async () => {
    const inner = chain({ first: null, second: null }).compile({ checkpointer: true, interruptBefore: ["second"] });
    const graph = chain({ inner }).compile({ checkpointer: (await harness.open()).saver() });
    await graph.invoke({ log: [] }, CONFIG);
    await graph.updateState(CONFIG, null);
    expect((await graph.invoke(null, CONFIG)).log).toEqual(["first", "second"]);
  });

  it("uses its input once when the state is updated between a crash and the recovery", async () => {
    await atEveryCommit(harness, async (store, dying) => {
      const builder = chain({ a: null, b: null });
      const open = opener(store, builder);
      await open().invoke({ log: ["one"] });
      const { stored } = await dying((saver) => open({}, saver).invoke({ log: ["two"] }));
      const graph = builder.compile({ checkpointer: store.saver() });
      await graph.updateState(CONFIG, { log: ["edit"] }, "b");
      await open().recover();
      const { log } = (await graph.getState(CONFIG)).values;
      expect(log.filter((entry) => entry === "two" || entry === "edit").sort()).toEqual(
        stored ? ["edit", "two"] : ["edit"],
      );
    });
  });

  it.each([{}, { onUnfinished: "supersede", onBusy: "interrupt" }])(
    "finishes a dead run before new input, if recover() came before its lease expired: %o",
    async (options) => {
      const store = await harness.open();
      const victim = mortal({ ...store, backend: () => wrapBackend(store.backend(), { locks: undefined }) });
      let dies = true;
      const open = opener(store, chain({ a: () => (dies ? victim.die() : undefined) }));
      await failureOf(open({ leaseMs: 600_000 }, victim.saver).invoke({ log: ["one"] }));
      dies = false;
      const thread = open(options, withoutLocks(store.backend()));
      expect(await thread.recover()).toBeUndefined();
      const second = thread.invoke({ log: ["two"] });
      await new Promise((resolve) => setTimeout(resolve, 50));
      await expireLease(store.saver());
      expect((await second).log).toEqual(["one", "a", "two", "a"]);
    },
  );

  describe.each([
    ["a message", { messages: [{ txt: "x" }] }, "coerce"],
    ["a Command", new Command({ update: { messages: [{ txt: "x" }] }, goto: "model" }), "coerce"],
    ["bare text", "Hello", "received string"],
    ["a bare list", [{ role: "user", content: "Hello" }], "received array"],
  ])("%s that the graph refuses", (_, bad, cause) => {
    const routed = () => toolChat().addConditionalEdges(START, () => END);
    it.each([
      ["a new thread", toolChat, 0],
      ["a later turn", toolChat, 1],
      ["a graph that routes its input", routed, 1],
    ])("leaves no trace in %s", async (_, build, turns) => {
      const store = await harness.open();
      const open = opener(store, build());
      if (turns) await open().invoke({ messages: "one" });
      const before = await collect(store.saver().list(CONFIG));
      await expect(open().invoke(bad)).rejects.toThrow(cause);
      expect(await collect(store.saver().list(CONFIG))).toEqual(before);
      expect(await stateOf(open())).toBe(turns ? "idle" : "empty");
      expect(transcript(await open().invoke({ messages: "two" }))).toEqual(
        ["one", "re one", "two", "re two"].slice(turns ? 0 : 2),
      );
      expect((await store.saver().verify(THREAD)).problems).toEqual([]);
    });
  });

  describe("input that would supersede a run", () => {
    const CHAT = { onUnfinished: "supersede" };
    const tools = { ask: (config) => interrupt(config, "sure?") };
    const withAge = new StateSchema({ messages: MessagesValue, age: z.number().optional() });

    it.each([
      ["a malformed message", MessagesAnnotation, { messages: [{ txt: "x" }] }, "coerce"],
      ["a malformed message for a DeltaChannel", DeltaMessages, { messages: [{ txt: "x" }] }, "coerce"],
      ["text in place of an object", MessagesAnnotation, "two", "must be an object"],
      ["a field that does not fit the schema", withAge, { messages: "two", age: "ten" }, "age"],
    ])("leaves the question open if it has %s", async (_, state, bad, cause) => {
      const thread = opener(await harness.open(), toolChat(tools, { state }))(CHAT);
      await thread.invoke({ messages: [new HumanMessage("use ask")] });
      const before = await thread.status();
      await expect(thread.invoke(bad)).rejects.toThrow(cause);
      expect(await thread.status()).toEqual(before);
      const answered = await thread.answer({ [before.interrupts[0].id]: "yes" });
      expect(transcript(answered)).toEqual(["use ask", "calling", "yes", "re yes"]);
    });

    it("may be something that a reducer accepts only in the thread's state", async () => {
      const thread = opener(await harness.open(), toolChat(tools))(CHAT);
      await thread.invoke({ messages: [new HumanMessage({ id: "first", content: "use ask" })] });
      const result = await thread.invoke({ messages: [new RemoveMessage({ id: "first" }), "two"] });
      expect(transcript(result)).toEqual(["calling", "(cancelled)", "(no reply)", "two", "re two"]);
    });
  });

  it("keeps a large input through a prune between a crash and its first checkpoint", async () => {
    const store = await harness.open();
    const open = opener(store, chain({ a: null }));
    const [old, added] = [text(1, 30_000), text(2, 30_000)];
    await open().invoke({ log: [old] });
    await failureOf(open({}, mortal(store, { at: 1, landed: true }).saver).invoke({ log: [old, added] }));
    await expireLease(store.saver());
    await store.saver().pruneThread(THREAD, { keepLast: 1 });
    expect(await open().recover()).toEqual({ log: [old, "a", old, added, "a"] });
    expect((await store.saver().verify(THREAD)).problems).toEqual([]);
  });

  it("keeps input whose router fails", async () => {
    let calls = 0;
    const builder = new StateGraph(MessagesAnnotation).addConditionalEdges(START, () =>
      calls++ ? END : Promise.reject(new Error("no route")),
    );
    const open = opener(await harness.open(), builder);
    await expect(open().invoke({ messages: "one" })).rejects.toThrow("no route");
    expect(transcript(await open().resume())).toEqual(["one"]);
  });

  describe("an interrupt whose node a deploy has renamed", () => {
    const asking = (name) => chain({ [name]: (config) => interrupt(config, "?") });

    it("no longer shows", async () => {
      const store = await harness.open();
      const { __interrupt__ } = await opener(store, asking("old"))().invoke({ log: [] });
      const thread = opener(store, asking("new"))();
      expect((await thread.status()).interrupts).toEqual([]);
      await expect(thread.answer({ [__interrupt__[0].id]: "yes" })).rejects.toMatchObject({
        code: "unknown_interrupt",
      });
    });

    it("refuses its answer in a subgraph", async () => {
      const store = await harness.open();
      const open = (name) => opener(store, chain({ inner: asking(name).compile() }))();
      const { __interrupt__ } = await open("old").invoke({ log: [] });
      const answers = { [__interrupt__[0].id]: "yes" };
      await expect(open("new").answer(answers)).rejects.toThrow('"old", which is no longer in the graph');
      expect((await open("old").answer(answers)).log).toEqual(["yes"]);
    });
  });

  describe.each([
    ["the graph", (graph, input) => graph.invoke(input, CONFIG)],
    ["a durable thread", (graph, input) => durableThread(graph, THREAD).invoke(input)],
  ])("an UntrackedValue given to %s", (_, run) => {
    class Connection {
      #name = "db";
      name() {
        return this.#name;
      }
    }
    const build = async () =>
      new StateGraph(
        new StateSchema({ handle: new UntrackedValue(), tracked: z.any().optional(), result: z.string().optional() }),
      )
        .addNode("fan", () => ({}))
        .addNode("use", ({ handle }) => ({ result: handle.name() }))
        .addEdge(START, "fan")
        .addConditionalEdges("fan", (state) => [new Send("use", state)])
        .compile({ checkpointer: (await harness.open()).saver() });

    it.each([{ name: () => "db" }, new Connection()])(
      "keeps its methods, as input and in a Send: %o",
      async (handle) => {
        expect((await run(await build(), { handle })).result).toBe("db");
      },
    );

    it("does not let a function into a tracked channel", async () => {
      const input = { handle: new Connection(), tracked: { call() {} } };
      await expect(run(await build(), input)).rejects.toMatchObject({ code: "unsupported_value" });
    });
  });

  it("reads no more rows for an answer as a thread gains subgraph calls", async () => {
    const steps = chain({
      a: null,
      b: null,
      c: (config, { log }) => (log.includes("ask") ? interrupt(config, "?") : "c"),
    }).compile();
    const builder = new StateGraph(Annotation.Root({ text: Annotation() }))
      .addNode("call", async ({ text }, config) => ({ text: (await steps.invoke({ log: [text] }, config)).log.at(-1) }))
      .addEdge(START, "call");
    const store = await harness.open();
    const backend = store.backend();
    let rows = 0;
    const read = async (request) => {
      const result = await backend.read(request);
      rows += result.scans.flat().length + request.keys.length;
      return result;
    };
    const thread = opener(store, builder)({}, new EdgeSaver(wrapBackend(backend, { read })));
    const rowsAfter = async (turns) => {
      for (let i = 0; i < turns; i++) await thread.invoke({ text: "go" });
      const { __interrupt__ } = await thread.invoke({ text: "ask" });
      rows = 0;
      expect((await thread.answer({ [__interrupt__[0].id]: "yes" })).text).toBe("yes");
      return rows;
    };
    const early = await rowsAfter(3);
    expect(await rowsAfter(20)).toBeLessThanOrEqual(early + 5);
  });
}
