import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph/web";
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";

/** What `durableThread` needs of a compiled graph, an agent or an entrypoint. */
export interface Graph {
  readonly checkpointer?: unknown;
  invoke(input: never, config?: never): Promise<unknown>;
  stream(input: never, config?: never): Promise<AsyncIterable<unknown>>;
  getState(config: RunnableConfig): unknown;
  getSubgraphsAsync?(namespace?: string, recurse?: boolean): AsyncIterable<[string, unknown]>;
}

/** The tasks that follow a checkpoint. The graph is handed the tuple, and DeltaChannels stay empty, to spare reads. */
export async function tasksAfter(graph: Graph, tuple: CheckpointTuple): Promise<StateSnapshot["tasks"]> {
  const reader = { getTuple: async () => tuple, getDeltaChannelHistory: async () => ({}) };
  // With a namespace, the graph would look for a subgraph of its own.
  const configurable = { ...tuple.config.configurable, checkpoint_ns: "", __pregel_checkpointer: reader };
  return ((await graph.getState({ configurable })) as StateSnapshot).tasks;
}
