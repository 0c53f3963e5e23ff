import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph/web";
import type { Checkpoint, ThreadState, ThreadTask } from "@langchain/langgraph-sdk";
import { toJson } from "./json.js";

// The shapes that LangGraph's clients expect of a state and its parts.

/** An error of a run or a task, without its stack. */
export function errorJson(error: unknown): { error: string; message: string } {
  const { name, message } = (error ?? {}) as Partial<Error>;
  return { error: name ?? "Error", message: message ?? toJson(error) };
}

/** Only the keys that locate a checkpoint, since the rest of a config may be private. */
export function checkpointJson(config: RunnableConfig | undefined): Checkpoint | null {
  const { thread_id, checkpoint_id, checkpoint_ns, checkpoint_map } = config?.configurable ?? {};
  if (!thread_id || !checkpoint_id) return null;
  return { thread_id, checkpoint_id, checkpoint_ns: checkpoint_ns ?? "", checkpoint_map: checkpoint_map ?? null };
}

/** A task's error is JSON in a string, which `useStream` makes an Error of. */
function taskErrorJson(failure: unknown): string {
  const { error: name, message } = errorJson(failure);
  return toJson({ message, name });
}

function taskJson({ id, name, error, interrupts, path, state, result }: StateSnapshot["tasks"][number]): ThreadTask {
  const snapshot = state && "values" in state ? state : undefined;
  const { thread_id, checkpoint_ns } = (state as RunnableConfig | undefined)?.configurable ?? {};
  return {
    id,
    name,
    error: error == null ? null : taskErrorJson(error),
    interrupts,
    path,
    checkpoint: thread_id ? { thread_id, checkpoint_ns } : null,
    state: snapshot ? stateJson(snapshot) : null,
    result: result ?? null,
  } as ThreadTask;
}

export function stateJson(state: StateSnapshot): ThreadState {
  return {
    values: state.values,
    next: state.next,
    tasks: state.tasks.map(taskJson),
    metadata: state.metadata as ThreadState["metadata"],
    created_at: state.createdAt ?? null,
    checkpoint: checkpointJson(state.config) as Checkpoint,
    parent_checkpoint: checkpointJson(state.parentConfig),
  };
}
