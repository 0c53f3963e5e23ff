import { AIMessage, type BaseMessage, SystemMessage, type ToolCall, ToolMessage } from "@langchain/core/messages";
import { ReplyError } from "./replies.js";

const INSTRUCTIONS = "You are a concise assistant. Use your tools where they help. You may answer in Markdown.";
const TURNS_IN_PROMPT = 20;
/** It bounds what one call costs, however the messages came into the thread. */
const CHARACTERS_IN_PROMPT = 200_000;

/** The calls of the message at `index` that no result follows. */
export function openCalls(messages: readonly BaseMessage[], index: number): ToolCall[] {
  const message = messages[index];
  const calls = (AIMessage.isInstance(message) && message.tool_calls) || [];
  const results = messages.slice(index + 1, index + 1 + calls.length).filter((next) => ToolMessage.isInstance(next));
  return calls.filter(({ id }) => results.every((result) => result.tool_call_id !== id));
}

export function resultOf({ id = "", name }: ToolCall, content: string): ToolMessage {
  return new ToolMessage({ tool_call_id: id, name, content });
}

function lengthOf(message: BaseMessage): number {
  return JSON.stringify([message.content, AIMessage.isInstance(message) && message.tool_calls]).length;
}

/** The last turns that fit. */
function recentOf(messages: readonly BaseMessage[]): BaseMessage[] {
  const questions = messages.flatMap(({ type }, index) => (type === "human" ? [index] : []));
  for (const start of [0, ...questions].slice(-TURNS_IN_PROMPT)) {
    const recent = messages.slice(start);
    if (recent.reduce((sum, message) => sum + lengthOf(message), 0) <= CHARACTERS_IN_PROMPT) return recent;
  }
  throw new ReplyError("This turn is too long for the model. Send a shorter message.");
}

/** A thread of version 0.1.0 can have calls without results, which a model's API would refuse. */
export function promptOf(messages: readonly BaseMessage[]): BaseMessage[] {
  const recent = recentOf(messages);
  const cancelled = (index: number): ToolMessage[] =>
    openCalls(recent, index).map((call) => resultOf(call, "Stopped."));
  return [new SystemMessage(INSTRUCTIONS), ...recent.flatMap((message, index) => [message, ...cancelled(index)])];
}
