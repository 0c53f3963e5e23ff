import type { Send } from "@langchain/langgraph/web";
import { type Checkpoint, type CheckpointTuple, INTERRUPT, TASKS } from "@langchain/langgraph-checkpoint";
import { LIST } from "../codec/tags.js";
import { GOTO_PREFIX } from "./internals.js";

// What a checkpoint shows of its tasks without the graph. A saver's bundle has this file.

/** The task id of writes that come from the caller. LangGraph applies them whenever it loads their checkpoint. */
export const CALLER_TASK: string = "00000000-0000-0000-0000-000000000000";

/** The nodes that a checkpoint with these values would start. */
export function triggeredNodes(values: Readonly<Record<string, unknown>>): string[] {
  const sent = ([values[TASKS] ?? []].flat(2) as Send[]).flatMap((send) => send?.node ?? []);
  const pulled = Object.keys(values).flatMap((name) =>
    name.startsWith(GOTO_PREFIX) ? name.slice(GOTO_PREFIX.length) : [],
  );
  return [...sent, ...pulled];
}

/** Whether a checkpoint may have a task to run. It errs only for a join that some of its nodes never reach. */
export function hasWorkLeft({ checkpoint: { channel_values: values } }: Pick<CheckpointTuple, "checkpoint">): boolean {
  const isJoined = ([name, seen]: [string, unknown]): boolean =>
    name.startsWith("join:") && [seen].flat(2).some(Boolean);
  return "__start__" in values || triggeredNodes(values).length > 0 || Object.entries(values).some(isJoined);
}

/** Whether a checkpoint's values, in their stored form, have more than empty lists in the place of its Sends. */
export function mayHaveSends(stored: Readonly<Record<string, unknown>>): boolean {
  return [stored[TASKS] ?? []].flat(2).some((part) => part !== LIST);
}

/**
 * Whether the last run to be resumed began with the last step of `node`, and `channel` is as it was then. LangGraph
 * notes the versions that a resumed run has found as seen by `INTERRUPT`.
 */
export function wasResumedAt({ versions_seen, channel_versions }: Checkpoint, node: string, channel: string): boolean {
  const found = versions_seen[INTERRUPT];
  const trigger = GOTO_PREFIX + node;
  return (
    !!found?.[trigger] &&
    found[trigger] === versions_seen[node]?.[trigger] &&
    found[channel] === channel_versions[channel]
  );
}
