// A thread with a bit of everything, for the tests that move one.
import { Send, START, StateGraph } from "@langchain/langgraph/web";
import { text } from "./checkpoints.js";
import { deltaLog, Log, run, says, sequence } from "./graphs.js";
import { inTaskOrder } from "./versions.js";

export function pausingGraph(checkpointer) {
  const inner = sequence(Log, { x: says("x"), y: says("y") }).compile({ interruptBefore: ["y"] });
  const call = async (_, config) => ({ log: (await inner.invoke({ log: [] }, config)).log });
  return new StateGraph(deltaLog())
    .addNode("send", ({ n }) => ({ log: [n] }))
    .addNode("call", call)
    .addConditionalEdges(START, () => [0, 1, 2, 3, 4].map((n) => new Send("send", { n })))
    .addEdge("send", "call")
    .compile({ checkpointer });
}

/** Leaves a DeltaChannel, Sends, a fork, and a subgraph that is paused. */
export async function pauseThread(saver, threadId = "t") {
  const graph = pausingGraph(saver);
  for (const input of [{ log: [text(1)] }, null]) await graph.invoke(input, run(threadId));
  const { config } = await graph.getState(run(threadId));
  for (const word of ["abandoned", "fork"]) await graph.invoke({ log: [word] }, { ...config, durability: "sync" });
}

export async function resumeThread(saver, threadId = "t") {
  return inTaskOrder((await pausingGraph(saver).invoke(null, run(threadId))).log);
}

const TURN = [0, 1, 2, 3, 4, "x", "y"];

export const RESUMED = inTaskOrder([text(1), ...TURN, "fork", ...TURN]);
