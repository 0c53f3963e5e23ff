// What the stores of the three runtimes have in common.
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointTuple,
} from "@langchain/langgraph-checkpoint";
import type { EdgeSaver, EdgeSaverOptions } from "langgraph-checkpoint-edge";
import { randomFor } from "../../test/support/prose.js";
import type { Store } from "./player.js";

export const ENCRYPTED: EdgeSaverOptions = { encryption: { key: randomFor(5).bytes(32) } };

export function edgeStore(saver: () => EdgeSaver): Store {
  return { saver, bytes: async () => (await saver().usage()).bytes };
}

/** Keeps a reference to each thread's last checkpoint and stores nothing, so what remains is LangGraph's own time. */
export class LimitSaver extends BaseCheckpointSaver {
  readonly #last = new Map<unknown, CheckpointTuple>();

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    return this.#last.get(config.configurable?.thread_id);
  }

  async put(parent: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<RunnableConfig> {
    const thread_id: unknown = parent.configurable?.thread_id;
    const config = { configurable: { thread_id, checkpoint_ns: "", checkpoint_id: checkpoint.id } };
    this.#last.set(thread_id, { config, checkpoint, metadata, pendingWrites: [] });
    return config;
  }

  async *list(): AsyncGenerator<CheckpointTuple> {
    yield* this.#last.values();
  }

  async putWrites(): Promise<void> {}

  async deleteThread(threadId: string): Promise<void> {
    this.#last.delete(threadId);
  }
}

export function limitStore(): Store {
  const saver = new LimitSaver();
  return { saver: () => saver, bytes: async () => 0 };
}

/** The size of the keys and values in the two tables that both SQL peers have. */
export const PEER_BYTES_QUERY = `SELECT
  (SELECT sum(length(thread_id || checkpoint_ns || checkpoint_id || coalesce(parent_checkpoint_id, '') || type)
    + length(checkpoint) + length(metadata)) FROM checkpoints) +
  (SELECT sum(length(thread_id || checkpoint_ns || checkpoint_id || task_id || idx || channel || type)
    + length(value)) FROM writes) AS bytes`;

/** The size of all the strings and bytes in a value. With `keys`, the names of its fields count too. */
export function sizeOf(value: unknown, { keys }: { keys: boolean }): number {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length;
  if (typeof value !== "object" || value === null) return 0;
  const named = keys && !Array.isArray(value);
  return Object.entries(value).reduce((sum, [key, part]) => sum + (named ? key.length : 0) + sizeOf(part, { keys }), 0);
}
