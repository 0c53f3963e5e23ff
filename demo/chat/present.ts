// Turns stored values into what the page shows. A thread may come from a file, so no value's shape is trusted.

import { BaseMessage } from "@langchain/core/messages";
import type { CheckpointTuple } from "@langchain/langgraph/web";
import type { ThreadInfo } from "langgraph-checkpoint-edge";
import { z } from "zod";
import { type Cut, CUTS, LIMITS, type MessageView, type Recovery, type ThreadSummary, type ThreadView } from "./api.js";

const MAX_TEXT = 20_000;
const MAX_ITEMS = 30;

const ROLES = new Map<unknown, MessageView["role"]>([
  ["human", "user"],
  ["ai", "assistant"],
  ["tool", "tool"],
]);

const TASK = z.object({
  title: z.string().max(300),
  total: z.number().int().min(1),
  done: z.array(z.string().max(300)).max(MAX_ITEMS),
});
const RECOVERY = z.object({ step: z.number(), messages: z.number(), lastMessageId: z.string() });

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function fieldsOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** Stands in for what JSON cannot hold, and for LangChain's long form of a message. */
function readable(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  if (BaseMessage.isInstance(original)) {
    const { role, text, calls } = presentMessage(original);
    return { role, text, ...(calls.length > 0 && { calls }) };
  }
  if (typeof value === "bigint") return String(value);
  if (value instanceof Map || value instanceof Set) return [...value];
  return ArrayBuffer.isView(value) ? `(${value.byteLength} bytes)` : value;
}

function textOf(value: unknown, indent = 0): string {
  return typeof value === "string" ? value : (JSON.stringify(value, readable, indent) ?? "");
}

/** Any value as text of a bounded length. */
export function show(value: unknown, indent = 0): string {
  return clip(textOf(value, indent), MAX_TEXT);
}

export function messagesOf(tuple: CheckpointTuple | undefined): unknown[] {
  return listOf(tuple?.checkpoint.channel_values.messages);
}

export function idOf(message: unknown): string {
  return show(fieldsOf(message).id);
}

export function stepOf(tuple: CheckpointTuple | undefined): number {
  const step = tuple?.metadata?.step;
  return Number.isSafeInteger(step) ? Number(step) : -1;
}

function cutOf({ stopped, cut }: Record<string, unknown>): Cut | undefined {
  return stopped === true ? "stopped" : (Object.keys(CUTS) as Cut[]).find((known) => known === cut);
}

export function presentMessage(message: unknown): MessageView {
  const { type, name, content = message, tool_calls, response_metadata } = fieldsOf(message);
  // Protocol v2 stores a reply's calls and reasoning among its blocks.
  const isShown = (block: unknown): boolean => !/^(tool_call|reasoning)/.test(show(fieldsOf(block).type));
  const blocks = Array.isArray(content)
    ? content.filter(isShown).map((block) => fieldsOf(block).text ?? block)
    : [content];
  return {
    id: idOf(message),
    role: ROLES.get(type) ?? "other",
    name: clip(show(name), 100),
    text: blocks.map((block) => (BaseMessage.isInstance(block) ? "" : textOf(block))).join(""),
    cut: cutOf(fieldsOf(response_metadata)),
    calls: listOf(tool_calls)
      .slice(0, MAX_ITEMS)
      .map(fieldsOf)
      .map((call) => ({ name: clip(show(call.name), 100), args: show(call.args) })),
  };
}

export function presentQuestion({ id, value }: { id: string; value: unknown }): ThreadView["questions"][number] {
  const fields = Object.entries(typeof value === "object" ? fieldsOf(value) : { question: value });
  return { id: show(id), fields: fields.slice(0, MAX_ITEMS).map(([name, field]) => [clip(name, 100), textOf(field)]) };
}

export function taskOf(tuple: CheckpointTuple | undefined): ThreadView["task"] {
  return TASK.safeParse(tuple?.checkpoint.channel_values.task).data ?? null;
}

export function titleOf(thread: ThreadInfo | undefined): string {
  const title = thread?.metadata.title;
  return (typeof title === "string" && clip(title.trim(), LIMITS.title)) || "Untitled";
}

export function presentThread(thread: ThreadInfo): ThreadSummary {
  const { threadId, updatedAt, metadata } = thread;
  const conflictOf = typeof metadata.conflictOf === "string" ? metadata.conflictOf : undefined;
  return { id: threadId, title: titleOf(thread), updatedAt: updatedAt.getTime(), conflictOf };
}

export function recoveryOf(thread: ThreadInfo | undefined): Recovery | null {
  return RECOVERY.safeParse(thread?.metadata.recovery).data ?? null;
}
