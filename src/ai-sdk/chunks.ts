import type { Chunk, Part, UIMessage } from "./shapes.js";

/** Names each part by its call or its kind, and by how many such came before. Some models use a call's id again. */
function keyed(parts: readonly Part[]): Map<string, Part> {
  const counts = new Map<string, number>();
  return new Map(
    parts.map((part) => {
      const kind = part.toolCallId ?? part.type;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${kind} ${counts.get(kind)}`, part];
    }),
  );
}

/** Whether chunks can turn one part into the other. */
function canGrow(shown: Part, part: Part | undefined): boolean {
  if (part?.type !== shown.type || part.url !== shown.url) return false;
  if (shown.text === undefined) return part.rawInput?.startsWith(shown.rawInput ?? "") ?? true;
  return shown.state === "streaming" ? (part.text ?? "").startsWith(shown.text) : part.text === shown.text;
}

function* textChunks(id: string, shown: Part | undefined, { type, text = "", state }: Part): Generator<Chunk> {
  if (!shown) yield { type: `${type}-start`, id };
  const delta = text.slice(shown?.text?.length);
  if (delta) yield { type: `${type}-delta`, id, delta };
  if (state === "done") yield { type: `${type}-end`, id };
}

function* toolChunks(shown: Part | undefined, part: Part): Generator<Chunk> {
  const { toolCallId, providerExecuted, state, input, output, errorText, approval } = part;
  const call = { toolCallId, toolName: part.type.slice("tool-".length), providerExecuted };
  if (state === "input-streaming") {
    if (!shown) yield { type: "tool-input-start", ...call };
    const inputTextDelta = part.rawInput?.slice(shown?.rawInput?.length);
    if (inputTextDelta) yield { type: "tool-input-delta", toolCallId, inputTextDelta };
    return;
  }
  if (!shown || shown.state === "input-streaming") yield { type: "tool-input-available", ...call, input };
  if (state === shown?.state || state === "input-available") return;
  yield state === "approval-requested"
    ? { type: "tool-approval-request", toolCallId, approvalId: approval?.id, reason: approval?.requestReason }
    : { type: `tool-${state}`, toolCallId, output, errorText };
}

/** Turns each version of a reply into the chunks that lead to it from the one before. */
export class ReplyChunks {
  /** Whether the AI SDK has something that is no longer in the reply. No chunk can take that back. */
  hasDiverged = false;
  readonly #shown: Map<string, Part>;
  /** The parts from before this stream, such as an answered question. They may stay until its end. */
  readonly #earlier: ReadonlySet<Part>;
  #id: string | undefined;

  /** `continued` is the message that the AI SDK will add to. */
  constructor(continued: UIMessage | undefined) {
    this.#shown = keyed(continued?.parts ?? []);
    this.#earlier = new Set(continued?.parts);
    this.#id = continued?.id;
  }

  *to({ id, parts }: UIMessage): Generator<Chunk> {
    if (this.#id === undefined && parts.length > 0) yield { type: "start", messageId: (this.#id = id) };
    this.hasDiverged ||= id !== (this.#id ?? id);
    const next = keyed(parts);
    for (const [key, shown] of this.#shown) {
      if (canGrow(shown, next.get(key)) || (this.#earlier.has(shown) && !next.has(key))) continue;
      this.hasDiverged = true;
      this.#shown.delete(key);
      if (shown.state === "streaming") yield { type: `${shown.type}-end`, id: key };
    }
    for (const [key, part] of next) {
      const shown = this.#shown.get(key);
      if (part.toolCallId !== undefined) yield* toolChunks(shown, part);
      else if (part.text === undefined)
        yield* shown ? [] : [part.type === "file" ? { ...part } : { type: "start-step" }];
      else if (!shown || shown.state === "streaming") yield* textChunks(key, shown, part);
      else continue;
      this.#shown.set(key, part);
    }
  }
}
