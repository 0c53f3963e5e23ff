import type { CheckpointTuple } from "@langchain/langgraph/web";
import type { EdgeSaver } from "langgraph-checkpoint-edge";
import type { CheckpointDetail, TimelineEntry, TimelinePage } from "./api.js";
import { clip, idOf, messagesOf, presentMessage, show, stepOf, taskOf } from "./present.js";
import { Refusal } from "./refusal.js";

const PAGE = 30;
/** How many of a checkpoint's messages, changes and writes are shown. */
const SHOWN = 20;

export function configOf(threadId: string, checkpointId?: string): { configurable: Record<string, unknown> } {
  return { configurable: { thread_id: threadId, checkpoint_ns: "", checkpoint_id: checkpointId } };
}

function summarize(message: unknown): { kind: string; summary: string } {
  const { role, text, calls } = presentMessage(message);
  if (calls[0]) return { kind: "call", summary: calls[0].name };
  return { kind: role, summary: clip(text, 120) };
}

function labelOf(tuple: CheckpointTuple): { kind: string; summary: string } {
  const task = taskOf(tuple);
  const last = messagesOf(tuple).at(-1);
  if (tuple.metadata?.source === "input") return { kind: "input", summary: "A run begins" };
  if (tuple.metadata?.source === "update") return { kind: "update", summary: "An unfinished run is closed" };
  if (task) return { kind: "task", summary: task.done.at(-1) ?? task.title };
  return last === undefined ? { kind: "state", summary: "No messages" } : summarize(last);
}

function entryOf(tuple: CheckpointTuple): TimelineEntry {
  const parentId: string | null = tuple.parentConfig?.configurable?.checkpoint_id ?? null;
  return { id: tuple.checkpoint.id, parentId, step: stepOf(tuple), ...labelOf(tuple) };
}

export async function readTimeline(saver: EdgeSaver, threadId: string, before?: string): Promise<TimelinePage> {
  const entries: TimelineEntry[] = [];
  const options = { limit: PAGE + 1, before: before === undefined ? undefined : configOf(threadId, before) };
  for await (const tuple of saver.list(configOf(threadId), options)) entries.push(entryOf(tuple));
  return { entries: entries.slice(0, PAGE), more: entries.length > PAGE };
}

/** The application's own channels, other than the messages. */
function restOf(tuple: CheckpointTuple | undefined): Map<string, unknown> {
  const channels = Object.entries(tuple?.checkpoint.channel_values ?? {});
  return new Map(channels.filter(([name]) => !/^(messages$|__|branch:)/.test(name)));
}

function changesOf(tuple: CheckpointTuple, parent: CheckpointTuple | undefined): CheckpointDetail["changes"] {
  const onlyIn = (one: unknown[], other: unknown[], sign: "+" | "−"): CheckpointDetail["changes"] => {
    const ids = new Set(other.map(idOf));
    const messages = one.filter((message) => !ids.has(idOf(message))).slice(-SHOWN);
    return messages
      .map(summarize)
      .map(({ kind, summary }) => ({ sign, channel: "messages", text: `${kind}: ${summary}` }));
  };
  const [now, before] = [restOf(tuple), restOf(parent)];
  const changed = [...new Set([...now.keys(), ...before.keys()])]
    .filter((name) => show(now.get(name) ?? null) !== show(before.get(name) ?? null))
    .slice(0, SHOWN);
  return [
    ...onlyIn(messagesOf(parent), messagesOf(tuple), "−"),
    ...onlyIn(messagesOf(tuple), messagesOf(parent), "+"),
    ...changed.map((channel) => ({ sign: "~" as const, channel, text: show(now.get(channel), 2) })),
  ];
}

export async function readCheckpoint(saver: EdgeSaver, threadId: string, id: string): Promise<CheckpointDetail> {
  const tuple = await saver.getTuple(configOf(threadId, id));
  if (!tuple) throw new Refusal("missing", "That checkpoint no longer exists.");
  const entry = entryOf(tuple);
  const parent = entry.parentId === null ? undefined : await saver.getTuple(configOf(threadId, entry.parentId));
  const all = messagesOf(tuple);
  const messages = all.length > SHOWN ? [`(${all.length - SHOWN} earlier messages)`, ...all.slice(-SHOWN)] : all;
  return {
    ...entry,
    state: show({ ...Object.fromEntries(restOf(tuple)), messages }, 2),
    changes: changesOf(tuple, parent),
    writes: (tuple.pendingWrites ?? [])
      .slice(0, SHOWN)
      .map(([, channel, value]) => ({ channel, value: show(value, 2) })),
  };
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
