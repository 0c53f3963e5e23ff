import { toJson } from "../http/json.js";

// The protocol cannot take a message back, and `useStream` keeps what it was streamed even where `values` differs. It
// forgets a message only when one `values` event has it and the next does not. So that is how a stream corrects it.

interface Message {
  readonly id?: string | undefined;
  readonly type?: string;
  readonly content?: unknown;
  readonly tool_calls?: readonly unknown[];
}

type Correction = "stale" | "removals" | "replies";

function messagesOf(values: unknown): readonly Message[] {
  const messages = (values as { messages?: unknown } | null | undefined)?.messages;
  return Array.isArray(messages) ? messages : [];
}

/** The last turn's replies, of which a client may have only a part. It mends a message with tool calls by itself. */
function lastReplies(messages: readonly Message[]): Set<Message> {
  const turn = messages.slice(messages.findLastIndex((message) => message?.type === "human") + 1);
  return new Set(turn.filter((message) => message?.type === "ai" && !message.tool_calls?.length));
}

function editedSince(before: readonly Message[], messages: readonly Message[]): Message[] {
  const contents = new Map(before.map((message) => [message?.id, message?.content]));
  return messages.filter((message) => {
    const content = message?.id ? contents.get(message.id) : undefined;
    return content !== undefined && content !== message.content && toJson(content) !== toJson(message.content);
  });
}

function placeholder(id: string | undefined): Message {
  return { type: "ai", id, content: "" };
}

/** The messages that the client of one stream may be showing. */
export class Transcript {
  /** The ids of those in the last root `values`, and of those streamed since. */
  #shown = new Set<string | undefined>();
  #last: readonly Message[] = [];
  #expectsEdits = false;
  #due: Correction | undefined;

  streamed(id: string): void {
    this.#shown.add(id);
  }

  /**
   * Has the next state remove every message that it lacks. "removals" is for a state that may follow an earlier
   * checkpoint than the client has, and "replies" also replaces the last turn's replies.
   */
  correct(what: Correction): void {
    this.#due = what;
  }

  /** Has the next state replace the messages whose content has changed, as `updateState` may have done. */
  expectEdits(): void {
    this.#expectsEdits = true;
  }

  /** Notes a root `values` event, and returns any more to send after it. The last of them is the same state again. */
  values(values: unknown): [name: string, values: unknown][] {
    const messages = messagesOf(values);
    // The hook ignores an empty list.
    if (messages.length === 0) return [];
    const [shown, due] = [this.#shown, this.#due];
    const edited = this.#expectsEdits ? editedSince(this.#last, messages) : [];
    this.#shown = new Set(messages.map((message) => message?.id));
    this.#last = messages;
    this.#due = undefined;
    this.#expectsEdits = false;
    const stale = due ? [...shown].filter((id) => id && !this.#shown.has(id)).map(placeholder) : [];
    const replaced = new Set([...edited, ...(due === "replies" ? lastReplies(messages) : [])]);
    const withMessages = (list: readonly Message[]): unknown => ({ ...(values as object), messages: list });
    const steps: [string, unknown][] = [];
    if (stale.length > 0) steps.push(["stale", withMessages([...messages, ...stale])]);
    if (replaced.size > 0) {
      const kept = messages.filter((message) => !replaced.has(message));
      steps.push(["replies", withMessages(kept.length > 0 ? kept : [placeholder("placeholder")])]);
    }
    // With no checkpoint before it, the hook does not take a state from an earlier step for a late replay.
    if (steps.length > 0 || due === "removals") steps.push(["saved", values]);
    return steps;
  }
}
