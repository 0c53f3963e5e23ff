// One script drives this package's server and LangChain's embed server through the stock Client.
import { AIMessage } from "@langchain/core/messages";
import { MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect, it } from "vitest";
import { embedClient } from "../support/embed.js";
import { collect } from "../support/runs.js";
import { payTool } from "../support/scripted-model.js";
import { chatAgent, clientOf, userInput } from "../support/server.js";

function graphsOn(checkpointer) {
  const call = () => new AIMessage({ content: "", tool_calls: [{ id: "call", name: "pay", args: { amount: 20 } }] });
  const payer = new StateGraph(MessagesAnnotation)
    .addNode("model", () => ({ messages: [call()] }))
    .addNode("tools", new ToolNode([payTool(({ amount }) => `Paid ${amount}.`)]))
    .addEdge(START, "model")
    .addEdge("model", "tools");
  return { agent: chatAgent().compile({ checkpointer }), payer: payer.compile({ checkpointer }) };
}

/** Each step gets a Client and a new thread, and notes what it is told. */
const SCRIPT = {};
const stream = ({ runs }, id, text, more = {}, assistant = "agent") =>
  collect(runs.stream(id, assistant, { input: text && userInput(text), ...more }));

const MODES = [
  "values",
  "updates",
  "messages",
  "messages-tuple",
  "custom",
  "debug",
  "tasks",
  "checkpoints",
  "tools",
  "events",
];
for (const streamMode of MODES) {
  SCRIPT[`the mode ${streamMode}`] = async (client, id, note) => {
    note("frames", await stream(client, id, "Hello", { streamMode }));
    note("frames", await stream(client, id, "research it", { streamMode }));
    note("frames", await stream(client, id, "research it", { streamMode, streamSubgraphs: true }));
    note("frames", await stream(client, id, "Pay", { streamMode }, "payer"));
    note("frames", await stream(client, id, "pay", { streamMode }));
    note("frames", await stream(client, id, null, { streamMode, command: { resume: "yes" } }));
  };
}

Object.assign(SCRIPT, {
  async threads({ threads }, id, note) {
    note("thread", await threads.get(id));
    note("thread", await threads.update(id, { metadata: { title: "Trip", owner: "ada" } }));
    const other = await threads.create({
      threadId: "0a000000-0000-4000-8000-000000000000",
      metadata: { owner: "ada" },
    });
    note("thread", other);
    note("state", await threads.getState(id));
    note("history", await threads.getHistory(id));
    const search = async (query) => note("threads", await threads.search({ metadata: { owner: "ada" }, ...query }));
    await search({ sortBy: "created_at", sortOrder: "asc" });
    await search({ limit: 1, offset: 1 });
    await threads.delete(other.thread_id);
    await search({});
  },
  async "state and history"(client, id, note) {
    const { threads } = client;
    await stream(client, id, "Hello", { metadata: { topic: "greeting" } });
    await stream(client, id, "Again");
    note("thread", await threads.get(id));
    note("state", await threads.getState(id));
    const history = await threads.getHistory(id);
    note("history", history);
    const { checkpoint } = history[3];
    note("state", await threads.getState(id, checkpoint));
    note("state", await threads.getState(id, checkpoint.checkpoint_id));
    note("history", await threads.getHistory(id, { limit: 2, before: checkpoint.checkpoint_id }));
    note("history", await threads.getHistory(id, { metadata: { source: "input" } }));
    note(
      "update",
      await threads.updateState(id, { values: { messages: [{ type: "ai", content: "Edited" }] }, asNode: "model" }),
    );
    note(
      "update",
      await threads.updateState(id, { values: { messages: [{ type: "ai", content: "Forked" }] }, checkpoint }),
    );
    note("history", await threads.getHistory(id));
  },
  async "an interrupt in a subgraph"(client, id, note) {
    note("frames", await stream(client, id, "research it?", { streamMode: ["updates", "values"] }));
    const state = await client.threads.getState(id);
    note("state", state);
    note("state", await client.threads.getState(id, undefined, { subgraphs: true }));
    note("history", await client.threads.getHistory(id, { checkpoint: state.tasks[0].checkpoint }));
    note(
      "frames",
      await stream(client, id, null, { command: { resume: { [state.tasks[0].interrupts[0].id]: "yes" } } }),
    );
    note("history", await client.threads.getHistory(id));
  },
  async "breakpoints and commands"(client, id, note) {
    const streamMode = ["updates", "values"];
    note("frames", await stream(client, id, "Hello", { streamMode, interruptBefore: ["model"] }));
    note("state", await client.threads.getState(id));
    note("frames", await stream(client, id, null, { streamMode }));
    note(
      "frames",
      await stream(client, id, null, { streamMode, command: { update: userInput("More"), goto: "model" } }),
    );
    note("state", await client.threads.getState(id));
  },
  async forks(client, id, note) {
    await stream(client, id, "Hello");
    const { checkpoint, parent_checkpoint } = await client.threads.getState(id);
    await stream(client, id, "Two");
    note("frames", await stream(client, id, "Other", { checkpoint }));
    note("frames", await stream(client, id, null, { checkpointId: parent_checkpoint.checkpoint_id }));
    note("history", await client.threads.getHistory(id, { limit: 100 }));
  },
  async "a failure"(client, id, note) {
    note("frames", await stream(client, id, "fail"));
    note("state", await client.threads.getState(id));
  },
  async "a background run"({ runs }, id, note) {
    const streamMode = ["values", "updates"];
    const run = await runs.create(id, "agent", {
      input: userInput("Hello"),
      streamMode,
      multitaskStrategy: "reject",
      metadata: { a: 1 },
    });
    note("run", run);
    note("frames", await collect(runs.joinStream(id, run.run_id)));
    const next = await runs.create(id, "agent", { input: userInput("Again"), streamMode });
    note("joined", await collect(runs.joinStream(id, next.run_id, { streamMode: "updates" })));
    note("cancel", await runs.cancel(id, next.run_id));
    note("status", await runs.create(crypto.randomUUID(), "agent", { input: {} }).catch(({ status }) => status));
  },
  async "a stateless run"(client, _, note) {
    for (const text of ["Hello", "pay", "fail"]) {
      note("frames", await stream(client, null, text, { streamMode: ["values", "updates", "messages-tuple"] }));
    }
  },
});

/** Numbers the ids in the order of their first use, so that it still shows which are the same, and blanks the times. */
function withoutIdsAndTimes(results) {
  const numbers = new Map();
  const numberOf = (id) => `#${numbers.get(id) ?? numbers.set(id, numbers.size).get(id)}`;
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return JSON.parse(
    JSON.stringify(results, sorted)
      .replace(/(run-)?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(-out-\d|-tool-call(-\d+)?)?/g, numberOf)
      .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "time"),
  );
}

const without = (object, ...keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
const onFrames = (pattern, change) => (frames) =>
  frames.map((frame) => (pattern.test(frame.event) ? { ...frame, data: change(frame.data) } : frame));
const everywhere = (change) => (value) =>
  JSON.parse(JSON.stringify(value), (_, part) => (part?.constructor === Object ? change(part) : part));
const both = (change) => ({ ours: change, theirs: change });

const FRAMES = ["frames", "joined"];
const threadOfHost = ({ thread_id, metadata }) => ({ thread_id, metadata });

/** Every other difference, with its reason. `ours` and `theirs` take a side's results of these kinds to what both have. */
const DIFFERENCES = [
  // Its streams cannot be rejoined, so its frames have no ids.
  { kinds: FRAMES, ours: (frames) => frames.map((frame) => without(frame, "id")) },
  // A second metadata frame tells useStream that the run has restarted, so we never filter these frames out.
  { kinds: ["joined"], ours: (frames) => frames.slice(1) },
  // Before an error we send the saved state, which takes back the text of the node that failed.
  {
    kinds: ["frames"],
    ours: (frames) => frames.filter((_, i) => frames[i + 1]?.event !== "error" || frames[i - 1].event !== "values"),
  },
  // With subgraphs it leaks the short checkpoint events of protocol v2, which nobody asked for.
  {
    kinds: ["frames"],
    theirs: (frames) => frames.filter(({ event, data }) => !event.startsWith("checkpoints") || "values" in data),
  },
  // It labels runs with LangChain's hosting plan. We leave a run's config as it was on a retry, so it has no attempt.
  {
    kinds: ["frames"],
    theirs: everywhere((part) => without(part, "langgraph_host", "langgraph_plan", "langgraph_version", "run_attempt")),
  },
  // It sends the run's whole config, which may hold a graph's secrets. We send what locates the checkpoint.
  {
    kinds: ["frames"],
    theirs: everywhere((part) =>
      part.configurable && part.recursion_limit
        ? { configurable: without(part.configurable, "graph_id", "run_id") }
        : part,
    ),
  },
  // For the same reason, and because it is not kept once a run has ended, a run's record has no config.
  {
    kinds: ["run"],
    theirs: (run) => ({ ...run, kwargs: { subgraphs: false, ...without(run.kwargs, "config", "temporary") } }),
  },
  // We take a message's metadata from LangGraph's messages mode, which adds the model's tags.
  {
    kinds: ["frames"],
    ours: onFrames(
      /^messages\/metadata/,
      everywhere((part) => without(part, "tags")),
    ),
  },
  // We always stream messages, which gives a node's message its id before the reducer would.
  {
    kinds: ["frames"],
    ...both(
      onFrames(
        /^events/,
        everywhere((part) => (part.type && "content" in part ? without(part, "id") : part)),
      ),
    ),
  },
  // We give LangGraph an answer by its interrupt's id, so that a recovery cannot apply it to the next interrupt.
  {
    kinds: ["frames"],
    ours: onFrames(
      /^events/,
      everywhere((part) => (part.resume ? { ...part, resume: Object.values(part.resume)[0] } : part)),
    ),
  },
  // As on LangChain's full server, a node's config has its assistant and its thread's metadata.
  {
    kinds: ["frames"],
    ours: everywhere((part) => (part.graph_id && part.run_id ? without(part, "assistant_id", "title") : part)),
  },
  // And a checkpoint has the id and the metadata of its run.
  {
    kinds: ["frames", "state", "history"],
    ours: everywhere((part) => (part.source && part.parents ? without(part, "run_id", "topic") : part)),
  },
  // It returns a thread as its host's list has it. We add the other fields of the SDK's Thread.
  { kinds: ["thread"], ours: threadOfHost },
  { kinds: ["threads"], ours: (threads) => threads.map(threadOfHost) },
];

async function play(step, client, side) {
  const results = [];
  const { thread_id } = await client.threads.create({ metadata: { title: "New" } });
  await step(client, thread_id, (kind, result) => {
    const rules = DIFFERENCES.filter((rule) => rule.kinds.includes(kind) && rule[side]);
    results.push({ [kind]: rules.reduce((value, rule) => rule[side](value), structuredClone(result)) });
  });
  return withoutIdsAndTimes(results);
}

it.each(Object.keys(SCRIPT))("agrees with the embed server on %s", async (name) => {
  const ours = await play(SCRIPT[name], clientOf(agentServer(graphsOn(new InMemorySaver()))), "ours");
  const checkpointer = new MemorySaver();
  const theirs = await play(SCRIPT[name], embedClient(graphsOn(checkpointer), checkpointer), "theirs");
  expect(ours).toEqual(theirs);
});
