// `threads.joinStream`, the mode `lifecycle`, and the SDK's StreamOrchestrator, which uses both.
import { tool } from "@langchain/core/tools";
import { StreamOrchestrator } from "@langchain/langgraph-sdk/ui";
import { createAgent } from "langchain";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod/v4";
import { eventually, wire } from "../support/protocol.js";
import { collect } from "../support/runs.js";
import { ScriptedModel } from "../support/scripted-model.js";
import { chatAgent, clientOf, refusal, serve, transcript, userInput } from "../support/server.js";

const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];

async function setUp() {
  const served = serve(new InMemorySaver());
  const { runs, threads } = served.client;
  async function send(text, more?) {
    const { run_id } = await runs.create("t", "agent", {
      input: text && userInput(text),
      ifNotExists: "create",
      ...more,
    });
    await runs.join("t", run_id);
    return run_id;
  }
  /** Resolves once the stream is open. */
  async function join(options?) {
    const [frames, stop] = [[], new AbortController()];
    onTestFinished(() => stop.abort());
    await new Promise<void>((opened) => {
      const fetch = (url, init) => served.server.connection.fetch(url, init).finally(opened);
      const client = clientOf({ connection: { ...served.server.connection, callerOptions: { fetch } } });
      void (async () => {
        for await (const frame of client.threads.joinStream("t", { ...options, signal: stop.signal }))
          frames.push(frame);
      })().catch(() => {});
    });
    const lines = () => frames.map(({ event, data }) => [data.status ?? event, data.run_id].join(" ").trim());
    return { frames, shows: (...expected) => eventually(() => expect(lines()).toEqual(expected)) };
  }
  return { ...served, runs, threads, send, join, first: await send("Before") };
}
const span = (id) => [`metadata ${id}`, `run_done ${id}`];

describe("threads.joinStream", () => {
  it("gives the frames of each later run, in its own modes", async () => {
    const { send, join } = await setUp();
    const { shows } = await join();
    const [one, two] = [await send("One", { streamMode: "updates" }), await send("Two", { streamMode: "custom" })];
    await shows(
      ...[
        [one, "updates"],
        [two, "custom"],
      ].flatMap(([id, mode]) => [`metadata ${id}`, mode, `success ${id}`, `run_done ${id}`]),
    );
  });

  it("gives the starts and ends of runs, the interrupts that one answers, and a gap for any other change", async () => {
    const { send, join, threads } = await setUp();
    const { shows, frames } = await join({ streamMode: "lifecycle" });
    const asked = await send("pay");
    const [{ id }] = (await threads.getState("t")).tasks[0].interrupts;
    const answered = await send(null, { command: { resume: "yes" } });
    const both = [...span(asked), `metadata ${answered}`, `interrupts ${answered}`, `run_done ${answered}`];
    await shows(...both);
    expect(frames[3].data.answered).toEqual([id]);
    await threads.updateState("t", { values: { messages: [{ type: "ai", content: "Note" }] }, asNode: "model" });
    await shows(...both, "gap");
  });

  it("gives each new state", async () => {
    const { send, join } = await setUp();
    const { frames, shows } = await join({ streamMode: "state_update" });
    await send("One");
    await shows("state_update", "state_update");
    expect(transcript(frames[1].data.values)).toEqual([...turn("Before"), ...turn("One")]);
  });

  it("goes on after the last frame that a client has, or replays every run", async () => {
    const { send, join, first } = await setUp();
    const [one, two] = [await send("One"), await send("Two")];
    const all = await join({ streamMode: "lifecycle", lastEventId: "-" });
    await all.shows(...[first, one, two].flatMap(span));
    await (await join({ streamMode: "lifecycle", lastEventId: all.frames[1].id })).shows(...[one, two].flatMap(span));
    const rest = await join({ streamMode: "lifecycle", lastEventId: all.frames.at(-1).id });
    await rest.shows(...span(await send("Three")));
  });

  it("refuses an unknown thread or mode", async () => {
    const { threads } = await setUp();
    expect((await refusal(collect(threads.joinStream("absent")))).status).toBe(404);
    expect((await refusal(collect(threads.joinStream("t", { streamMode: "gossip" })))).status).toBe(422);
  });
});

function delegator() {
  const helper = chatAgent().compile();
  const task = tool(async (_, config) => (await helper.invoke(userInput("Help"), config)).messages.at(-1).text, {
    name: "task",
    description: "Delegates.",
    schema: z.object({}),
  });
  const model = new ScriptedModel([{ name: "task", args: {} }]);
  return agentServer({ agent: createAgent({ model, tools: [task], checkpointer: new InMemorySaver() }) });
}

describe("the mode lifecycle", () => {
  const lifecycleOf = async ({ runs }, text) =>
    (await collect(runs.stream(null, "agent", { input: userInput(text), streamMode: "lifecycle" }))).slice(1, -1);

  it.each([
    ["research it", "completed"],
    ["research it?", "interrupted"],
  ])("says that the subgraph of %j has started and %s", async (text, ending) => {
    const frames = await lifecycleOf(serve(new InMemorySaver()).client, text);
    const { namespace } = frames[0].data;
    expect(namespace).toEqual([expect.stringMatching(/^research:/)]);
    expect(frames).toEqual(
      ["started", ending].map((event) => ({ event: `lifecycle|${namespace[0]}`, data: { event, namespace } })),
    );
  });

  it("says that a subgraph has failed", async () => {
    const hook = (point) => point === "search" && Promise.reject(new Error("No index."));
    const frames = await lifecycleOf(serve(new InMemorySaver(), { hook }).client, "research it");
    expect(frames[1].data).toMatchObject({ event: "failed", error: { message: "No index." } });
  });

  it("names the tool call that has started a subagent", async () => {
    const frames = await lifecycleOf(clientOf(delegator()), "Go");
    expect(frames.map(({ data }) => [data.event, data.tool_call_id])).toEqual([
      ["started", "c1-0"],
      ["completed", "c1-0"],
    ]);
  });
});

describe("StreamOrchestrator", () => {
  async function open(server, options = {}) {
    const client = clientOf(server);
    const chat = new StreamOrchestrator(
      { assistantId: "agent", ...options },
      { getClient: () => client, getAssistantId: () => "agent", getMessagesKey: () => "messages" },
    );
    onTestFinished(() => chat.dispose());
    chat.activate();
    chat.initThreadId("t");
    await chat.hydrationPromise;
    return {
      chat,
      shows: (...lines) =>
        eventually(() => expect([chat.error, chat.isLoading, transcript(chat)]).toEqual([undefined, false, lines])),
    };
  }

  it("submits, and is told of tools", async () => {
    const [server, events] = [delegator(), []];
    await clientOf(server).threads.create({ threadId: "t" });
    const { chat } = await open(server, { onToolEvent: ({ event }) => events.push(event) });
    await chat.submit(userInput("Go"));
    expect([chat.error, events, transcript(chat).at(-1)]).toEqual([
      undefined,
      ["on_tool_start", "on_tool_end"],
      "ai: You said: Help",
    ]);
  });

  it("notices the runs of other tabs, in both protocols", async () => {
    const { server } = await setUp();
    const [mine, other] = [await open(server), await open(server)];
    await other.chat.submit(userInput("One"));
    await mine.shows(...["Before", "One"].flatMap(turn));
    await wire(server.connection).start("Two");
    for (const tab of [mine, other]) await tab.shows(...["Before", "One", "Two"].flatMap(turn));
  });
});
