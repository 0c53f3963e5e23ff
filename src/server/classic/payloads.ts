// The data of LangGraph's stream modes, in the shapes that its server sends.
import type { RunnableConfig } from "@langchain/core/runnables";
import { checkpointJson, errorJson } from "../http/shapes.js";

type Fields = Record<string, unknown>;

interface Task {
  readonly state?: RunnableConfig;
  readonly error?: unknown;
}

interface CheckpointPayload {
  readonly config?: RunnableConfig;
  readonly parentConfig?: RunnableConfig;
  readonly values: unknown;
  readonly metadata: unknown;
  readonly next: unknown;
  readonly tasks: readonly Task[];
}

/** An error's own fields may hold a whole request, with its headers. */
function withPlainError<T extends { readonly error?: unknown }>(data: T): object {
  return typeof data.error === "object" && data.error !== null ? { ...data, error: errorJson(data.error) } : data;
}

function taskPayload({ state, ...task }: Task): object {
  const { thread_id, checkpoint_ns } = state?.configurable ?? {};
  const checkpoint = thread_id && { thread_id, checkpoint_id: null, checkpoint_ns, checkpoint_map: null };
  return withPlainError({ ...task, checkpoint });
}

/** The rest of a config is left out, since a graph's own may hold secrets. */
function locator(config: RunnableConfig | undefined): Fields | undefined {
  const { thread_id, checkpoint_id, checkpoint_ns, checkpoint_map } = config?.configurable ?? {};
  return config && { configurable: { thread_id, checkpoint_id, checkpoint_ns, checkpoint_map } };
}

function debugCheckpoint({ config, parentConfig, tasks, ...rest }: CheckpointPayload): Fields {
  return {
    ...rest,
    tasks: tasks.map(taskPayload),
    config: locator(config),
    parent_config: locator(parentConfig),
    checkpoint: checkpointJson(config),
    parent_checkpoint: checkpointJson(parentConfig),
  };
}

export function payloadOf(mode: string, data: unknown): unknown {
  if (mode === "tasks") return taskPayload(data as Task);
  if (mode === "tools") return withPlainError(data as Task);
  if (mode === "checkpoints") {
    const { values, metadata, next } = data as CheckpointPayload;
    return { values, metadata, next };
  }
  if (mode !== "debug") return data;
  const { type, payload } = data as { type: string; payload: never };
  return { ...(data as Fields), payload: type === "checkpoint" ? debugCheckpoint(payload) : taskPayload(payload) };
}
