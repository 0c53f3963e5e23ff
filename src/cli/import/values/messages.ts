import type { BaseMessage } from "@langchain/core/messages";
import * as messages from "@langchain/core/messages";
import { defineOwn, type Fields } from "../../../codec/type-codec.js";

type MessageClass = new (fields: never) => BaseMessage;

const CLASSES: ReadonlyMap<unknown, MessageClass> = new Map(
  Object.entries({
    HumanMessage: messages.HumanMessage,
    AIMessage: messages.AIMessage,
    ToolMessage: messages.ToolMessage,
    SystemMessage: messages.SystemMessage,
    ChatMessage: messages.ChatMessage,
    FunctionMessage: messages.FunctionMessage,
    RemoveMessage: messages.RemoveMessage,
    HumanMessageChunk: messages.HumanMessageChunk,
    AIMessageChunk: messages.AIMessageChunk,
    ToolMessageChunk: messages.ToolMessageChunk,
    SystemMessageChunk: messages.SystemMessageChunk,
    ChatMessageChunk: messages.ChatMessageChunk,
    FunctionMessageChunk: messages.FunctionMessageChunk,
  }),
);

/** The class for each `type` of Python's. The type of a chunk is the name of its class. */
const TYPES: ReadonlyMap<unknown, string> = new Map(
  Object.entries({
    human: "HumanMessage",
    ai: "AIMessage",
    tool: "ToolMessage",
    system: "SystemMessage",
    chat: "ChatMessage",
    function: "FunctionMessage",
    remove: "RemoveMessage",
  }),
);

/** The standard blocks that hold a file, and the fields that JS names otherwise. */
const FILE_BLOCKS: readonly unknown[] = ["image", "audio", "video", "file", "text-plain"];
const FILE_FIELDS: ReadonlyMap<string, string> = new Map([
  ["base64", "data"],
  ["mime_type", "mimeType"],
  ["file_id", "fileId"],
]);

/** `undefined` if `kind` is neither the name nor the type of a message class. */
export function messageFrom(kind: unknown, fields: Fields): BaseMessage | undefined {
  const Class = CLASSES.get(TYPES.get(kind) ?? kind);
  if (!Class) return undefined;
  // Constructors transform some of their arguments, so the fields are assigned afterwards.
  const message = new Class({ content: "" } as never);
  for (const [key, value] of Object.entries(fields)) {
    // The class decides its type and methods, and keeps its blocks in `content`.
    if (key === "type" || key === "content_blocks" || key.startsWith("lc_") || key in Class.prototype) continue;
    for (const target of [message, message.lc_kwargs]) defineOwn(target, key, value);
  }
  if (fields.content_blocks && !fields.content)
    message.content = message.lc_kwargs.content = fields.content_blocks as never;
  return message;
}

function blockFromPython(block: Fields | null): unknown {
  // The older blocks, which have a `source_type`, are spelled alike in both languages.
  if (!block || !FILE_BLOCKS.includes(block.type) || "source_type" in block) return block;
  return Object.fromEntries(Object.entries(block).map(([key, value]) => [FILE_FIELDS.get(key) ?? key, value]));
}

/** Python writes None for a field that JS leaves out. */
export function messageFromPython(kind: unknown, fields: Fields): BaseMessage | undefined {
  const set = Object.entries(fields).filter(([key, value]) => value !== null && !(key === "example" && !value));
  const { content } = fields;
  return messageFrom(kind, {
    ...Object.fromEntries(set),
    ...(Array.isArray(content) && { content: content.map(blockFromPython) }),
  });
}
