import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, CheckpointListOptions, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { isReplay, isResuming, takeInputInstead } from "../pregel/index.js";
import { checkpointIdOf, configOf, namespaceOf } from "./tuples.js";

// When a run is continued, LangGraph tells every subgraph of its first step to resume. A subgraph with memory of its
// own then loads its last checkpoint and ignores its input, even if that checkpoint is from an earlier call. Only the
// saver sees both the flag and the checkpoint, so it clears the flag, as LangGraph itself does for a replay.

/** In `configurable`: a function that may replace the checkpoint from which a subgraph takes new input. */
export const BEFORE_SUBGRAPH_INPUT = "__edge_before_subgraph_input";

/** A subgraph's memory of its earlier calls, as the run wants it. */
export async function memoryFor(config: RunnableConfig, last: CheckpointTuple): Promise<CheckpointTuple> {
  return (await config.configurable?.[BEFORE_SUBGRAPH_INPUT]?.(last)) ?? last;
}

/** Whether a listing is LangGraph's search for a subgraph's memory, in a run that starts from a fork. */
export function rewindsSubgraph(config: RunnableConfig, { before, limit }: CheckpointListOptions): boolean {
  return isReplay(config) && before !== undefined && limit === 1;
}

/** Makes a subgraph take its input, unless `last` is a checkpoint of the very call that is being continued. */
export async function startingPoint(
  saver: Pick<BaseCheckpointSaver, "getTuple">,
  config: RunnableConfig,
  last: CheckpointTuple,
): Promise<CheckpointTuple> {
  if (namespaceOf(config) === "" || checkpointIdOf(config) !== undefined) return last;
  const { configurable = {} } = config;
  const callers = Object.entries<string>(configurable.checkpoint_map ?? {});
  // The map lists the enclosing graphs from the outermost in.
  const [ns, callerId] = callers.findLast(([each]) => each !== configurable.checkpoint_ns) ?? [];
  if (ns === undefined) return last;
  const lastCallerId = last.metadata?.parents?.[ns];
  if (!isResuming(config)) return callerId === lastCallerId ? last : memoryFor(config, last);
  // After `updateState` the same call goes on under a new checkpoint.
  for (let id = callerId; id !== undefined; ) {
    if (id === lastCallerId) return last;
    const caller = await saver.getTuple(configOf(configurable.thread_id, ns, id));
    id = caller?.metadata?.source === "update" ? checkpointIdOf(caller.parentConfig) : undefined;
  }
  takeInputInstead(config);
  return memoryFor(config, last);
}
