// What a client is never shown: private fields, and the text of errors.
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Annotation, Command, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent, createMiddleware, modelRetryMiddleware } from "langchain";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { MeteredModel } from "../support/metered-model.js";
import { eventually, wire } from "../support/protocol.js";
import { collect, gate } from "../support/runs.js";
import { ScriptedModel } from "../support/scripted-model.js";
import { clientOf, refusal, remote, transcript, userInput } from "../support/server.js";

const MODES = "values updates messages messages-tuple custom debug tasks checkpoints tools events lifecycle".split(" ");

/** Plays a run in each protocol, reads all that can be read of it, and resolves to every byte that the server has sent. */
async function everythingFrom(connection): Promise<string> {
  let sent = "";
  const fetch = async (url, init) => {
    const response = await connection.fetch(url, init);
    const decoder = new TextDecoder();
    const transform = (bytes, out) => ((sent += decoder.decode(bytes, { stream: true })), out.enqueue(bytes));
    return new Response(response.body?.pipeThrough(new TransformStream({ transform })), response);
  };
  const { runs, threads, assistants } = clientOf({ connection: { ...connection, callerOptions: { fetch } } });
  const run = { input: userInput("Hello"), streamMode: MODES, streamSubgraphs: true };
  await collect(runs.stream(null, "agent", run));
  await collect(runs.stream("classic", "agent", { ...run, ifNotExists: "create" }));
  const v2 = wire({ ...connection, fetch }, "v2");
  const stream = await v2.listen();
  await v2.start("Hello");
  await stream.ended();
  for (const id of ["classic", "v2"]) {
    const [{ run_id }] = await runs.list(id);
    await runs.join(id, run_id);
    await collect(runs.joinStream(id, run_id));
    await (await wire({ ...connection, fetch }, id).listen()).ended();
    for await (const { data } of threads.joinStream(id, {
      lastEventId: "-",
      streamMode: ["run_modes", "state_update"],
    }))
      if (data?.status === "run_done") break;
    for (const task of (await threads.getState(id)).tasks)
      if (task.checkpoint) await threads.getHistory(id, { checkpoint: task.checkpoint });
    await threads.getState(id, undefined, { subgraphs: true });
    await threads.getHistory(id, { limit: 100 });
    const copy = await threads.copy(id);
    await (await wire({ ...connection, fetch }, copy.thread_id).listen()).ended();
  }
  await threads.search();
  await assistants.getSchemas("agent");
  await assistants.getSubgraphs("agent");
  return sent;
}

const State = Annotation.Root({
  ...MessagesAnnotation.spec,
  notes: Annotation(),
  _scratch: Annotation(),
  shown: Annotation(),
});

function notesGraph(wait = (): unknown => {}) {
  const inner = new StateGraph(Annotation.Root({ ...State.spec, _inner: Annotation() }))
    .addNode("think", () => ({ _inner: "SECRET inner", notes: "SECRET notes" }))
    .addNode("ask", (_, config) => ({ shown: interrupt(config, "Go on?") }))
    .addEdge(START, "think")
    .addEdge("think", "ask")
    .compile();
  const write = async () => (
    await wait(),
    { notes: "SECRET first", _scratch: [new AIMessage("SECRET message")], shown: { notes: "PUBLIC", _id: 1 } }
  );
  return new StateGraph(State)
    .addNode("write", write)
    .addNode("reply", async ({ notes }, config) => ({ messages: [await new MeteredModel().invoke(notes, config)] }))
    .addNode("route", (state) => new Command({ update: [["notes", "SECRET pair"]], goto: new Send("inner", state) }), {
      ends: ["inner"],
    })
    .addNode("inner", inner)
    .addEdge(START, "write")
    .addEdge("write", "reply")
    .addEdge("reply", "route")
    .compile({ checkpointer: new InMemorySaver() });
}

/** Unlike its parent, it does not repeat what a tool has said. */
class DiscreetModel extends ScriptedModel {
  override _generate(messages) {
    return super._generate(messages.map(({ type }) => ({ type, text: "Noted." })));
  }
}

const agentWith = (work, middleware = []) =>
  createAgent({
    model: new DiscreetModel([{ name: "work", args: {} }]),
    tools: [tool(work, { name: "work", description: "Works.", schema: z.object({}) })],
    middleware,
    checkpointer: new InMemorySaver(),
  });

describe("a private field", () => {
  class Update {
    _scratch = "SECRET";
  }
  const secret = () => ({ _scratch: [new AIMessage("SECRET")] });
  const hidden = () =>
    new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, _inner: Annotation() }))
      .addNode("think", () => ({ _inner: "SECRET" }))
      .addNode("reply", async ({ _inner }, config) => ({ messages: [await new MeteredModel().invoke(_inner, config)] }))
      .addEdge(START, "think")
      .addEdge("think", "reply")
      .compile();
  const muted = (config) => new ScriptedModel([]).invoke("SECRET", { ...config, tags: ["nostream"] });

  it.each([
    ["a Command", State, () => new Command({ update: secret() })],
    ["a list of Commands", State, () => [new Command({ update: Object.entries(secret()) })]],
    ["an instance of a class", State, () => new Update()],
    ["a reply with the tag nostream", State, async (_, config) => ({ _scratch: await muted(config) })],
    ["a subgraph alone", MessagesAnnotation, hidden()],
    ["a graph that a node calls", MessagesAnnotation, (state, config) => hidden().invoke(state, config)],
  ])("is not shown if it comes from %s", async (_, state, node) => {
    const agent = new StateGraph(state)
      .addNode("node", node)
      .addEdge(START, "node")
      .compile({ checkpointer: new InMemorySaver() });
    const sent = await everythingFrom(agentServer({ agent }).connection);
    expect(sent.match(/.{0,300}SECRET/)?.[0]).toBeUndefined();
    expect(sent).toContain("on_chain_end");
  });

  it("cannot be set in the updates of a copy", async () => {
    const { threads } = clientOf(agentServer({ agent: notesGraph() }));
    await threads.create({ threadId: "t" });
    const update = { values: [[{ _scratch: "mine" }, "write"]], asNode: "__copy__" };
    expect(await refusal(threads.updateState("t", update))).toMatchObject({
      status: 422,
      message: expect.stringContaining("private"),
    });
  });

  it("is in nothing that a client gets, while a public value keeps keys of the same name", async () => {
    const sent = await everythingFrom(agentServer({ agent: notesGraph() }, { privateFields: ["notes"] }).connection);
    expect(sent.match(/.{0,200}(SECRET|_scratch|_inner)/)?.[0]).toBeUndefined();
    expect(sent).toContain('"shown":{"notes":"PUBLIC","_id":1}');
  });

  it("is shown unless it is named, or starts with an underscore", async () => {
    const sent = await everythingFrom(agentServer({ agent: notesGraph() }).connection);
    expect(new Set(sent.match(/SECRET \w+/g))).toEqual(new Set(["SECRET first", "SECRET pair", "SECRET notes"]));
  });

  it("stays private if a middleware or a tool sets it", async () => {
    const stateSchema = z.object({ _key: z.string().optional() });
    const keeper = createMiddleware({ name: "Keeper", stateSchema, beforeModel: () => ({ _key: "SECRET key" }) });
    const work = (_, { toolCall }) =>
      new Command({
        update: { _key: "SECRET tool", messages: [{ type: "tool", content: "Done", tool_call_id: toolCall.id }] },
      });
    const sent = await everythingFrom(remote(agentServer({ agent: agentWith(work, [keeper]) })));
    expect([sent.match(/.{0,200}SECRET/)?.[0], sent.includes("Done")]).toEqual([undefined, true]);
  });

  it("must be in the state of a graph, a subgraph or a middleware", () => {
    const keeper = createMiddleware({ name: "Keeper", stateSchema: z.object({ key: z.string().optional() }) });
    const { checkpointer } = notesGraph();
    const graphs = {
      notes: Object.assign(notesGraph(), { checkpointer }),
      agent: Object.assign(
        agentWith(() => "Done", [keeper]),
        { checkpointer },
      ),
    };
    const listing = (privateFields) => () => agentServer(graphs, { privateFields });
    expect(listing(["notes", "_inner", "key"])).not.toThrow();
    expect(listing(["notes", "ntoes"])).toThrow('privateFields names "ntoes"');
  });

  it("cannot be searched, selected or set", async () => {
    const { runs, threads } = clientOf(agentServer({ agent: notesGraph() }, { privateFields: ["notes"] }));
    await runs.wait("t", "agent", { input: userInput("Hello"), ifNotExists: "create" });
    expect(await threads.count({ values: { notes: "SECRET pair" } })).toBe(0);
    expect(await threads.getState("t", undefined, { select: ["values.notes"] })).toEqual({ values: {} });
    for (const values of [{ notes: "Mine" }, { _scratch: "Mine" }]) {
      for (const call of [
        () => runs.create("t", "agent", { input: { ...userInput("Hi"), ...values } }),
        () => runs.create("t", "agent", { command: { resume: "yes", update: values } }),
        () => runs.create("t", "agent", { command: { update: Object.entries(values) } }),
        () => runs.create("t", "agent", { command: { goto: { node: "inner", input: values } } }),
        () => runs.createBatch([{ assistantId: "agent", input: values }]),
        () => threads.updateState("t", { values }),
        () => threads.create({ supersteps: [{ updates: [{ values, asNode: "write" }] }] }),
        () => threads.create({ supersteps: [{ updates: [{ command: { update: values }, asNode: "write" }] }] }),
      ])
        expect(await refusal(call())).toMatchObject({ status: 422, message: expect.stringContaining("is private") });
    }
  });

  it("is left out of the input that the application has queued", async () => {
    const held = gate();
    const agent = notesGraph(held.pass);
    const thread = durableThread(agent, "t", { onUnfinished: "supersede" });
    const calls = [thread.invoke(userInput("One")), thread.invoke({ ...userInput("Two"), _scratch: "SECRET" })];
    const { runs } = clientOf(agentServer({ agent }));
    await eventually(async () => expect(await runs.list("t", { status: "pending" })).toHaveLength(1));
    expect((await runs.list("t"))[0].kwargs.input).toEqual(userInput("Two"));
    held.open();
    await Promise.all(calls);
  });
});

describe("the text of an error", () => {
  const fail = () => {
    throw new RangeError("GET https://api.example/?key=SECRET has failed.");
  };
  const graphOf = (node) => new StateGraph(MessagesAnnotation).addNode("call", node).addEdge(START, "call");
  const GRAPHS = {
    "a node": () => graphOf(fail).compile({ checkpointer: new InMemorySaver() }),
    "a subgraph": () => graphOf(graphOf(fail).compile()).compile({ checkpointer: new InMemorySaver() }),
    "a model": () =>
      graphOf((_, config) => new MeteredModel("small", fail).invoke("Hi", config)).compile({
        checkpointer: new InMemorySaver(),
      }),
    "a tool": () => agentWith(fail),
  };
  const serverOf = (agent, options?) => agentServer({ agent }, { onError: () => {}, ...options });

  describe.each(Object.entries(GRAPHS))("of %s", (_, graph) => {
    it("is kept from a remote client, which is told of the failure", async () => {
      const sent = await everythingFrom(remote(serverOf(graph())));
      expect(sent.match(/.{0,300}SECRET/)?.[0]).toBeUndefined();
      expect(sent).toMatch(/(A node|The tool) failed\./);
    });

    it("is what errorMessage makes of it", async () => {
      const errorMessage = ({ message }) => (message.includes("api.example") ? "The API is down." : undefined);
      const sent = await everythingFrom(remote(serverOf(graph(), { errorMessage })));
      expect([sent.includes("SECRET"), sent.includes("The API is down.")]).toEqual([false, true]);
    });

    it("is shown through server.connection", async () => {
      expect(await everythingFrom(serverOf(graph(), { errorMessage: () => "Hidden" }).connection)).toContain(
        "key=SECRET",
      );
    });
  });

  it("is kept from a remote client if middleware makes a reply of it", async () => {
    const wrapModelCall = fail;
    const middleware = [modelRetryMiddleware({ maxRetries: 0 }), createMiddleware({ name: "provider", wrapModelCall })];
    const sent = await everythingFrom(remote(serverOf(agentWith(fail, middleware))));
    expect(sent.match(/.{0,300}SECRET/)?.[0]).toBeUndefined();
    expect(sent).toContain("The model failed.");
  });

  it("is kept from a remote client if an edge throws it in an update", async () => {
    const errors = [];
    const agent = graphOf(() => ({}))
      .addConditionalEdges("call", fail)
      .compile({ checkpointer: new InMemorySaver() });
    const { threads } = clientOf({ connection: remote(serverOf(agent, { onError: (error) => errors.push(error) })) });
    await threads.create({ threadId: "t" });
    const { status, message } = await refusal(threads.updateState("t", { values: userInput("hi"), asNode: "call" }));
    expect([status, message.includes("SECRET"), errors]).toEqual([422, false, [expect.any(RangeError)]]);
  });

  it("is not awaited from errorMessage, and onError is told so", async () => {
    const errors = [];
    const options = { errorMessage: async () => "Later", onError: ({ message }) => errors.push(message) };
    expect(await everythingFrom(remote(serverOf(GRAPHS["a node"](), options)))).toContain("A node failed.");
    expect(errors).toContainEqual(expect.stringContaining("not a promise"));
  });

  it("stays hidden if errorMessage throws", async () => {
    const errors = [];
    const server = serverOf(GRAPHS["a node"](), { errorMessage: fail, onError: (error) => errors.push(error) });
    const result = await clientOf({ connection: remote(server) }).runs.wait(null, "agent", {
      input: userInput("Hi"),
      raiseError: false,
    });
    expect([result, errors.length]).toEqual([{ __error__: { error: "RangeError", message: "A node failed." } }, 2]);
  });

  it("still reaches the model if a tool has thrown it", async () => {
    const agent = GRAPHS["a tool"]();
    await clientOf({ connection: remote(serverOf(agent)) }).runs.wait("t", "agent", {
      input: userInput("Hi"),
      ifNotExists: "create",
    });
    expect(transcript((await agent.graph.getState({ configurable: { thread_id: "t" } })).values)[2]).toContain(
      "key=SECRET",
    );
  });

  it("is shown if the application has refused a queued run", async () => {
    const held = gate();
    let asked = 0;
    const context = () =>
      ++asked === 3 ? Promise.reject(Object.assign(new Error("No credit."), { status: 402 })) : {};
    const agent = graphOf(async () => (await held.pass(), {})).compile({ checkpointer: new InMemorySaver() });
    const { runs } = clientOf({ connection: remote(serverOf(agent, { context })) });
    const start = () => runs.create("t", "agent", { input: userInput("Hi"), ifNotExists: "create" });
    await start();
    const { run_id } = await start();
    held.open();
    expect((await runs.join("t", run_id)).__error__.message).toBe("No credit.");
  });
});
