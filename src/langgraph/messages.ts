import type { BaseMessage } from "@langchain/core/messages";
import * as messages from "@langchain/core/messages";
import { FIRST_MESSAGE } from "../codec/tags.js";
import { defineOwn, type Fields, setOwn, type TypeCodec } from "../codec/type-codec.js";

type MessageClass = new (fields: never) => BaseMessage;

/** In the order of their tags: each class with its `type`, and whether it is a chunk. */
const CLASSES: readonly (readonly [MessageClass, type: string, chunk?: true])[] = [
  [messages.HumanMessage, "human"],
  [messages.AIMessage, "ai"],
  [messages.ToolMessage, "tool"],
  [messages.SystemMessage, "system"],
  [messages.ChatMessage, "generic"],
  [messages.FunctionMessage, "function"],
  [messages.RemoveMessage, "remove"],
  [messages.HumanMessageChunk, "human", true],
  [messages.AIMessageChunk, "ai", true],
  [messages.ToolMessageChunk, "tool", true],
  [messages.SystemMessageChunk, "system", true],
  [messages.ChatMessageChunk, "generic", true],
  [messages.FunctionMessageChunk, "function", true],
];

function isEmptyRecord(value: unknown): boolean {
  if (typeof value !== "object" || value === null || value.constructor !== Object) return false;
  for (const _ in value) return false;
  return true;
}

/** Checks `lc_name` up the class chain, because `constructor.name` does not survive minification. */
function isChunk(message: BaseMessage): boolean {
  for (let type = message.constructor; type; type = Object.getPrototypeOf(type)) {
    if ((type as { lc_name?: () => string }).lc_name?.().endsWith("MessageChunk")) return true;
  }
  return false;
}

/** Whether the constructor restores this field by itself, so that it need not be stored. */
function isDefaultField(key: string, value: unknown, type: string, chunk: boolean): boolean {
  switch (key) {
    case "lc_serializable":
    case "lc_kwargs":
    case "lc_namespace":
    case "lc_direct_tool_output":
      return true;
    case "type":
      return value === type;
    case "additional_kwargs":
    case "response_metadata":
      return isEmptyRecord(value);
    case "tool_calls":
    case "invalid_tool_calls":
    case "tool_call_chunks":
      return type === "ai" && (chunk || key !== "tool_call_chunks") && Array.isArray(value) && value.length === 0;
    case "content":
      return false;
    default:
      return value === undefined;
  }
}

/** A message is stored by its live fields: `lc_kwargs`, which `toJSON` follows, misses those that were set later. */
function messageCodec(tag: number, Class: MessageClass, type: string, chunk: boolean): TypeCodec<Fields> {
  return {
    tag,
    prototype: Class.prototype,
    // For a subclass, or a message from another copy of @langchain/core.
    test: (value) => messages.BaseMessage.isInstance(value) && value.type === type && isChunk(value) === chunk,
    fields(message) {
      const fields: Fields = {};
      for (const key in message) if (!isDefaultField(key, message[key], type, chunk)) setOwn(fields, key, message[key]);
      return fields;
    },
    matches(message, { keys = [], values }, matches) {
      let i = 0;
      for (const key in message) {
        const value = message[key];
        if (i < keys.length && key === keys[i]) {
          const data = values[i++];
          if (!Object.is(value, data) && !matches(value, data)) return false;
        } else if (!isDefaultField(key, value, type, chunk)) return false;
      }
      return i === keys.length;
    },
    revive({ keys = [], values, depth }, revive) {
      // Constructors transform some of their arguments, so the fields are assigned afterwards.
      const message = new Class({ content: "" } as never) as unknown as Fields;
      const kwargs = message.lc_kwargs as Fields;
      for (let i = 0; i < keys.length; i++) {
        const key = keys[i] as string;
        const value = depth === 1 ? values[i] : revive(values[i]);
        // Assigning to a fixed property name is several times faster than to a computed one.
        if (key === "content") message.content = kwargs.content = value;
        else if (key === "id") message.id = kwargs.id = value;
        else if (key in Class.prototype) for (const target of [message, kwargs]) defineOwn(target, key, value);
        else message[key] = kwargs[key] = value;
      }
      return message;
    },
  };
}

export const MESSAGE_CODECS: readonly TypeCodec[] = CLASSES.map(([Class, type, chunk = false], index) =>
  messageCodec(FIRST_MESSAGE + index, Class, type, chunk),
);
