// A thread as the AI SDK's messages. Loading and streaming both go through here, so they show the same.
import { contentOf, userMessageOf } from "./content.js";
import { withInterrupts } from "./interrupts.js";
import { type Interrupt, type Message, objectIn, type Part, type ToolCall, type UIMessage } from "./shapes.js";

/** The result of a call that was rejected without a reason. */
const NO_REASON = /^User rejected the tool call for /;

/** With `providerExecuted`, the AI SDK neither asks the page to run the tool, nor sends its result back. */
function callPart({ id = "", name, args, partial }: ToolCall): Part {
  const state = partial === undefined ? { state: "input-available" } : { state: "input-streaming", rawInput: partial };
  return { type: `tool-${name}`, toolCallId: id, input: args, providerExecuted: true, ...state };
}

function withResult({ type, toolCallId, input, providerExecuted }: Part, result: Message): Part {
  const call = { type, toolCallId, input, providerExecuted };
  const { content, status, additional_kwargs: extra, tool_call_id: id = "" } = result;
  if (status !== "error")
    return {
      ...call,
      state: "output-available",
      output: (typeof content === "string" && objectIn(content)) || content,
    };
  const text = contentOf(result).reduce((all, part) => all + (part.text ?? ""), "");
  if (Object(extra?.lc_data).decision !== "reject") return { ...call, state: "output-error", errorText: text };
  const approval = { id, approved: false, ...(!NO_REASON.test(text) && { reason: text }) };
  return { ...call, state: "output-denied", approval };
}

/** One message of the model. In a draft, only the last part can still grow. */
function stepOf(message: Message): Part[] {
  const parts = [...contentOf(message), ...(message.tool_calls ?? []).map(callPart)].map((part, i, all) =>
    part.text === undefined ? part : { ...part, state: message.isDraft && i === all.length - 1 ? "streaming" : "done" },
  );
  return parts.length > 0 ? [{ type: "step-start" }, ...parts] : [];
}

function replyParts(messages: readonly Message[]): Part[] {
  const parts: Part[] = [];
  for (const message of messages) {
    if (message.type === "ai") parts.push(...stepOf(message));
    if (message.type !== "tool") continue;
    const index = parts.findLastIndex(({ toolCallId }) => toolCallId === message.tool_call_id);
    if (parts[index]?.toolCallId) parts[index] = withResult(parts[index], message);
  }
  return parts;
}

/** A reducer other than LangGraph's own may leave a message without an id. */
export function idAt(messages: readonly Message[], index: number): string {
  return messages[index]?.id ?? `message-${index}`;
}

export function lastHumanIndex(messages: readonly Message[]): number {
  return messages.findLastIndex(({ type }) => type === "human");
}

/**
 * All that follows a human message is one reply, which may have no parts yet. It is named after that message, because
 * the ids of the model's messages change when a step is tried again.
 */
function replyAt(messages: readonly Message[], index: number, end: number, asked: readonly Interrupt[]): UIMessage {
  const parts = withInterrupts(replyParts(messages.slice(index + 1, end)), asked);
  return { id: `${idAt(messages, index)}-reply`, role: "assistant", parts };
}

export function lastReplyOf(messages: readonly Message[], interrupts: readonly Interrupt[]): UIMessage {
  return replyAt(messages, lastHumanIndex(messages), messages.length, interrupts);
}

/** All that comes before the last reply. */
export function historyOf(messages: readonly Message[]): UIMessage[] {
  const history: UIMessage[] = [];
  let previous = -1;
  for (const [index, message] of messages.entries()) {
    if (message.type !== "human") continue;
    const reply = replyAt(messages, previous, index, []);
    history.push(...(reply.parts.length > 0 ? [reply] : []), userMessageOf(message, idAt(messages, index)));
    previous = index;
  }
  return history;
}
