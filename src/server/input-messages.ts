import { type BaseMessage, type BaseMessageLike, coerceMessageLikeToMessage } from "@langchain/core/messages";
import { isRecord } from "./http/plain-data.js";

// The messages in a client's input, under any field.

/** The message that LangChain would make of an object or of a pair such as ["ai", "Hello"], if any. */
export function asMessage(value: unknown): BaseMessage | undefined {
  try {
    return typeof value === "object" ? coerceMessageLikeToMessage(value as BaseMessageLike) : undefined;
  } catch {
    return undefined;
  }
}

/** The items of each field. A reducer takes one message or a list of them, and a graph's whole state may be such a list. */
export function itemsByField(input: unknown): unknown[][] {
  const fields = isRecord(input) ? [input, ...Object.values(input)] : [input];
  return fields.map((field) => (Array.isArray(field) ? field : [field]));
}

export function messagesIn(input: unknown): BaseMessage[] {
  return itemsByField(input).flatMap((items) => items.flatMap((item) => asMessage(item) ?? []));
}
