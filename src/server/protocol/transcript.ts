// The protocol cannot take a message back, and `useStream` keeps what it was streamed even where `values` differs. It
// forgets a message only when one `values` event has it and the next does not. So that is how a stream corrects it.

interface Message {
  readonly id?: string | undefined;
  readonly type?: string;
  readonly tool_calls?: readonly unknown[];
}

function messagesOf(values: unknown): readonly Message[] {
  const messages = (values as { messages?: unknown } | null | undefined)?.messages;
  return Array.isArray(messages) ? messages : [];
}

/** The last turn's replies, of which a client may have only a part. It mends a message with tool calls by itself. */
function lastReplies(messages: readonly Message[]): Set<Message> {
  const turn = messages.slice(messages.findLastIndex((message) => message?.type === "human") + 1);
  return new Set(turn.filter((message) => message?.type === "ai" && !message.tool_calls?.length));
}

/** The messages that the client of one stream may be showing. */
export class Transcript {
  /** The ids of those in the last root `values`, and of those streamed since. */
  #shown = new Set<string | undefined>();
  #due: "removals" | "replies" | undefined;

  streamed(id: string): void {
    this.#shown.add(id);
  }

  /** Has the next state remove every message that it lacks. With "replies", it also replaces the last turn's replies. */
  correct(what: "removals" | "replies"): void {
    this.#due = what;
  }

  /** Notes a root `values` event, and returns any more to send after it. The last of them is the same state again. */
  values(values: unknown): [name: string, values: unknown][] {
    const messages = messagesOf(values);
    // The hook ignores an empty list.
    if (messages.length === 0) return [];
    const [shown, due] = [this.#shown, this.#due];
    this.#shown = new Set(messages.map((message) => message?.id));
    this.#due = undefined;
    if (!due) return [];
    const stale = [...shown].filter((id) => id && !this.#shown.has(id)).map((id) => ({ type: "ai", id, content: "" }));
    const replies = due === "replies" ? lastReplies(messages) : new Set();
    const withMessages = (list: readonly Message[]): unknown => ({ ...(values as object), messages: list });
    const steps: [string, unknown][] = [];
    if (stale.length > 0) steps.push(["stale", withMessages([...messages, ...stale])]);
    if (replies.size > 0) steps.push(["replies", withMessages(messages.filter((message) => !replies.has(message)))]);
    // With no checkpoint before it, the hook does not take a state from an earlier step for a late replay.
    if (steps.length > 0 || due === "removals") steps.push(["saved", values]);
    return steps;
  }
}
