import { Annotation, Command, entrypoint, interrupt, START, StateGraph, task } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { graphs, PAYMENTS } from "./fixtures/graphs.js";
import { edit, fixture, imported, on, run } from "./import-support.js";

const SOURCES = ["python-msgpack.sqlite", "python-json.sqlite", "js.sqlite", "dev"];

const ANSWERS = { '"age?"': "36", '"slow?"': "yes", '"work?"': "now", '{"pay":20}': "approved" };
const byId = (interrupts) =>
  Object.fromEntries(interrupts.map(({ id, value }) => [id, ANSWERS[JSON.stringify(value)]]));

/** The three ways to run a graph. */
const DRIVERS = {
  invoke: (graph, id) => ({
    open: async () => (await graph.getState(on(id))).tasks.flatMap(({ interrupts }) => interrupts),
    answer: (resume) => graph.invoke(new Command({ resume }), on(id)),
    send: (input) => graph.invoke(input, on(id)),
  }),
  durableThread(graph, id) {
    const thread = durableThread(graph, id);
    return {
      open: async () => (await thread.status()).interrupts,
      answer: (answers) => thread.answer(answers),
      send: (input) => (input ? thread.invoke(input) : thread.resume()),
    };
  },
  agentServer(graph, id) {
    const server = agentServer({ graph });
    const fetch = (url, init) => server.fetch(new Request(url, init));
    const client = new Client({ apiUrl: "http://import.test", apiKey: null, callerOptions: { fetch, maxRetries: 0 } });
    return {
      open: async () => (await client.threads.getState(id)).tasks.flatMap(({ interrupts }) => interrupts),
      answer: (resume) => client.runs.wait(id, "graph", { command: { resume } }),
      send: (input) => client.runs.wait(id, "graph", { input }),
    };
  },
};

async function open(source, id, driver = "invoke") {
  const { saver, result } = await imported(source, id);
  expect(result.failed).toEqual([]);
  const ran = [];
  const graph = graphs(saver, ran)[id];
  return { saver, result, graph, ran, ...DRIVERS[driver](graph, id) };
}

const texts = ({ messages }) => messages.map(({ content }) => content);
const TURN = ["Hello", "", "5 ok", "20 ok", "5 ok | 20 ok"];

describe.each(Object.keys(DRIVERS))("under %s", (driver) => {
  describe.each([...SOURCES, "js-early.sqlite", "python-2024.sqlite"])("from %s", (source) => {
    it("a chat goes on", async () => {
      const { send, ran } = await open(source, "chat", driver);
      const before = source === "python-2024.sqlite" ? TURN : [...TURN, ...TURN];
      expect(texts(await send({ messages: [{ role: "user", content: "Hello" }] }))).toEqual([...before, ...TURN]);
      expect(ran).toEqual(["pay 5", "pay 20"]);
    });

    it("a run goes on from its breakpoint", async () => {
      const { send, ran } = await open(source, "breakpoint", driver);
      expect(texts(await send(null))).toEqual(TURN);
      expect(ran.toSorted()).toEqual(["pay 20", "pay 5"]);
    });
  });

  describe.each([...SOURCES, "js-early.sqlite"])("from %s", (source) => {
    const isEarly = source === "js-early.sqlite";
    const cases = [
      ["approval", [{ pay: 20 }], ["pay 20"], ["Hello", "", "5 ok", "20 approved", "5 ok | 20 approved"]],
      ["twice", ["age?"], ["ask", "last"], ["first", "Ada is 36", "last"]],
      ["nested", ["age?"], ["ask", "last"], ["first", "Ada is 36", "last"]],
      ["remembers", ["age?"], ["ask"], ["first", "Ada is 36"]],
      [
        "parallel",
        ["slow?", "work?"],
        ["last", "slow", "work 1"],
        ["fast", "slow yes", "work 0 done", "work 1 now", "work 2 done", "last"],
      ],
    ];
    // LangGraph.js 0.2 had neither a task for each tool call nor subgraphs with a memory.
    it.each(cases.filter(([id]) => !isEarly || !["approval", "remembers"].includes(id)))(
      "the interrupts of %s are answered, and nothing runs twice",
      async (id, questions, nodes, end) => {
        const thread = await open(source, id, driver);
        const interrupts = await thread.open();
        expect(interrupts.map(({ value }) => value).toSorted()).toEqual(questions);
        const values = await thread.answer(byId(interrupts));
        expect(values.log ?? texts(values)).toEqual(end);
        expect(thread.ran.toSorted()).toEqual(nodes);
        expect(await thread.open()).toEqual([]);
        expect(thread.result.notes).toEqual(
          isEarly && id !== "parallel" ? [expect.stringContaining("plain edge")] : [],
        );
        expect(await thread.saver.verify(id)).toEqual({ ok: true, problems: [] });
      },
    );
  });
});

describe.each(SOURCES.slice(0, 2))("from %s", (source) => {
  it.each(["twice", "nested"])("%s takes an answer without an id, and never the earlier one again", async (id) => {
    const { send, answer } = await open(source, id);
    expect((await send(null)).__interrupt__).toMatchObject([{ value: "age?" }]);
    expect((await answer("37")).log).toEqual(["first", "Ada is 37", "last"]);
  });

  it("a subgraph's state is found", async () => {
    const { graph } = await open(source, "nested");
    const inner = (await graph.getState(on("nested"), { subgraphs: true })).tasks[0].state.tasks[0].state;
    expect(inner).toMatchObject({
      values: { log: ["first"] },
      tasks: [{ name: "ask", interrupts: [{ value: "age?" }] }],
    });
  });

  it("a failed task shows its error, and alone runs again", async () => {
    const { graph, send, ran } = await open(source, "failed");
    const error = { name: "ValueError", message: "ValueError('The line is down.')" };
    expect((await graph.getState(on("failed"))).tasks).toMatchObject([{ name: "flaky", error }]);
    expect([(await send(null)).log, ran]).toEqual([["first", "flaky"], ["flaky"]]);
  });

  it("the history has each step's result, and can be forked", async () => {
    const { graph } = await open(source, "chat");
    const history = (await Array.fromAsync(graph.getStateHistory(on("chat")))).toReversed();
    expect(history.slice(0, 5).map(({ next }) => next[0])).toEqual(["__start__", "agent", "tools", "agent", undefined]);
    expect(history.flatMap(({ tasks }) => tasks).filter(({ result }) => !result)).toEqual([]);
    expect(texts(await graph.invoke(null, history[2].config))).toEqual(TURN);
  });
});

it("finds the finished tasks of 2024 among Sends to one node", async () => {
  const { send, open: interrupts, answer, ran } = await open("python-2024.sqlite", "parallel");
  await send(null);
  const { log } = await answer(byId(await interrupts()));
  expect(log).toEqual(["fast", "slow yes", "work 0 done", "work 1 now", "work 2 done", "last"]);
  expect(ran.toSorted()).toEqual(["last", "slow", "work 1"]);
});

it("shows the plain edges of 2024 in the history, and warns of those never taken", async () => {
  const { graph, result } = await open("python-2024.sqlite", "chat");
  const history = await Array.fromAsync(graph.getStateHistory(on("chat")));
  expect(history.map(({ next }) => next).toReversed()).toEqual([["__start__"], ["agent"], ["tools"], ["agent"], []]);
  expect(result.notes).toEqual([expect.stringMatching(/plain edge.*"chat"/)]);
});

it.each(Object.keys(DRIVERS))("takes the decisions for Python's create_agent under %s", async (driver) => {
  const { saver } = await imported("python-msgpack.sqlite", "review");
  const agent = createAgent({
    model: new ScriptedModel(PAYMENTS),
    tools: [payTool(({ amount }) => `${amount} ok`)],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true } })],
    checkpointer: saver,
  });
  const thread = DRIVERS[driver](agent, "review");
  const [{ id, value }] = await thread.open();
  expect(value.action_requests).toHaveLength(2);
  expect(texts(await thread.answer({ [id]: { decisions: [{ type: "approve" }, { type: "approve" }] } }))).toEqual(TURN);
});

it("says that the open tasks of the functional API will run again", async () => {
  const { saver, result } = await imported("python-msgpack.sqlite", "functional");
  expect(result.notes).toEqual([expect.stringMatching(/runs again.*"functional"/)]);
  const double = task("double", (n) => 2 * n);
  const graph = entrypoint({ name: "functional", checkpointer: saver }, async (n) => [
    await double(n),
    interrupt("go on?"),
  ]);
  expect((await graph.invoke(null, on("functional"))).__interrupt__).toMatchObject([{ value: "go on?" }]);
  expect(await graph.invoke(new Command({ resume: "yes" }), on("functional"))).toEqual([42, "yes"]);
});

it("passes a breakpoint although the JS graph lacks one of Python's channels", async () => {
  const { saver } = await imported("python-msgpack.sqlite", "failed");
  const graph = new StateGraph(Annotation.Root({ done: Annotation() }))
    .addNode("flaky", () => ({ done: true }))
    .addEdge(START, "flaky")
    .compile({ checkpointer: saver, interruptBefore: ["flaky"] });
  expect(await graph.invoke(null, on("failed"))).toEqual({ done: true });
});

it.each([
  ["by its path", "parallel", "ALTER TABLE writes ADD COLUMN task_path DEFAULT '~__pregel_pull, slow'", "slow?"],
  ["as the only one", "twice", "", "age?"],
])("finds a task whose id has an unknown hash %s", async (_, id, sql, question) => {
  const asker = `(SELECT task_id FROM writes WHERE thread_id = '${id}' AND instr(value, CAST('${question}' AS BLOB)))`;
  const saver = new InMemorySaver();
  const path = edit(
    fixture("python-msgpack.sqlite"),
    `${sql}; UPDATE writes SET task_id = 'other' WHERE task_id = ${asker}`,
  );
  expect((await run(saver, path, { threadId: id })).notes).toEqual([]);
  const thread = DRIVERS.invoke(graphs(saver)[id], id);
  expect((await thread.answer(byId(await thread.open()))).log.at(-1)).toBe("last");
});

it("goes on by goto from a plain edge that an early release had not recorded", async () => {
  const saver = new InMemorySaver();
  await run(saver, edit(fixture("js-early.sqlite"), "DELETE FROM writes"), { threadId: "twice" });
  const { twice } = graphs(saver);
  expect((await twice.getState(on("twice"))).next).toEqual([]);
  expect(await twice.invoke(new Command({ goto: "ask" }), on("twice"))).toMatchObject({
    log: ["first"],
    __interrupt__: [{ value: "name?" }],
  });
});
