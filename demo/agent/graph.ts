import { AIMessage, type ToolCall } from "@langchain/core/messages";
import { ToolInputParsingException } from "@langchain/core/tools";
import { END, type LangGraphRunnableConfig, START, StateGraph } from "@langchain/langgraph/web";
import { type EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { askModel, type Endpoint } from "./model.js";
import { openCalls, promptOf, resultOf } from "./prompt.js";
import { ChatState, type State, type Update } from "./state.js";
import { tools } from "./tools.js";
import { planDay, planTrip } from "./trip.js";

/** A model that calls tools for ever is stopped after this many calls in one turn. */
const MAX_CALLS = 20;
/** Each call may be a slow task, which takes a step for each of up to 30 days. */
const MAX_STEPS = 1000;

type Step = (state: State, config: LangGraphRunnableConfig) => Promise<Update>;

function nextCall({ messages }: State): ToolCall | undefined {
  const lastSpoken = messages.findLastIndex(({ type }) => type !== "tool");
  return openCalls(messages, lastSpoken)[0];
}

/** Makes one call in a step, so that a call that has finished is never made again. */
async function callTool(state: State, config: LangGraphRunnableConfig): Promise<Update> {
  const call = nextCall(state);
  if (!call) return {};
  const tool = tools.find(({ name }) => name === call.name);
  try {
    return { messages: [resultOf(call, tool ? await tool.invoke(call.args, config) : "There is no such tool.")] };
  } catch (error) {
    if (error instanceof ToolInputParsingException) return { messages: [resultOf(call, error.message)] };
    throw error;
  }
}

async function workOnTrip(state: State, { signal }: LangGraphRunnableConfig): Promise<Update> {
  const call = nextCall(state);
  if (!call) return {};
  const { data: trip, error } = planTrip.schema.safeParse(call.args);
  if (error) return { messages: [resultOf(call, "It takes a city, and from 1 to 30 days.")] };

  const before = state.task?.done ?? [];
  const done = [...before, await planDay(before.length, signal)];
  if (done.length < trip.days) return { task: { title: `Planning ${trip.city}`, total: trip.days, done } };
  return { task: null, messages: [resultOf(call, done.join("\n"))] };
}

/** The state alone says what comes next, so a fork can start from any checkpoint. */
function route(state: State): "model" | "tool" | "trip" | typeof END {
  const call = nextCall(state);
  if (call) return call.name === planTrip.name ? "trip" : "tool";
  const last = state.messages.at(-1);
  return !last || last.type === "ai" ? END : "model";
}

function isGoingInCircles({ messages }: State): boolean {
  const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
  return turn.filter(({ type }) => type === "tool").length >= MAX_CALLS;
}

/** Notes in the state which step is the first after a crash, so that the page can say so. */
function noted(step: Step): Step {
  return async (state, config) => {
    const { configurable, executionInfo, metadata } = config;
    const update = await step(state, config);
    const from: string | undefined = configurable?.recovered_from;
    if (from === undefined || from === state.recovery?.from) return update;
    // If the crashed step's result was already saved, this is the step after it, and nothing is done again.
    const wasReply = from === executionInfo?.checkpointId && metadata?.langgraph_node === "model";
    return { ...update, recovery: { from, wasReply, afterId: state.messages.at(-1)?.id } };
  };
}

/**
 * The one graph of the demo. Only the saver differs between the browser, the Durable Object and D1. With no endpoint, the
 * model is scripted.
 */
export function createGraph(saver: EdgeSaver, endpoint: () => Endpoint | undefined) {
  const reply: Step = async (state, config) => ({
    messages: isGoingInCircles(state)
      ? new AIMessage(`I have made ${MAX_CALLS} tool calls without reaching an answer, so I am stopping here.`)
      : await askModel(endpoint(), promptOf(state.messages), config),
    // A slow task that was superseded must not go on in the next one.
    ...(state.task && { task: null }),
  });
  return new StateGraph(ChatState)
    .addNode("model", noted(reply))
    .addNode("tool", noted(callTool))
    .addNode("trip", noted(workOnTrip))
    .addConditionalEdges(START, route)
    .addConditionalEdges("model", route)
    .addConditionalEdges("tool", route)
    .addConditionalEdges("trip", route)
    .compile({ checkpointer: saver, store: new EdgeStore(saver) })
    .withConfig({ recursionLimit: MAX_STEPS });
}
