import { HumanMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  MessagesAnnotation,
  MessagesValue,
  Overwrite,
  Send,
  START,
  StateGraph,
  StateSchema,
} from "@langchain/langgraph/web";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect, it } from "vitest";
import { z } from "zod/v4";
import { allRows, textOf } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { THREAD } from "../support/runs.js";
import { clientOf, refusal, serve, transcript, userInput } from "../support/server.js";

const State = Annotation.Root({ ...MessagesAnnotation.spec, data: Annotation() });
const SECRET = "swordfish";

/** What a request that starts a run can and cannot pass to the graph. */
export function serverGuardSuite(harness: Harness): void {
  async function setUp(options = {}, state = State) {
    const store = await harness.open();
    const seen = [];
    const agent = new StateGraph(state)
      .addNode("look", (state, config) => (seen.push({ ...config, state }), {}))
      .addEdge(START, "look")
      .compile({ checkpointer: store.saver() });
    const server = agentServer({ agent }, options);
    const client = clientOf(server);
    await client.threads.create({ threadId: THREAD });
    const run = (payload) => client.runs.wait(THREAD, "agent", { input: userInput("Hi"), ...payload });
    const post = (path, body) =>
      server.connection.fetch(`${server.connection.apiUrl}/threads/${THREAD}${path}`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      });
    /** Sends the fields in both protocols. Each must be refused by name, and change nothing. */
    const expectRefused = async (fields, cause: string) => {
      const before = await allRows(store.backend());
      const params = { assistant_id: "agent", input: {}, ...fields };
      const responses = [await post("/runs/wait", params)];
      if (!fields.command) responses.push(await post("/commands", { id: 1, method: "run.start", params }));
      expect(responses[0].status).toBe(422);
      for (const response of responses) expect((await response.json()).message).toContain(cause);
      expect(await allRows(store.backend())).toEqual(before);
      expect(seen).toEqual([]);
    };
    return { store, client, seen, run, expectRefused };
  }

  it("runs on the thread of the path, whatever ids the config has", async () => {
    const { client, run, seen } = await setUp();
    const ids = { thread_id: "forged", checkpoint_ns: "forged", run_id: "forged", graph_id: "forged" };
    const forged = { ...ids, checkpoint_map: { "": "forged" }, langgraph_node: "forged", __edge_fence: "forged" };
    await run({ config: { configurable: { ...forged, model: "small" }, metadata: forged }, metadata: forged });
    const [{ configurable, metadata }] = seen;
    expect(configurable).toMatchObject({ thread_id: THREAD, model: "small" });
    const shown = [
      await client.threads.search(),
      await client.threads.getHistory(THREAD),
      await client.runs.list(THREAD),
    ];
    expect(JSON.stringify([shown, metadata, Object.keys(forged).map((key) => configurable[key])])).not.toContain(
      "forged",
    );
    const { checkpoint } = await client.threads.getState(THREAD);
    await client.threads.create({ threadId: "other" });
    expect(await refusal(client.threads.getState("other", checkpoint))).toMatchObject({ status: 404 });
  });

  it.each(["__pregel_checkpointer", "__pregel_resuming", "langgraph_auth_user"])("refuses %s", async (key) => {
    const { expectRefused } = await setUp();
    await expectRefused({ config: { configurable: { [key]: {} } } }, key);
    await expectRefused({ metadata: { [key]: {} } }, key);
  });

  it.each(["store", "checkpointer", "callbacks", "context"])("refuses config.%s", async (key) => {
    await (await setUp()).expectRefused({ config: { [key]: {} } }, `config.${key}`);
  });

  it("caps recursion_limit", async () => {
    const { expectRefused, run, seen } = await setUp({ maxRecursionLimit: 50 });
    await expectRefused({ config: { recursion_limit: 51 } }, "limit of 50");
    await expectRefused({ config: { recursionLimit: 51 } }, "limit of 50");
    await run({ config: { recursion_limit: 50 } });
    expect(seen[0].recursionLimit).toBe(50);
  });

  it("lets the server's context win, and neither stores nor shows it", async () => {
    const { client, store, seen } = await setUp({ context: async ({ threadId }) => ({ key: SECRET, threadId }) });
    const context = { key: "mine", theme: "dark" };
    const streamMode = ["values", "updates", "debug", "events", "tasks", "checkpoints"];
    const shown = [];
    for await (const event of client.runs.stream(THREAD, "agent", { input: userInput("Hi"), context, streamMode })) {
      shown.push(event);
    }
    expect(seen[0].context).toEqual({ key: SECRET, threadId: THREAD, theme: "dark" });
    shown.push(await client.runs.list(THREAD), await client.threads.search(), await client.threads.getHistory(THREAD));
    shown.push(await client.assistants.search());
    expect(JSON.stringify(shown)).not.toContain(SECRET);
    const stored = (await allRows(store.backend())).map(textOf).join();
    expect(stored).toContain("look");
    expect(stored).not.toContain(SECRET);
  });

  it("takes a serialized message for a plain one", async () => {
    const { run, seen } = await setUp();
    const message = new HumanMessage({ content: "Hi", id: "1" });
    expect(transcript(await run({ input: { messages: [message], data: message } }))).toEqual(["human: Hi"]);
    expect(Object.getPrototypeOf(seen[0].state.data)).toBe(Object.prototype);
    expect(seen[0].state.data).toMatchObject({ type: "human", content: "Hi", id: "1" });
  });

  it.each([
    ["lc", { lc: 1, type: "constructor", id: ["langchain_core", "prompts", "prompt", "PromptTemplate"], kwargs: {} }],
    ["lc", { lc: 1, type: "secret", id: ["API_KEY"] }],
    ["lc", { lc: 2, type: "constructor", id: ["RegExp"], args: ["a"] }],
    ["Command", new Command({ goto: "look" })],
    ["Send", new Send("look", {})],
    ["Overwrite", new Overwrite([])],
    ["Overwrite", { type: "__overwrite__", value: [] }],
  ])("refuses a serialized %s, wherever it is", async (cause, record) => {
    const { client, expectRefused } = await setUp();
    await expectRefused({ input: record }, cause);
    await expectRefused(
      { input: { messages: [{ type: "human", content: "", additional_kwargs: { record } }] } },
      cause,
    );
    await expectRefused({ command: { update: { messages: record } } }, cause);
    const refused = await refusal(client.threads.updateState(THREAD, { values: { messages: record } }));
    expect(refused).toMatchObject({ status: 422, message: expect.stringContaining(cause) });
  });

  it("refuses what LangGraph would ignore", async () => {
    const { expectRefused, run, seen } = await setUp();
    const command = { goto: "look" };
    await expectRefused({ command, interrupt_before: ["lok"] }, 'interrupt_before names "lok"');
    await expectRefused({ command, interrupt_after: ["lok"] }, 'interrupt_after names "lok"');
    await expectRefused({ command: { update: { dta: 1 } } }, 'update names "dta"');
    await expectRefused({ command: { update: [["dta", 1]] } }, 'update names "dta"');
    await expectRefused({ command, input: userInput("Lost") }, "either an input or a command");
    await run({ input: {}, command: { ...command, update: { data: 1 } }, interruptAfter: ["look"] });
    expect(seen).toMatchObject([{ state: { data: 1 } }]);
  });

  it("refuses a command whose update a reducer refuses", async () => {
    const { expectRefused } = await setUp();
    await expectRefused({ command: { update: { messages: 5 } } }, "The graph refused the update. Unable to coerce");
  });

  it.each([[5], [null], [[null]], [[{ txt: "x" }]], [["Fine", { role: "wizard", content: "x" }]]])(
    "refuses the malformed messages %j",
    async (messages) => {
      const { client, expectRefused } = await setUp();
      await expectRefused({ input: { messages } }, "The graph refused the input");
      await expect(client.runs.wait(null, "agent", { input: { messages } })).rejects.toMatchObject({ status: 422 });
    },
  );

  it.each([["Hello"], [7], [[{ role: "user", content: "Hello" }]]])("refuses the input %j", async (input) => {
    await (await setUp()).expectRefused({ input }, "must be an object");
  });

  it("refuses input that does not fit the graph's schema", async () => {
    const { expectRefused, run, seen } = await setUp({}, new StateSchema({ messages: MessagesValue, age: z.number() }));
    await expectRefused({ input: { age: "ten" } }, "age");
    await run({ input: { age: 10 } });
    expect(seen).toMatchObject([{ state: { age: 10 } }]);
  });

  it.each(["interrupt", "rollback"])("stops no run for a bad request with the strategy %s", async (strategy) => {
    const { client, request, hold, errors } = serve((await harness.open()).saver());
    await client.threads.create({ threadId: THREAD });
    const live = hold("said:");
    await client.runs.create(THREAD, "agent", { input: userInput("A") });
    await live.reached;
    const queued = await client.runs.create(THREAD, "agent", { input: userInput("B") });
    const params = { assistant_id: "agent", multitask_strategy: strategy };
    const refused = [
      { input: userInput("C"), checkpoint_id: "gone" },
      { input: { messages: 5 } },
      { command: { update: { messages: 5 } } },
    ];
    for (const bad of refused) {
      expect((await request("POST", `/threads/${THREAD}/runs`, { ...params, ...bad })).status).toBe(422);
    }
    const large = { id: 1, method: "run.start", params: { ...params, metadata: { title: "x".repeat(20_000) } } };
    expect((await request("POST", `/threads/${THREAD}/commands`, large)).status).toBe(413);
    live.open();
    const expected = ["human: A", "ai: You said: A", "human: B", "ai: You said: B"];
    expect([transcript(await client.runs.join(THREAD, queued.run_id)), errors]).toEqual([expected, []]);
  });

  it("reports, and does not show, an error of the server's context for a queued run", async () => {
    const failure = new Error(SECRET);
    let fails = false;
    const context = () => (fails ? Promise.reject(failure) : {});
    const { client, hold, errors } = serve((await harness.open()).saver(), { context });
    await client.threads.create({ threadId: THREAD });
    const live = hold("said:");
    await client.runs.create(THREAD, "agent", { input: userInput("A") });
    await live.reached;
    const queued = await client.runs.create(THREAD, "agent", { input: userInput("B") });
    fails = true;
    live.open();
    const { __error__ } = await client.runs.join(THREAD, queued.run_id);
    expect(__error__).toEqual({ error: "Error", message: "The server could not complete the request." });
    expect(errors).toContain(failure);
  });

  it("refuses a Send that is slipped into a command", async () => {
    const { expectRefused } = await setUp();
    const send = { node: "look", args: {} };
    await expectRefused({ command: { update: { __pregel_tasks: send } } }, "__pregel_tasks");
    await expectRefused({ command: { update: [["branch:to:look", 1]] } }, "branch:to:look");
    await expectRefused({ command: { goto: { node: "look", input: { data: [send] } } } }, "Send");
  });
}
