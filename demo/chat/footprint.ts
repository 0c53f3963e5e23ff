import type { CheckpointTuple } from "@langchain/langgraph/web";
import type { EdgeSaver } from "langgraph-checkpoint-edge";
import type { Footprint, PrunePreview } from "./api.js";
import { configOf } from "./history.js";
import { idOf, messagesOf, stepOf } from "./present.js";

/** Reading every snapshot of a long thread would take the very time that the saver avoids. */
const MOST_READ = { checkpoints: 1000, messages: 100_000 };

const encoder = new TextEncoder();

function jsonBytes(value: unknown): number {
  return encoder.encode(JSON.stringify(value, (_, field) => (typeof field === "bigint" ? String(field) : field)))
    .length;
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

/** What a thread takes, and what it would take if each checkpoint were stored whole, as JSON. */
export async function readFootprint(saver: EdgeSaver, threadId: string): Promise<Footprint> {
  const { bytes, checkpoints } = await saver.usage(threadId);
  const sizes = new Map<string, number>();
  const messageBytes = (message: unknown): number => {
    const id = idOf(message);
    const size = (id && sizes.get(id)) || jsonBytes(message);
    sizes.set(id, size);
    return size;
  };

  let total = 0;
  let left = checkpoints;
  let oldest = { size: 0, step: 0 };
  for await (const tuple of newestOf(saver, threadId)) {
    const { checkpoint, metadata, pendingWrites } = tuple;
    const rest = { ...checkpoint, channel_values: { ...checkpoint.channel_values, messages: [] } };
    const messages = messagesOf(tuple).reduce((sum: number, message) => sum + messageBytes(message), 0);
    oldest = { size: jsonBytes([rest, metadata, pendingWrites]) + messages, step: stepOf(tuple) };
    total += oldest.size;
    left--;
  }
  // The older ones are taken to have grown evenly from nothing at step 0.
  const estimated = left > 0;
  if (estimated) total += left * oldest.size * (1 - left / (2 * Math.max(oldest.step, left)));
  return { checkpoints, storedBytes: bytes, snapshotBytes: Math.round(total), estimated };
}
