import type { CheckpointTuple } from "@langchain/langgraph/web";
import type { EdgeSaver } from "langgraph-checkpoint-edge";
import type { PrunePreview } from "./api.js";
import { idOf, messagesOf } from "./present.js";
import { Refusal } from "./refusal.js";

/** Reading every snapshot of a long thread would take the very time that the saver avoids. */
const MOST_READ = { checkpoints: 1000, messages: 100_000 };

export function configOf(threadId: string, checkpointId?: string): { configurable: Record<string, unknown> } {
  return { configurable: { thread_id: threadId, checkpoint_ns: "", checkpoint_id: checkpointId } };
}

/** A thread's checkpoints, newest first, as far as they can be read in a moment. */
async function* newestOf(saver: EdgeSaver, threadId: string): AsyncGenerator<CheckpointTuple> {
  let messages = 0;
  for await (const tuple of saver.list(configOf(threadId), { limit: MOST_READ.checkpoints })) {
    yield tuple;
    messages += messagesOf(tuple).length;
    if (messages > MOST_READ.messages) return;
  }
}

export async function previewPrune(saver: EdgeSaver, threadId: string, keepLast: number): Promise<PrunePreview> {
  const { checkpoints } = await saver.usage(threadId);
  const [kept, lost] = [new Set<string>(), new Set<string>()];
  let read = 0;
  for await (const tuple of newestOf(saver, threadId)) {
    const ids = read++ < keepLast ? kept : lost;
    for (const id of messagesOf(tuple).map(idOf)) if (!kept.has(id)) ids.add(id);
  }
  return { checkpoints: Math.max(0, checkpoints - keepLast), messages: lost.size, partial: read < checkpoints };
}

/** The checkpoint at which a run began with the first `count` of these messages. */
export async function findTurn(
  saver: EdgeSaver,
  threadId: string,
  messages: unknown[],
  count: number,
): Promise<string> {
  for await (const tuple of saver.list(configOf(threadId), { filter: { source: "input" } })) {
    const had = messagesOf(tuple);
    if (had.length === count && idOf(had.at(-1)) === idOf(messages[count - 1])) return tuple.checkpoint.id;
  }
  throw new Refusal("missing", "The checkpoint before that message has been pruned, so no branch can start there.");
}
