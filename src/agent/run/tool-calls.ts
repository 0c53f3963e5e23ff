import { ToolMessage } from "@langchain/core/messages";
import { uniqueId } from "../../base/clock.js";

// OpenAI and Anthropic refuse a history unless each tool call is directly followed by its result.

/** Why a call has no result. */
export type CloseReason = "unanswered" | "cut short";

const RESULT_TEXT: Record<CloseReason, string> = {
  unanswered: "This call was cancelled. It was waiting for the user, who moved on without answering.",
  "cut short": "This call was cancelled before it returned a result. It may or may not have taken effect.",
};

/** A reducer may keep messages as the plain objects that it was given. */
interface MessageLike {
  readonly tool_calls?: readonly { readonly id?: string; readonly name?: string }[];
  readonly tool_call_id?: string;
  readonly type?: string;
  readonly role?: string;
}

/** The call that a tool's message answers. Other values name calls too, such as a request for approval. */
function callIdOf(value: unknown): string | undefined {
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
  return Array.isArray(calls) ? calls : [];
}

/** Whether the last message that is not a result has a call that still lacks one. */
export function endsInOpenCall(messages: readonly unknown[]): boolean {
  const last = messages.findLastIndex((message) => callIdOf(message) === undefined);
  const answered = messages.slice(last + 1).map(callIdOf);
  return callsOf(messages[last]).some(({ id }) => id !== undefined && !answered.includes(id));
}

/** A history in which each tool call is followed by its result, or the same array if that was so already. */
export function closeToolCalls(
  messages: readonly unknown[],
  { reason, returned, answered }: CallResults,
): readonly unknown[] {
  const closed: unknown[] = [];
  /** Where each missing result was put, in case the real one turns up after another message. */
  const filled = new Map<string, number>();
  let open: ReturnType<typeof callsOf> = [];
  const close = (): void => {
    for (const { id, name } of open) {
      if (id === undefined) continue;
      const fields = { id: uniqueId(), tool_call_id: id, name, content: RESULT_TEXT[reason], status: "error" } as const;
      filled.set(id, closed.length);
      closed.push(returned?.get(id) ?? new ToolMessage(fields));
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
      filled.delete(answers);
      open = open.filter(({ id }) => id !== answers);
    }
  }
  open = open.filter(({ id }) => !answered?.has(id ?? ""));
  close();
  return closed.every((message, i) => message === messages[i]) ? messages : closed;
}
