// A later LangGraph may rename a private part. That must be an error, and not a check that stops checking.
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { chain, THREAD } from "../support/runs.js";

const compile = (work = null) => chain({ a: work }).compile({ checkpointer: new InMemorySaver() });
const unavailable = (part) => ({ code: "unavailable", message: expect.stringContaining(part) });

it.each([
  ["_validateInput", (graph) => (graph._validateInput = undefined)],
  ["_validateContext", (graph) => (graph._validateContext = undefined)],
  ["_inputDefinition", (graph) => (graph.builder._inputDefinition = undefined)],
  ["_inputDefinition", (graph) => (graph.builder = undefined)],
  ["lc_graph_name", (graph) => (graph.channels = { ...graph.channels, log: { isAvailable: () => true } })],
  ["triggers", (graph) => (graph.nodes.a.triggers = undefined)],
  ["branch:to:", (graph) => delete graph.channels["branch:to:a"]],
])("refuses to run a graph without %s", async (part, rename) => {
  const graph = compile();
  rename(graph);
  await expect(durableThread(graph, THREAD).invoke({ log: [] })).rejects.toMatchObject(unavailable(part));
});

it("refuses a state that the graph has not read from the saver it was handed", async () => {
  const graph = compile((config) => interrupt(config, "?"));
  const thread = durableThread(graph, THREAD);
  await thread.invoke({ log: [] });
  const getState = graph.getState.bind(graph);
  graph.getState = ({ configurable: { thread_id } }) => getState({ configurable: { thread_id } });
  await expect(thread.status()).rejects.toMatchObject(unavailable("saver"));
});

it("refuses to interrupt a task whose scratchpad it cannot find", async () => {
  const renamed = ({ configurable }) => ({ configurable: { ...configurable, __pregel_scratchpad: undefined } });
  const graph = compile((config) => interrupt(renamed(config), "?"));
  await expect(durableThread(graph, THREAD).invoke({ log: [] })).rejects.toMatchObject(unavailable("scratchpad"));
});
