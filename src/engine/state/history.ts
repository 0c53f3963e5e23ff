import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { uniqueId } from "../../base/clock.js";

// Making a conversation one that every provider accepts. They refuse it unless each tool call is directly followed by
// its result, and Mistral also refuses a user's message straight after a result.

/** Why a call has no result. */
export type CloseReason = "unanswered" | "waiting" | "cut short";

const RESULT_TEXT: Record<CloseReason, string> = {
  unanswered: "This call was cancelled. It was waiting for the user, who moved on without answering.",
  waiting: "This call was cancelled while it was waiting for a time or an event.",
  "cut short": "This call was cancelled before it returned a result. It may or may not have taken effect.",
};

/** It stands where a reply was due. Anthropic and Gemini refuse a message without text. */
const NO_REPLY_TEXT = "(This reply was stopped.)";
const REFUSED_TEXT = "This call returned a result, which is left out because the model's provider refused it.";

/** A reducer may keep messages as the plain objects that it was given. */
interface MessageLike {
  readonly tool_calls?: readonly { readonly id?: string; readonly name?: string }[];
  readonly tool_call_id?: string;
  readonly type?: string;
  readonly role?: string;
  readonly id?: string;
  readonly name?: string;
}

/** A message, or a plain object that LangChain would make one of. */
export function isMessageLike(value: unknown): value is object {
  return typeof value === "object" && value !== null && "content" in value && ("role" in value || "type" in value);
}

function isFromUser(value: unknown): boolean {
  const { type, role } = (value ?? {}) as MessageLike;
  return [type, role].some((each) => each === "human" || each === "user");
}

/** The call that a tool's message answers. Other values name calls too, such as a request for approval. */
export function callIdOf(value: unknown): string | undefined {
  const message = value as MessageLike | null | undefined;
  return message?.type === "tool" || message?.role === "tool" ? message.tool_call_id : undefined;
}

/** The tool results in a value, such as an input or a write, by the id of their call. */
export function toolResultsIn(value: unknown, depth = 4): Map<string, unknown> {
  const id = callIdOf(value);
  if (id !== undefined) return new Map([[id, value]]);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || depth === 0) return new Map();
  return new Map(Object.values(value).flatMap((each) => [...toolResultsIn(each, depth - 1)]));
}

export interface CallResults {
  readonly reason: CloseReason;
  /** Results that tools have returned, but that are not in the history yet. */
  readonly returned?: ReadonlyMap<string, unknown> | undefined;
  /** Results that the next input brings. Their calls are left open if they are at the end of the history. */
  readonly answered?: ReadonlyMap<string, unknown> | undefined;
}

function callsOf(message: unknown): NonNullable<MessageLike["tool_calls"]> {
  const calls = (message as MessageLike | null | undefined)?.tool_calls;
  return Array.isArray(calls) ? calls.filter(Boolean) : [];
}

/** Whether the last message that is not a result has a call that still lacks one. */
export function endsInOpenCall(messages: readonly unknown[]): boolean {
  const last = messages.findLastIndex((message) => callIdOf(message) === undefined);
  const answered = messages.slice(last + 1).map(callIdOf);
  return callsOf(messages[last]).some(({ id }) => id !== undefined && !answered.includes(id));
}

/** Whether a history ends in a tool's result, so that a reply is due. */
export function endsInResult(messages: readonly unknown[]): boolean {
  return callIdOf(messages.at(-1)) !== undefined && !endsInOpenCall(messages);
}

export function noReply(): AIMessage {
  return new AIMessage({ id: uniqueId(), content: NO_REPLY_TEXT, response_metadata: { stopped: true } });
}

/** Puts a reply between a user's message and the results before it, wherever one of those results passes `picks`. */
export function separateResults(messages: readonly unknown[], picks: (result: unknown) => boolean): readonly unknown[] {
  let isDue = false;
  const separated = messages.flatMap((message) => {
    const needsReply = isDue && isFromUser(message);
    isDue = callIdOf(message) !== undefined && (isDue || picks(message));
    return needsReply ? [noReply(), message] : [message];
  });
  return separated.length === messages.length ? messages : separated;
}

/**
 * A history without what the model has refused: at most `sent` of the user's messages that it has not answered, or
 * else the content of the results that it was last given. The calls stay, since they have taken effect.
 */
export function withoutRefused(messages: readonly unknown[], sent: number): readonly unknown[] {
  const answered = messages.findLastIndex((message) => !isFromUser(message)) + 1;
  if (answered < messages.length) return messages.slice(0, Math.max(answered, messages.length - Math.max(sent, 1)));
  const called = messages.findLastIndex((message) => callIdOf(message) === undefined) + 1;
  if (called === messages.length) return messages;
  const results = (messages.slice(called) as MessageLike[]).map(
    ({ id, name, tool_call_id = "" }) => new ToolMessage({ id, name, tool_call_id, content: REFUSED_TEXT }),
  );
  return [...messages.slice(0, called), ...results];
}

/** A history in which each tool call is followed by its result, or the same array if that was so already. */
export function closeToolCalls(
  messages: readonly unknown[],
  { reason, returned, answered }: CallResults,
): readonly unknown[] {
  const closed: unknown[] = [];
  /** Where each missing result was put, in case the real one turns up after another message. */
  const filled = new Map<string, number>();
  /** The results that were added or moved. */
  const placed = new Set<unknown>();
  let open: ReturnType<typeof callsOf> = [];
  const close = (): void => {
    for (const { id, name } of open) {
      if (id === undefined) continue;
      const fields = { id: uniqueId(), tool_call_id: id, name, content: RESULT_TEXT[reason], status: "error" } as const;
      filled.set(id, closed.length);
      closed.push(returned?.get(id) ?? new ToolMessage(fields));
      placed.add(closed.at(-1));
    }
  };
  for (const message of messages) {
    const answers = callIdOf(message);
    if (answers === undefined) {
      close();
      open = callsOf(message);
      // Some models use an id again, and its result then belongs to the later call.
      for (const { id } of open) filled.delete(id ?? "");
      closed.push(message);
    } else {
      closed[filled.get(answers) ?? closed.length] = message;
      if (filled.delete(answers)) placed.add(message);
      open = open.filter(({ id }) => id !== answers);
    }
  }
  open = open.filter(({ id }) => !answered?.has(id ?? ""));
  close();
  if (closed.every((message, i) => message === messages[i])) return messages;
  return separateResults(closed, (result) => placed.has(result));
}
