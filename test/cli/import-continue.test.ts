import { Command } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { graphs, PAYMENTS } from "./fixtures/graphs.js";
import { imported, on } from "./import-support.js";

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
  describe.each([...SOURCES, "python-2024.sqlite"])("from %s", (source) => {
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

  describe.each(SOURCES)("from %s", (source) => {
    it.each([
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
    ])("the interrupts of %s are answered, and nothing runs twice", async (id, questions, nodes, end) => {
      const thread = await open(source, id, driver);
      const interrupts = await thread.open();
      expect(interrupts.map(({ value }) => value).toSorted()).toEqual(questions);
      const values = await thread.answer(byId(interrupts));
      expect(values.log ?? texts(values)).toEqual(end);
      expect(thread.ran.toSorted()).toEqual(nodes);
      expect(await thread.open()).toEqual([]);
      expect(thread.result.notes).toEqual([]);
      expect(await thread.saver.verify(id)).toEqual({ ok: true, problems: [] });
    });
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
  const { result } = await imported("python-msgpack.sqlite", "functional");
  expect(result.notes).toEqual([expect.stringMatching(/runs again.*"functional"/)]);
});
