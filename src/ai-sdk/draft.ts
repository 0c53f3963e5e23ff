import type { Frame } from "./api.js";
import { contentOf, joined } from "./content.js";
import { type Message, objectIn, type ToolCall } from "./shapes.js";

interface CallToken {
  readonly index?: number;
  readonly id?: string | undefined;
  readonly name?: string;
  readonly args?: string;
}

type Token = Message & { readonly tool_call_chunks?: readonly CallToken[] };

/** The words of a model that a tool calls are not the reply's. */
const IN_TOOL = /(^|\|)tools:/;

/** Only a call's first token has its id. */
function withCallToken(calls: readonly CallToken[], token: CallToken): CallToken[] {
  const at = calls.findLastIndex(({ id, index }) => (token.id ? id === token.id : index === token.index));
  const call = calls[at];
  if (!call) return [...calls, token];
  return calls.map((each) => (each === call ? { ...call, args: (call.args ?? "") + (token.args ?? "") } : each));
}

function withToken(draft: Token | undefined, token: Token): Token {
  const tokens = (token.tool_call_chunks ?? []).reduce(withCallToken, [...(draft?.tool_call_chunks ?? [])]);
  const calls = tokens.flatMap(({ id, name, args = "" }): ToolCall[] =>
    id && name ? [{ id, name, args: objectIn(args), partial: args }] : [],
  );
  const whole = [...(draft?.tool_calls ?? []), ...(token.tool_calls ?? [])];
  return {
    type: "ai",
    id: token.id,
    content: joined([...(draft ? contentOf(draft) : []), ...contentOf(token)]),
    tool_call_chunks: tokens,
    tool_calls: tokens.length > 0 ? calls : whole,
    isDraft: true,
  };
}

/** A thread's messages as a run's frames tell of them: those that were last saved, and what has been written since. */
export class Draft {
  saved: readonly Message[] | undefined;
  readonly #unsaved = new Map<unknown, Token>();

  get messages(): Message[] {
    return [...(this.saved ?? []), ...this.#unsaved.values()];
  }

  add({ event, data }: Frame): void {
    const messages: unknown = event === "values" && Object(data).messages;
    if (Array.isArray(messages)) this.saved = messages as Message[];
    // A `metadata` frame begins each attempt, and voids the words of the one before.
    if (Array.isArray(messages) || event === "metadata") this.#unsaved.clear();
    if (event.split("|")[0] !== "messages") return;
    const [token, metadata] = data as [Token, { readonly langgraph_checkpoint_ns?: string } | undefined];
    if (token.type === "tool") this.#unsaved.set(token, token);
    if (token.type !== "ai" || IN_TOOL.test(metadata?.langgraph_checkpoint_ns ?? "")) return;
    if (this.#unsaved.has(token.id) || !this.saved?.some(({ id }) => id === token.id))
      this.#unsaved.set(token.id, withToken(this.#unsaved.get(token.id), token));
  }
}
