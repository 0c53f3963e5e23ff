import type { EdgeSaver } from "langgraph-checkpoint-edge";
import type { Footprint } from "./api.js";
import { configOf } from "./history.js";
import { idOf, messagesOf, stepOf } from "./present.js";

/** Measuring every snapshot of a long thread would take the very time and space that the saver avoids. */
const MEASURED = 60;

const encoder = new TextEncoder();

function jsonBytes(value: unknown): number {
  return encoder.encode(JSON.stringify(value, (_, field) => (typeof field === "bigint" ? String(field) : field)))
    .length;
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
  for await (const tuple of saver.list(configOf(threadId), { limit: MEASURED })) {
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
