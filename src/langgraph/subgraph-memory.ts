import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { checkpointIdOf, configOf, namespaceOf } from "./tuples.js";

// When a run is continued, LangGraph tells every subgraph of its first step to resume. A subgraph with memory of its
// own then loads its last checkpoint and ignores its input, even if that checkpoint is from an earlier call. Only the
// saver sees both the flag and the checkpoint, so it clears the flag, as LangGraph itself does for a replay.

const RESUMING = "__pregel_resuming";

export function resumesSubgraph(config: RunnableConfig): boolean {
  return config.configurable?.[RESUMING] === true && namespaceOf(config) !== "" && checkpointIdOf(config) === undefined;
}

/** Makes a subgraph take its input, unless `last` is a checkpoint of the very call that is being continued. */
export async function correctResumption(
  saver: Pick<BaseCheckpointSaver, "getTuple">,
  config: RunnableConfig,
  last: CheckpointTuple,
): Promise<void> {
  const { configurable = {} } = config;
  const callers = Object.entries<string>(configurable.checkpoint_map ?? {});
  // The map lists the enclosing graphs from the outermost in.
  const [ns, callerId] = callers.findLast(([each]) => each !== configurable.checkpoint_ns) ?? [];
  if (ns === undefined) return;
  const lastCallerId = last.metadata?.parents?.[ns];
  // After `updateState` the same call goes on under a new checkpoint.
  for (let id = callerId; id !== undefined; ) {
    if (id === lastCallerId) return;
    const caller = await saver.getTuple(configOf(configurable.thread_id, ns, id));
    id = caller?.metadata?.source === "update" ? checkpointIdOf(caller.parentConfig) : undefined;
  }
  configurable[RESUMING] = false;
}
