// What a user who may only send, answer and stop cannot do.
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent, modelCallLimitMiddleware } from "langchain";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { ScriptedModel } from "../support/scripted-model.js";
import { clientOf, refusal, remote, serve, transcript, userInput } from "../support/server.js";

const CHAT = ["thread.read", "thread.create", "run.create", "run.answer", "run.cancel"];
const STEERS = { status: 403, message: expect.stringContaining("run.steer") };
const decide = (decision) => ({ command: { resume: { decisions: [decision] } } });

const SHAPES = {
  "an agent": (agentOn, saver) => agentOn(saver),
  "an agent's graph": (agentOn, saver) => agentOn(saver).graph,
  "an agent in a subgraph": (agentOn, checkpointer) =>
    new StateGraph(MessagesAnnotation)
      .addNode("inner", agentOn().graph)
      .addEdge(START, "inner")
      .compile({ checkpointer }),
};

function setUp(shape = SHAPES["an agent"]) {
  const calls = [];
  const schema = z.object({ amount: z.number() });
  const agentOn = (checkpointer) =>
    createAgent({
      model: new ScriptedModel([{ name: "pay", args: { amount: 5 } }]),
      tools: ["pay", "refund"].map((name) =>
        tool(({ amount }) => String(calls.push(`${name} ${amount}`)), { name, description: name, schema }),
      ),
      middleware: [
        humanInTheLoopMiddleware({ interruptOn: { pay: true } }),
        modelCallLimitMiddleware({ threadLimit: 9 }),
      ],
      checkpointer,
    });
  const options = { authorize: ({ action }) => CHAT.includes(action), onError: () => {} };
  const client = clientOf({ connection: remote(agentServer({ agent: shape(agentOn, new InMemorySaver()) }, options)) });
  const run = (payload) => client.runs.wait("t", "agent", { ifNotExists: "create", ...payload });
  return { calls, run, threads: client.threads };
}

describe.each(Object.entries(SHAPES))("with %s", (_, shape) => {
  it.each([
    { context: { interruptOn: {} } },
    { context: { threadLimit: 99 } },
    { input: { ...userInput("Pay."), threadModelCallCount: 0 } },
    { input: { ...userInput("Pay."), jumpTo: "tools" } },
  ])("a middleware's rules and counts cannot be set by %j", async (payload) => {
    const { run, calls } = setUp(shape);
    expect(await refusal(run({ input: userInput("Pay."), ...payload }))).toMatchObject(STEERS);
    expect(await run({ input: userInput("Pay."), context: { locale: "de" } })).toHaveProperty("__interrupt__");
    expect(calls).toEqual([]);
  });

  it("an edit changes a call's arguments, but not its tool", async () => {
    const { run, calls } = setUp(shape);
    const [{ id }] = (await run({ input: userInput("Pay.") })).__interrupt__;
    const edit = (name) => decide({ type: "edit", editedAction: { name, args: { amount: 7 } } });
    for (const payload of [edit("refund"), { command: { resume: { [id]: edit("refund").command.resume } } }])
      expect(await refusal(run(payload))).toMatchObject(STEERS);
    await run(edit("pay"));
    expect(calls).toEqual(["pay 7"]);
  });

  it("no replay repeats an approved call", async () => {
    const { run, calls, threads } = setUp(shape);
    await run({ input: userInput("Pay.") });
    await run(decide({ type: "approve" }));
    const outer = await threads.getHistory("t", { limit: 100 });
    const nested = outer.flatMap(({ tasks }) => tasks.flatMap(({ checkpoint }) => checkpoint ?? []));
    const inner = await Promise.all(nested.map((checkpoint) => threads.getHistory("t", { checkpoint, limit: 100 })));
    const statuses = new Set();
    for (const { checkpoint } of [...outer, ...inner.flat()])
      statuses.add(
        await run({ input: null, checkpoint }).then(
          () => 200,
          ({ status }) => status,
        ),
      );
    expect([calls, statuses]).toEqual([["pay 5"], new Set([200, 403])]);
  });
});

it("names what is wrong with an answer, and leaves its interrupt open", async () => {
  const { run, calls } = setUp();
  await run({ input: userInput("Pay.") });
  await expect(run(decide({ type: "yes" }))).rejects.toThrow(/approve/);
  await run(decide({ type: "approve" }));
  expect(calls).toEqual(["pay 5"]);
});

describe("in a chat", () => {
  async function chat(allowed = CHAT) {
    const served = serve(new InMemorySaver(), { authorize: ({ action }) => allowed.includes(action) });
    const { messages } = await served.client.runs.wait("t", "agent", { input: userInput("hi"), ifNotExists: "create" });
    return { ...served, messages };
  }

  it("a message replaces the user's own, but not a reply", async () => {
    const { client, messages } = await chat();
    const replace = ({ id }) =>
      client.runs.wait("t", "agent", { input: { messages: [{ role: "user", content: "new", id }] } });
    expect(await refusal(replace(messages[1]))).toMatchObject(STEERS);
    expect(transcript(await replace(messages[0]))[0]).toBe("human: new");
  });

  it("a replay cannot be queued behind the tool that it would repeat", async () => {
    const { client, hold } = await chat();
    const held = hold("tools");
    await client.runs.create("t", "agent", { input: userInput("pay") });
    await held.reached;
    const { checkpoint } = await client.threads.getState("t");
    expect(await refusal(client.runs.create("t", "agent", { input: null, checkpoint }))).toMatchObject(STEERS);
    held.open();
  });

  it("a disconnect cancels nothing without run.cancel", async () => {
    const { client, hold } = await chat(CHAT.filter((action) => action !== "run.cancel"));
    const held = hold("two");
    const leave = new AbortController();
    const stream = client.runs.stream("t", "agent", {
      input: userInput("one two"),
      onDisconnect: "cancel",
      signal: leave.signal,
    });
    const { run_id } = (await stream.next()).value.data;
    await held.reached;
    leave.abort();
    await client.threads.getState("t");
    held.open();
    expect(transcript(await client.runs.join("t", run_id)).at(-1)).toBe("ai: You said: one two");
  });

  it("a change of metadata shows the thread only with thread.read", async () => {
    const { request } = await chat(["thread.create", "run.create", "thread.update"]);
    expect((await request("PATCH", "/threads/t", { metadata: { title: "New" } })).status).toBe(204);
  });
});
