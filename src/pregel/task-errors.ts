import { isGraphBubbleUp } from "@langchain/langgraph/web";
import { describeError } from "../base/errors.js";

function taskIdOf(namespace: string): string {
  return namespace.slice(namespace.lastIndexOf(":") + 1);
}

/** An early LangGraph leaves a task's error out of its result, which then reads as a success. This puts it back. */
export class TaskErrors {
  /** What the last attempt of each node has thrown, by the id of its task. */
  readonly #thrown = new Map<string, unknown>();

  /** `namespace` is the task's `langgraph_checkpoint_ns`. */
  noteAttempt(namespace: string): void {
    this.#thrown.delete(taskIdOf(namespace));
  }

  noteError(namespace: string, error: unknown): void {
    if (!isGraphBubbleUp(error)) this.#thrown.set(taskIdOf(namespace), error);
  }

  /** A chunk of a stream, with the error of its task if it lacks that. */
  withError<Chunk extends { readonly mode: string; readonly data: unknown }>(chunk: Chunk): Chunk {
    const task = chunk.data as { id: string; result?: object; error?: unknown };
    if (chunk.mode !== "tasks" || !this.#thrown.has(task.id) || !task.result || task.error) return chunk;
    return Object.keys(task.result).length > 0
      ? chunk
      : { ...chunk, data: { ...task, error: describeError(this.#thrown.get(task.id)) } };
  }
}
