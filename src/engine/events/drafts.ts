import { AIMessage, AIMessageChunk, HumanMessage } from "@langchain/core/messages";
import { uniqueId } from "../../base/clock.js";
import type { Head } from "../../threads/index.js";

/** The text that a model has streamed for one message. */
export interface Draft {
  readonly id: string | undefined;
  text: string;
  /** Whether a tool called the model, so that its words are not the reply. */
  readonly isInTool: boolean;
}

/** The drafts of the step that follows a checkpoint. */
export interface Words {
  readonly at: string | undefined;
  readonly drafts: readonly Draft[];
}

interface Metadata {
  readonly langgraph_node?: unknown;
  readonly langgraph_checkpoint_ns?: string;
  readonly run_id?: string;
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
  readonly metadata?: Metadata;
}

/** `createAgent` and `createReactAgent` run their tools in a node of this name. */
function isInTool(metadata: Metadata | undefined): boolean {
  return /(^|\|)tools:/.test(metadata?.langgraph_checkpoint_ns ?? "");
}

function isReply({ isInTool, text }: Draft): boolean {
  return !isInTool && text.trim() !== "";
}

/** Stands for the checkpoint of a step that does not wait for it to be stored. */
export const ANY_CHECKPOINT: string = "*";
/** Stands for the checkpoint of a run that stores none before it ends, so that all its steps count as one. */
const AT_EXIT = "**";

/** The root checkpoint that a run's current step follows. With async durability, the store may not have it yet. */
export function stepCheckpoint(config: object, head: Head): string | undefined {
  const { durability, checkpointDuring } = config as { durability?: string; checkpointDuring?: boolean };
  if (durability === "exit" || checkpointDuring === false) return AT_EXIT;
  return durability === "async" || checkpointDuring ? ANY_CHECKPOINT : head.history.latest;
}

/** Collects the messages that are streamed during a run's current step, from chunks in any of LangGraph's formats. */
export class Drafts {
  /** The root checkpoint that the step follows. */
  #at: string | undefined;
  readonly #drafts = new Map<string | undefined, Draft>();
  readonly #tasks = new WeakMap<Draft, string>();
  /** The words of an attempt that failed or crashed. They stand until another attempt has words of its own. */
  #earlier: Draft[] = [];

  /** `at` is what `stepCheckpoint` gave when the chunk was streamed. */
  observe(chunk: unknown, at: string | undefined, namespace: readonly string[] = []): void {
    if (at !== this.#at) this.clear();
    this.#at = at;
    const [payload, metadata] = messageIn(chunk) ?? [];
    if (metadata) this.#addMessage(payload, metadata);
    this.#addEvent(payload ?? chunk, metadata ?? { langgraph_checkpoint_ns: namespace.join("|") });
  }

  clear(): void {
    this.#drafts.clear();
    this.#earlier = [];
  }

  /** Begins another attempt at the step or at one task of it, and returns the ids of the messages that this makes void. */
  restart(task: string = ""): string[] {
    const ids = this.idsIn(task);
    const cutOff = this.#draftsIn(task);
    if (cutOff.some(([, draft]) => isReply(draft))) this.#earlier = cutOff.map(([, draft]) => draft);
    for (const [key] of cutOff) this.#drafts.delete(key);
    return ids;
  }

  /** The ids of the messages that a task has streamed, those of its subgraphs included. */
  idsIn(task: string): string[] {
    return this.#draftsIn(task).flatMap(([, { id }]) => id ?? []);
  }

  /** Whether this chunk of the mode `messages` begins a message. */
  isNew(chunk: unknown): boolean {
    const [message] = messageIn(chunk) ?? [];
    return message ? !this.#drafts.has((message as Draft).id) : (chunk as StreamedEvent).event === "message-start";
  }

  /** Whether the drafts are those of the step after this checkpoint. Earlier ones were saved, or never meant to be. */
  follows(checkpointId: string | undefined): boolean {
    return [checkpointId, ANY_CHECKPOINT, AT_EXIT].includes(this.#at);
  }

  /** The words of the reply that was being streamed after this checkpoint, if there are any. */
  at(checkpointId: string | undefined): Words | undefined {
    const drafts = [[...this.#drafts.values()], this.#earlier].map((all) => all.filter(isReply)).find((all) => all[0]);
    return drafts && this.follows(checkpointId) ? { at: checkpointId, drafts } : undefined;
  }

  #draftsIn(task: string): [key: string | undefined, Draft][] {
    return [...this.#drafts].filter(([, draft]) => !task || `${this.#tasks.get(draft)}|`.startsWith(`${task}|`));
  }

  #begin(key: string | undefined, id: string | undefined, metadata: Metadata | undefined): Draft {
    const draft = { id, text: "", isInTool: isInTool(metadata) };
    this.#drafts.set(key, draft);
    this.#tasks.set(draft, metadata?.langgraph_checkpoint_ns ?? "");
    return draft;
  }

  #addMessage(message: unknown, metadata: Metadata | undefined): void {
    if (!AIMessageChunk.isInstance(message) && !AIMessage.isInstance(message)) return;
    (this.#drafts.get(message.id) ?? this.#begin(message.id, message.id, metadata)).text += message.text;
  }

  #addEvent(value: unknown, from: Metadata): void {
    const { event, id, run_id = from.run_id, role, tags, delta, data, metadata } = (value ?? {}) as StreamedEvent;
    if (event === "message-start" && (role ?? "ai") === "ai") this.#begin(run_id, id, from);
    const draft = delta?.type === "text-delta" ? this.#drafts.get(run_id) : undefined;
    if (draft) draft.text += delta?.text ?? "";
    if (event === "on_chat_model_stream" && !tags?.some((tag) => tag.endsWith("nostream")))
      this.#addMessage(data?.chunk, metadata);
  }
}

/** Finds the payload of a chunk in the `messages` mode. It is last, after any namespace and mode. */
function messageIn(chunk: unknown): [message: unknown, metadata: Metadata] | undefined {
  const isPayload = (value: unknown): value is [unknown, Metadata] =>
    Array.isArray(value) && (value[1] as Metadata | undefined)?.langgraph_node !== undefined;
  return Array.isArray(chunk) ? [chunk, chunk.at(-1)].find(isPayload) : undefined;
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
    .filter((draft) => !isSaved(draft))
    .map(
      ({ id, text }) =>
        new AIMessage({
          id: ids.has(id) ? uniqueId() : (id ?? uniqueId()),
          content: text,
          response_metadata: { stopped: true },
        }),
    );
}
