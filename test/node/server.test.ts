import { MemorySaver, START, StateGraph } from "@langchain/langgraph/web";
import { InMemoryStore } from "@langchain/langgraph-checkpoint";
import { createAgent } from "langchain";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { z } from "zod/v4";
import { toJson } from "../../src/server/http/json.js";
import { eventStream } from "../../src/server/http/sse.js";
import { CONFIG, chain, gate, THREAD } from "../support/runs.js";
import { ScriptedModel } from "../support/scripted-model.js";
import { chatAgent, clientOf, refusal, serve } from "../support/server.js";

describe("agentServer", () => {
  it("refuses graphs that do not share one saver and one store, and bad options", () => {
    const checkpointer = new InMemorySaver();
    const graph = (options = {}) => chatAgent().compile({ checkpointer, ...options });
    const withStore = () => graph({ store: new InMemoryStore() });
    expect(() => agentServer({ a: graph(), b: graph({ checkpointer: new InMemorySaver() }) })).toThrow(/share.*"b"/);
    expect(() => agentServer({ a: withStore(), b: withStore() })).toThrow(/share.*"b"/);
    expect(() => agentServer({ a: graph({ checkpointer: new MemorySaver() }) })).toThrow('checkpointer of "a"');
    for (const graphs of [{}, undefined, graph()]) expect(() => agentServer(graphs)).toThrow("{ agent: graph }");
    for (const [name, value] of Object.entries({ basePath: "api", cors: true, maxBodyBytes: 0, leaseMs: -1 })) {
      expect(() => agentServer({ a: graph() }, { [name]: value })).toThrow(name);
    }
  });

  it("serves under its base path, and names a route or a store that it lacks", async () => {
    const { server, client, request } = serve(new InMemorySaver(), { basePath: "/api/" });
    expect(await (await request("GET", "/ok")).json()).toEqual({ ok: true });
    expect(await (await request("GET", "/info")).json()).toMatchObject({ flags: { crons: true } });
    expect(await refusal(server.fetch(new Request(new URL("/ok", server.connection.apiUrl))))).toEqual({
      status: 404,
      error: "unsupported",
      message: 'This server does not support GET "/ok".',
    });
    expect((await refusal(client.store.listNamespaces())).message).toContain("no store");
  });

  it("allows other origins only as configured, also to read a refusal", async () => {
    const origin = "https://app.example";
    const allowed = async (cors, method, from = origin) => {
      const { headers } = await serve(new InMemorySaver(), { cors }).request(method, "/threads/none", undefined, {
        origin: from,
      });
      return Object.fromEntries(
        [...headers].flatMap(([name, value]) => (name.startsWith("access-control-") ? [[name.slice(15), value]] : [])),
      );
    };
    for (const method of ["OPTIONS", "GET"]) {
      expect(await allowed(undefined, method)).toEqual({});
      expect(await allowed({ origin: [origin] }, method, "https://other.example")).not.toHaveProperty("allow-origin");
      expect(await allowed({ origin, credentials: true }, method)).toMatchObject({
        "allow-origin": origin,
        "allow-credentials": "true",
        "expose-headers": expect.stringContaining("Content-Location,Location"),
      });
    }
  });
});

describe("the assistants", () => {
  const checkpointer = new InMemorySaver();
  const typed = new StateGraph(z.object({ n: z.number() }), z.object({ user: z.string() }))
    .addNode("keep", () => ({}))
    .addEdge(START, "keep")
    .compile({ checkpointer });
  const agent = createAgent({ model: new ScriptedModel([]), tools: [], checkpointer });
  const { assistants, threads } = clientOf(agentServer({ chat: chatAgent().compile({ checkpointer }), typed, agent }));

  it("are the graphs", async () => {
    expect(await assistants.search({ graphId: "typed" })).toEqual([await assistants.get("typed")]);
    const query = { sortBy: "name", sortOrder: "asc", limit: 2, select: ["name"], includePagination: true };
    expect(await assistants.search(query)).toEqual({ assistants: [{ name: "agent" }, { name: "chat" }], next: "2" });
    expect([await assistants.count({ name: "T" }), await assistants.count({ metadata: { a: 1 } })]).toEqual([3, 0]);
    expect(await refusal(assistants.get("constructor"))).toMatchObject({ status: 404, error: "assistant_not_found" });
  });

  it("have a drawing, schemas and subgraphs", async () => {
    const nested = chain({ outer: chain({ a: null, b: null }).compile() }).compile({ checkpointer });
    const drawn = clientOf(agentServer({ nested })).assistants;
    const nodes = async (xray) => (await drawn.getGraph("nested", { xray })).nodes.map(({ id }) => id);
    for (const xray of [undefined, false]) expect(await nodes(xray)).toContain("outer");
    for (const xray of [true, 2]) expect(await nodes(xray)).toContain("outer:b");
    expect(await assistants.getSchemas("typed")).toMatchObject({
      input_schema: { properties: { n: { type: "number" } } },
      context_schema: { properties: { user: { type: "string" } } },
    });
    expect(await assistants.getSubgraphs("chat")).toMatchObject({
      research: { state: { properties: { messages: {} } } },
    });
    expect(await assistants.getSubgraphs("chat", { namespace: "none" })).toEqual({});
  });

  it("include an agent of createAgent", async () => {
    await agent.invoke({ messages: "Hi" }, CONFIG);
    expect((await threads.getState(THREAD)).values.messages).toHaveLength(2);
    expect((await assistants.getSchemas("agent")).state_schema.properties).toHaveProperty("messages");
    expect((await assistants.getGraph("agent")).nodes.map(({ id }) => id)).toContain("model_request");
  });
});

describe("an event stream", () => {
  const open = (source, { signal, onError } = {}) =>
    eventStream(new Request("http://server.invalid", { signal }), source, { onError, json: toJson });

  it("keeps line breaks in names and data from starting a frame, and hides a failure", async () => {
    const onError = vi.fn();
    async function* frames() {
      yield { id: "1", event: "a\n\ndata: b\r", data: "c\n\nevent: d" };
      throw new Error("swordfish");
    }
    expect((await open(frames, { onError }).text()).split("\n\n")).toEqual([
      'event: a%0A%0Adata: b%0D\ndata: "c\\n\\nevent: d"\nid: 1',
      'event: error\ndata: {"error":"internal","message":"The server could not complete the request."}',
      "",
    ]);
    expect(onError).toHaveBeenCalledOnce();
  });

  it.each(["cancels", "aborts"])("takes no frames ahead, and ends its source when the client %s", async (how) => {
    const controller = new AbortController();
    const closed = gate();
    let taken = 0;
    async function* frames(signal) {
      try {
        for (;;) yield { data: ++taken };
      } finally {
        if (signal.aborted) void closed.pass();
      }
    }
    const reader = open(frames, controller).body.getReader();
    await reader.read();
    await new Promise((resolve) => setTimeout(resolve, 20));
    expect(taken).toBe(2);
    if (how === "cancels") await reader.cancel();
    else controller.abort();
    await closed.reached;
    if (how === "aborts") await expect(reader.read()).rejects.toMatchObject({ name: "AbortError" });
  });

  it("sends heartbeats while it waits, which do not pile up", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => vi.useRealTimers());
    const slow = gate();
    const response = open(async function* () {
      yield { data: await slow.pass() };
    });
    await slow.reached;
    vi.advanceTimersByTime(60_000);
    slow.open();
    expect(await response.text()).toBe(": heartbeat\n\ndata: null\n\n");
    expect(vi.getTimerCount()).toBe(0);
  });
});
