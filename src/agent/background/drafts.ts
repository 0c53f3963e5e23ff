import { AIMessage, AIMessageChunk, HumanMessage } from "@langchain/core/messages";
import { uniqueId } from "../../base/clock.js";

/** The text that a model has streamed for one message. */
export interface Draft {
  readonly id: string | undefined;
  text: string;
}

/** The parts of a version 3 message event, or of a version 2 callback event, that carry text. */
interface StreamedEvent {
  readonly event?: string;
  readonly id?: string;
  readonly run_id?: string;
  readonly role?: string;
  readonly tags?: readonly string[];
  readonly delta?: { readonly type?: string; readonly text?: string };
  readonly data?: { readonly chunk?: unknown };
}

/** Collects the messages that are streamed during a run's current step, from chunks in any of LangGraph's formats. */
export class Drafts {
  /** The root checkpoint that the step follows. */
  #at: string | undefined;
  readonly #drafts = new Map<string | undefined, Draft>();

  /** `at` is the thread's latest checkpoint when the chunk was streamed. */
  observe(chunk: unknown, at: string | undefined): void {
    if (at !== this.#at) this.clear();
    this.#at = at;
    this.#visit(chunk, 0);
  }

  clear(): void {
    this.#drafts.clear();
  }

  /** The drafts of the step that follows this checkpoint. Those of earlier steps were saved, or were never meant to be. */
  at(checkpointId: string | undefined): Draft[] {
    return checkpointId === this.#at ? [...this.#drafts.values()] : [];
  }

  #visit(value: unknown, depth: number, runId?: string): void {
    if (!Array.isArray(value)) return this.#add(value, runId);
    const metadata = value[1] as { langgraph_node?: unknown; run_id?: string } | undefined;
    if (metadata?.langgraph_node !== undefined) this.#add(value[0], metadata.run_id, true);
    // The payload is last, after any namespace and mode.
    else if (depth < 2 && value.length <= 3 && Array.isArray(value.at(-1))) this.#visit(value.at(-1), depth + 1);
  }

  #add(value: unknown, runId: string | undefined, isMessage = false): void {
    if (isMessage && (AIMessageChunk.isInstance(value) || AIMessage.isInstance(value))) {
      const draft = this.#drafts.get(value.id) ?? { id: value.id, text: "" };
      draft.text += value.text;
      this.#drafts.set(value.id, draft);
      return;
    }
    const { event, id, run_id = runId, role, tags, delta, data } = (value ?? {}) as StreamedEvent;
    if (event === "message-start" && (role ?? "ai") === "ai") this.#drafts.set(run_id, { id, text: "" });
    const draft = delta?.type === "text-delta" ? this.#drafts.get(run_id) : undefined;
    if (draft) draft.text += delta?.text ?? "";
    if (event === "on_chat_model_stream" && !tags?.some((tag) => tag.endsWith("nostream")))
      this.#add(data?.chunk, runId, true);
  }
}

/** The messages to add to a history for drafts that it lacks. A task that has finished has saved its own. */
export function stoppedReply(history: readonly unknown[], drafts: readonly Draft[]): AIMessage[] {
  const saved = history.slice(history.findLastIndex((message) => HumanMessage.isInstance(message)) + 1) as readonly ({
    id?: string;
    text?: string;
    type?: string;
  } | null)[];
  const ids = new Set(history.map((message) => (message as { id?: string } | null)?.id));
  const isSaved = ({ id, text }: Draft): boolean =>
    saved.some(
      (message) => (id !== undefined && message?.id === id) || (message?.type === "ai" && message.text === text),
    );
  return drafts
    .filter((draft) => draft.text.trim() !== "" && !isSaved(draft))
    .map(
      ({ id, text }) =>
        new AIMessage({
          id: ids.has(id) ? uniqueId() : (id ?? uniqueId()),
          content: text,
          response_metadata: { stopped: true },
        }),
    );
}
