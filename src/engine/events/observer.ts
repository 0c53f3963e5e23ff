import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { BaseMessage } from "@langchain/core/messages";
import { isGraphBubbleUp } from "@langchain/langgraph/web";
import { fieldsOfUpdate, TaskErrors } from "../../pregel/index.js";
import type { Drafts } from "./drafts.js";
import type { Chunk } from "./events.js";

type Hook<Name extends "handleChainStart" | "handleChatModelStart"> = Parameters<Required<BaseCallbackHandler>[Name]>;

interface MessageEvent {
  readonly event?: string;
  readonly id?: string;
}

/** The task that has streamed a chunk of the mode `messages`, as `langgraph_checkpoint_ns` names it. */
function taskOfMessage({ namespace, data }: Pick<Chunk, "namespace" | "data">): string {
  const metadata = Array.isArray(data) ? (data[1] as { langgraph_checkpoint_ns?: string } | undefined) : undefined;
  return metadata?.langgraph_checkpoint_ns ?? namespace.join("|");
}

/** Learns from a run's callbacks what its stream does not say: which messages are private or void, and what a task threw. */
export class Observer extends BaseCallbackHandler {
  readonly name = "Observer";
  override awaitHandlers = true;
  override ignoreRetriever = true;
  override ignoreAgent = true;
  readonly errors: TaskErrors = new TaskErrors();
  readonly #isPrivate: (field: string) => boolean;
  /** The task of each node and model call that is under way. */
  readonly #tasks = new Map<string, string>();
  /** The tasks in which a node or a model call has failed. The value is `true` until the next attempt streams a message. */
  readonly #failed = new Map<string, boolean>();
  /** LangGraph streams each message that a node returns, whatever its field. It gives them their ids only then. */
  readonly #private = new Set<BaseMessage>();
  /** The tasks that are streaming the version 3 events of such a message. */
  readonly #muted = new Set<string>();

  constructor(isPrivate: (field: string) => boolean) {
    super();
    this.#isPrivate = isPrivate;
  }

  override copy(): this {
    return this;
  }

  override handleChainStart(...[, , id, , , metadata, , name]: Hook<"handleChainStart">): void {
    if (name !== metadata?.langgraph_node) return;
    this.#begin(id, metadata);
    this.errors.noteAttempt(this.#tasks.get(id) ?? "");
  }

  override handleChatModelStart(...[, , id, , , , metadata]: Hook<"handleChatModelStart">): void {
    this.#begin(id, metadata);
  }

  override handleChainEnd(outputs: unknown, id: string): void {
    if (!this.#tasks.delete(id)) return;
    const fields = fieldsOfUpdate(outputs);
    const isShown = (message: unknown): boolean =>
      fields.some(([name, value]) => !this.#isPrivate(name) && [value].flat().includes(message));
    for (const [name, value] of fields) {
      for (const each of this.#isPrivate(name) ? [value].flat() : [])
        if (BaseMessage.isInstance(each) && !isShown(each)) this.#private.add(each);
    }
  }

  override handleLLMEnd(_output: unknown, id: string): void {
    this.#tasks.delete(id);
  }

  override handleChainError(error: unknown, id: string): void {
    const task = this.#tasks.get(id);
    if (task !== undefined) this.errors.noteError(task, error);
    this.handleLLMError(error, id);
  }

  override handleLLMError(error: unknown, id: string): void {
    const task = this.#tasks.get(id);
    if (task !== undefined && !isGraphBubbleUp(error)) this.#failed.set(task, true);
    this.#tasks.delete(id);
  }

  /** Whether a chunk of the mode `messages` belongs to a message that went to a private field. */
  isPrivate(chunk: Chunk): boolean {
    if (this.#private.size === 0) return false;
    const { event, id } = (Array.isArray(chunk.data) ? chunk.data[0] : chunk.data) as MessageEvent;
    const isKnown = id !== undefined && [...this.#private].some((message) => message.id === id);
    if (event === undefined) return isKnown;
    const task = taskOfMessage(chunk);
    if (event === "message-start" && isKnown) this.#muted.add(task);
    return event === "message-finish" ? this.#muted.delete(task) : this.#muted.has(task);
  }

  /**
   * The task whose next attempt a new message begins, if any. Callbacks run ahead of the stream, so the first message of a
   * task that has failed is still its failed attempt's.
   */
  retriedBy(message: Chunk, hasStreamed: (task: string) => boolean): string | undefined {
    const own = `${taskOfMessage(message)}|`;
    const [task] =
      [...this.#failed].find(([each, isOpen]) => isOpen && own.startsWith(`${each}|`) && hasStreamed(each)) ?? [];
    if (task !== undefined) this.#failed.set(task, false);
    return task;
  }

  /** Takes the tasks that have had a failure, at the end of their step. */
  takeFailed(): string[] {
    const tasks = [...this.#failed.keys()];
    this.#failed.clear();
    return tasks;
  }

  get hasFailures(): boolean {
    return this.#failed.size > 0;
  }

  #begin(id: string, metadata: Record<string, unknown> | undefined): void {
    const task = metadata?.langgraph_checkpoint_ns;
    if (typeof task === "string") this.#tasks.set(id, task);
  }
}

/** A node or a model that retries by itself makes the words of its last attempt void, as a retry of the run does. */
export function restartsBefore(chunk: Chunk, observer: Observer, drafts: Drafts): Chunk[] {
  const { mode, namespace, data } = chunk;
  const restart = (task: string, discarded: readonly string[]): Chunk[] =>
    discarded.length > 0 ? [{ namespace: task.split("|"), mode: "restart", data: { discarded } }] : [];
  if (mode === "messages" && drafts.isNew(data)) {
    const task = observer.retriedBy(chunk, (each) => drafts.idsIn(each).length > 0);
    return task === undefined ? [] : restart(task, drafts.idsIn(task));
  }
  if (mode !== "values" || namespace.length > 0) return [];
  const saved = new Set(Object.values(Object(data)).flatMap((field) => [field].flat().map((item) => Object(item).id)));
  return observer.takeFailed().flatMap((task) =>
    restart(
      task,
      drafts.idsIn(task).filter((id) => !saved.has(id)),
    ),
  );
}
