// A request is checked once, by one rule, whichever way it arrives.
import { Command, entrypoint, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent, createMiddleware } from "langchain";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { allRows } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { CHAT, HI, REPLY, reader, screenOf } from "../support/readers.js";
import { chain, collect, CONFIG, failureOf, gate, Log, opener, THREAD, trap } from "../support/runs.js";
import { clientOf } from "../support/server.js";
import { WordModel, WORDS } from "../support/streaming-chat.js";
import { OLDEST } from "../support/versions.js";

/** Each way resolves to the run's last state, and rejects with an error that has the cause's `code`. */
const WAYS = {
  invoke: (graph, input, options) => durableThread(graph, THREAD).invoke(input, options),
  stream: async (graph, input, options) =>
    (await collect(durableThread(graph, THREAD).stream(input, { ...options, streamMode: "values" }))).at(-1),
  async start(graph, input, options) {
    const thread = durableThread(graph, THREAD);
    await thread.start(input, options);
    return (await collect(thread.join())).at(-2).data;
  },
  server(graph, input, options) {
    const { resume, update, goto } = input ?? {};
    const payload =
      input instanceof Command ? { command: { resume, update, goto: goto?.length ? goto : undefined } } : { input };
    return clientOf(agentServer({ agent: graph }))
      .runs.wait(THREAD, "agent", { ...payload, ...options, ifNotExists: "create" })
      .catch((error) => Promise.reject(Object.assign(error, { code: JSON.parse(error.text).error })));
  },
};

export function runRequestsSuite(harness: Harness): void {
  describe.each(Object.entries(WAYS))("by %s", (_, send) => {
    const compile = async (nodes) => chain(nodes).compile({ checkpointer: (await harness.open()).saver() });

    it("null resumes a failed run", async () => {
      let calls = 0;
      const graph = await compile({ a: () => (calls++ ? "a" : Promise.reject(new Error("no"))) });
      await failureOf(durableThread(graph, THREAD).invoke({ log: ["one"] }));
      expect(await send(graph, null)).toEqual({ log: ["one", "a"] });
    });

    it("a Command answers by id, and only once, where null is refused", async () => {
      const graph = await compile({ ask: (config) => interrupt(config, "?") });
      const [{ id }] = (await durableThread(graph, THREAD).invoke({ log: [] })).__interrupt__;
      await expect(send(graph, null)).rejects.toMatchObject({ code: "unfinished_run" });
      const answer = () => send(graph, new Command({ resume: { [id]: "yes" }, update: { log: ["edit"] } }));
      expect(await answer()).toEqual({ log: ["edit", "yes"] });
      await expect(answer()).rejects.toMatchObject({ code: "unknown_interrupt" });
    });

    it("an unknown durability is refused, and a field beside known ones is dropped", async () => {
      const graph = await compile({ a: null });
      await expect(send(graph, { log: [] }, { durability: "synch" })).rejects.toThrow("durability");
      expect(await send(graph, { log: ["one"], tools: [] })).toEqual({ log: ["one", "a"] });
    });

    it.each([
      ["goto", new Command({ goto: "nod" })],
      ["Send", new Command({ goto: new Send("nod", {}) })],
      ["update", new Command({ update: { nod: 1 } })],
      ["field", { nod: 1 }],
      ["breakpoint before", { log: [] }, { interruptBefore: ["nod"] }],
      ["breakpoint after", { log: [] }, { interruptAfter: ["nod"] }],
    ])("a misspelt %s is refused by name, and stores nothing", async (_, input, options = {}) => {
      const store = await harness.open();
      const refusal = { code: "invalid_argument", message: expect.stringContaining("nod") };
      await expect(
        send(chain({ node: null }).compile({ checkpointer: store.saver() }), input, options),
      ).rejects.toMatchObject(refusal);
      expect(await allRows(store.backend())).toEqual([]);
    });
  });

  describe("input that is refused during a reply", () => {
    const GOOD = [{ ...HI, plan: "free" }, { context: { user: "ann", region: "eu" } }];
    const agentOn = (checkpointer, before?) =>
      createAgent({
        model: Object.assign(new WordModel(WORDS, before), {
          bindTools() {
            return this;
          },
        }),
        contextSchema: z.object({ user: z.string() }),
        middleware: [
          createMiddleware({
            name: "Plans",
            stateSchema: z.object({ plan: z.string() }),
            contextSchema: z.object({ region: z.string() }),
            beforeModel: () => {},
          }),
        ],
        checkpointer,
      });
    const BAD = [
      ["a malformed message", { ...GOOD[0], messages: [{ txt: "x" }] }, GOOD[1], "coerce"],
      [
        "the removal of a message that is not there",
        { ...GOOD[0], messages: [{ type: "remove", id: "gone" }] },
        GOOD[1],
        "gone",
      ],
      ["a bad context", GOOD[0], { context: { user: 7, region: "eu" } }, "user"],
      ["no context for a middleware", GOOD[0], { context: { user: "ann" } }, "region"],
      [
        "no step to run in",
        GOOD[0],
        { ...GOOD[1], recursionLimit: 0, config: { recursionLimit: 0 } },
        "recursionLimit",
      ],
      ["no field for a middleware", HI, GOOD[1], "plan"],
      [
        "a fork from nowhere",
        GOOD[0],
        { ...GOOD[1], checkpointId: "none", configurable: { checkpoint_id: "none" } },
        "none",
      ],
    ];

    it.each(BAD)("changes nothing if it has %s", async (_, input, options, cause) => {
      const store = await harness.open();
      const middle = gate();
      const thread = durableThread(
        agentOn(store.saver(), (index) => index === 2 && middle.pass()),
        THREAD,
        CHAT,
      );
      await thread.start(...GOOD);
      const shown = reader(thread);
      await shown.shows(["Hi", "One two "]);
      await expect(thread.invoke(input, options)).rejects.toThrow(cause);
      const { runs } = clientOf(agentServer({ agent: agentOn(store.saver()) }));
      for (const multitaskStrategy of ["interrupt", "rollback"]) {
        const refusal = { status: 422, message: expect.stringContaining(cause) };
        await expect(runs.create(THREAD, "agent", { ...options, input, multitaskStrategy })).rejects.toMatchObject(
          refusal,
        );
      }
      middle.open();
      expect(screenOf(await shown.done)).toEqual(["Hi", REPLY]);
      expect((await runs.list(THREAD)).map(({ status }) => status)).toEqual(["success"]);
    });

    it("is not input whose context the agent has from withConfig", async () => {
      const agent = agentOn((await harness.open()).saver()).withConfig(GOOD[1]);
      expect((await durableThread(agent, THREAD).invoke(GOOD[0])).messages.at(-1).text).toBe(REPLY);
    });
  });

  it("leaves a question open if a reducer refuses the input that superseded it", async () => {
    const builder = new StateGraph(MessagesAnnotation)
      .addNode("ask", (_, config) => ({ messages: [{ role: "ai", content: interrupt(config, "?") }] }))
      .addEdge(START, "ask");
    const thread = opener(await harness.open(), builder)(CHAT);
    await thread.invoke(HI);
    const before = await thread.status();
    await expect(thread.invoke({ messages: [{ type: "remove", id: "gone" }] })).rejects.toThrow("gone");
    expect(await thread.status()).toEqual(before);
    expect((await thread.answer({ [before.interrupts[0].id]: "yes" })).messages.at(-1).text).toBe("yes");
  });

  describe("a deploy that renames the node which a thread waits for", () => {
    const ask = (config) => interrupt(config, "?");
    const sent = (name) =>
      new StateGraph(Log)
        .addNode(name, (_, config) => ({ log: [ask(config)] }))
        .addConditionalEdges(START, () => new Send(name, {}));
    const SHAPES = {
      "a node": (name, checkpointer) => chain({ [name]: ask }).compile({ checkpointer }),
      "a Send": (name, checkpointer) => sent(name).compile({ checkpointer }),
      "a subgraph's node": (name, checkpointer) =>
        chain({ inner: chain({ [name]: ask }).compile() }).compile({ checkpointer }),
      "an entrypoint": (name, checkpointer) =>
        entrypoint({ name, checkpointer }, (_, config) => ({ log: [ask(config)] })),
    };
    const failed = {
      state: "failed",
      interrupts: [],
      error: { name: "MissingNode", message: expect.stringContaining('"old"') },
    };

    it.each(Object.entries(SHAPES))("fails it at %s, until the deploy is rolled back", async (shape, build) => {
      const store = await harness.open();
      const open = (name) => durableThread(build(name, store.saver()), THREAD);
      const [{ id }] = (await open("old").invoke({ log: [] })).__interrupt__;
      // Before 1.5.0, LangGraph stores nothing that names an entrypoint.
      if (OLDEST && shape === "an entrypoint") {
        expect(await open("new").status()).toEqual({ state: "interrupted", interrupts: [{ id, value: "?" }] });
      } else {
        expect(await open("new").status()).toEqual(failed);
        await expect(open("new").resume()).rejects.toThrow('"old"');
        await expect(open("new").answer({ [id]: "yes" })).rejects.toThrow('"old"');
      }
      expect(await open("old").answer({ [id]: "yes" })).toEqual({ log: ["yes"] });
    });

    it("fails a crashed run, which can be resumed once the node is back", async () => {
      const store = await harness.open();
      const { spring, crash } = trap(store);
      const open = (name, saver?) => opener(store, chain({ a: null, [name]: spring }))({}, saver);
      await crash((saver) => open("old", saver).invoke({ log: [] }));
      await open("new").recover();
      expect(await open("new").status()).toEqual(failed);
      expect(await open("old").resume()).toEqual({ log: ["a", "old"] });
    });

    it("lets new input supersede it", async () => {
      const store = await harness.open();
      await opener(store, chain({ old: ask }))().invoke({ log: ["one"] });
      const graph = chain({ new: null }).compile({ checkpointer: store.saver() });
      expect(await durableThread(graph, THREAD, CHAT).invoke({ log: ["two"] })).toEqual({ log: ["one", "two", "new"] });
      expect((await graph.getState(CONFIG)).next).toEqual([]);
    });
  });
}
