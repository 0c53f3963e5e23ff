import {
  AIMessage,
  AIMessageChunk,
  ChatMessage,
  ChatMessageChunk,
  FunctionMessage,
  FunctionMessageChunk,
  HumanMessage,
  HumanMessageChunk,
  RemoveMessage,
  SystemMessage,
  SystemMessageChunk,
  ToolMessage,
  ToolMessageChunk,
} from "@langchain/core/messages";

/** One message of each class, with the fields that it can have. */
export function everyMessage() {
  const common = (id) => ({ id, name: "ann", content: `from ${id}`, additional_kwargs: { a: [1] } });
  const usage_metadata = { input_tokens: 1, output_tokens: 2, total_tokens: 3 };
  const result = { tool_call_id: "call", status: "error", artifact: { rows: [1n] }, metadata: { cached: true } };
  return [
    new HumanMessage({ ...common("human"), content: [{ type: "text", text: "blocks" }] }),
    new AIMessage({
      ...common("ai"),
      usage_metadata,
      response_metadata: { model: "scripted" },
      tool_calls: [{ id: "call", name: "add", args: { a: 1 }, type: "tool_call" }],
      invalid_tool_calls: [{ name: "add", args: "{", error: "cut", type: "invalid_tool_call" }],
    }),
    new ToolMessage({ ...common("tool"), ...result }),
    new SystemMessage(common("system")),
    new ChatMessage({ ...common("chat"), role: "critic" }),
    new FunctionMessage(common("function")),
    new RemoveMessage({ id: "gone" }),
    new HumanMessageChunk(common("human chunk")),
    new AIMessageChunk({
      ...common("ai chunk"),
      usage_metadata,
      tool_call_chunks: [{ id: "call", name: "add", args: '{"a":', index: 0, type: "tool_call_chunk" }],
    }),
    new ToolMessageChunk({ ...common("tool chunk"), ...result }),
    new SystemMessageChunk(common("system chunk")),
    new ChatMessageChunk({ ...common("chat chunk"), role: "critic" }),
    new FunctionMessageChunk(common("function chunk")),
  ];
}

/** A message's class and live fields. `lc_kwargs` only records how it was constructed. */
export function liveFields(message) {
  const { lc_kwargs: _, ...fields } = message;
  return { class: message.constructor, ...fields };
}
