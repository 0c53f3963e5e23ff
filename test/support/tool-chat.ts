// A chat graph whose model refuses what OpenAI, Anthropic, Gemini or Mistral refuses, with a task for each tool call.
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { END, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph/web";

/** Throws unless each tool call is directly followed by exactly one result, and no user's message follows a result. */
export function requireToolResults(messages): void {
  let open = [];
  for (const [i, message] of [...messages, { type: "end" }].entries()) {
    if (message.type === "human" && messages[i - 1]?.type === "tool") throw new Error("400: a user follows a result");
    if (message.response_metadata?.stopped && !message.text.trim()) throw new Error("400: a message is empty");
    if (message.type === "tool" && !open.includes(message.tool_call_id)) throw new Error("400: a result has no call");
    if (message.type !== "tool" && open.length > 0) throw new Error("400: a tool call has no result");
    open =
      message.type === "tool"
        ? open.filter((id) => id !== message.tool_call_id)
        : (message.tool_calls ?? []).map(({ id }) => id);
  }
}

/** The message "use a b" calls the tools a and b. `onModel` runs before each reply. */
export function toolChat(
  tools = {},
  { state = MessagesAnnotation, onModel = (_config, _messages): unknown => undefined } = {},
) {
  return new StateGraph(state)
    .addNode("model", async ({ messages }, config) => {
      requireToolResults(messages);
      await onModel(config, messages);
      const { type, text } = messages.at(-1);
      const names = type === "human" && text.startsWith("use ") ? text.split(" ").slice(1) : [];
      const tool_calls = names.map((name) => ({ name, args: {}, id: `${name}-${messages.length}` }));
      return { messages: [new AIMessage({ content: names.length > 0 ? "calling" : `re ${text}`, tool_calls })] };
    })
    .addNode("tool", async ({ name, id }, config) => ({
      messages: [new ToolMessage({ content: String(await tools[name](config)), tool_call_id: id })],
    }))
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => {
      const calls = messages.at(-1).tool_calls;
      return calls.length > 0 ? calls.map((call) => new Send("tool", call)) : END;
    })
    .addEdge("tool", "model");
}

export function transcript({ messages }): string[] {
  const lineOf = ({ text, status }) => (status === "error" ? "(cancelled)" : text);
  return messages.map((message) => lineOf(message).replace("(This reply was stopped.)", "(no reply)"));
}
