import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph/web";
import type { Checkpoint, ThreadState, ThreadTask } from "@langchain/langgraph-sdk";
import { HttpError } from "./errors.js";

// The JSON that LangGraph's clients expect.

interface Dictable {
  toDict?(): { type: string; data: object };
}

function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === "bigint") return value.toString();
  // By now `toJSON` has made a message an `lc` record, so look at the original.
  const original = this[key] as Dictable | null | undefined;
  if (typeof original?.toDict !== "function") return value;
  const { type, data } = original.toDict();
  return { ...data, type };
}

/** JSON on one line, in which a message is `{ type, content, id, … }`. */
export function toJson(value: unknown): string {
  return JSON.stringify(value ?? null, replacer);
}

export function jsonResponse(value: unknown, headers: Record<string, string> = {}, status: number = 200): Response {
  return new Response(toJson(value), { status, headers: { "Content-Type": "application/json", ...headers } });
}

/** A page of states repeats the transcript in each, and a Worker has 128 MB. */
const MAX_PAGE_LENGTH = 32 * 1024 * 1024;

/** A JSON array, built one item at a time so that an oversized page is refused before it fills the memory. */
export async function pageResponse(items: AsyncIterable<unknown>): Promise<Response> {
  const parts: string[] = [];
  let length = 0;
  for await (const item of items) {
    if (length > MAX_PAGE_LENGTH) {
      throw new HttpError(413, "limit_exceeded", "The page is over 32 MiB. Lower the limit, or select fewer fields.");
    }
    const part = toJson(item);
    parts.push(parts.length > 0 ? `,${part}` : part);
    length += part.length;
  }
  // Joined and then encoded, the page would be in memory three times.
  const pending = ["[", ...parts.splice(0), "]"].reverse();
  const encoder = new TextEncoder();
  const body = new ReadableStream<Uint8Array>({
    pull: (controller) => (pending.length > 0 ? controller.enqueue(encoder.encode(pending.pop())) : controller.close()),
  });
  return new Response(body, { headers: { "Content-Type": "application/json" } });
}

/** The fields that a request's `select` names, or all of them. */
export function selected(object: object, select: readonly string[] | null | undefined): object {
  return select?.length ? Object.fromEntries(Object.entries(object).filter(([key]) => select.includes(key))) : object;
}

/** An error of a run or a task, without its stack. */
export function errorJson(error: unknown): { error: string; message: string } {
  const { name, message } = (error ?? {}) as Partial<Error>;
  return { error: name ?? "Error", message: message ?? toJson(error) };
}

/** Only the keys that locate a checkpoint, since the rest of a config may be private. */
export function checkpointJson(config: RunnableConfig | undefined): Checkpoint | null {
  const { thread_id, checkpoint_id, checkpoint_ns, checkpoint_map } = config?.configurable ?? {};
  if (!thread_id || !checkpoint_id) return null;
  return { thread_id, checkpoint_id, checkpoint_ns: checkpoint_ns ?? "", checkpoint_map: checkpoint_map ?? null };
}

/** A task's error is JSON in a string, which `useStream` makes an Error of. */
function taskErrorJson(failure: unknown): string {
  const { error: name, message } = errorJson(failure);
  return toJson({ message, name });
}

function taskJson({ id, name, error, interrupts, path, state, result }: StateSnapshot["tasks"][number]): ThreadTask {
  const snapshot = state && "values" in state ? state : undefined;
  const { thread_id, checkpoint_ns } = (state as RunnableConfig | undefined)?.configurable ?? {};
  return {
    id,
    name,
    error: error == null ? null : taskErrorJson(error),
    interrupts,
    path,
    checkpoint: thread_id ? { thread_id, checkpoint_ns } : null,
    state: snapshot ? stateJson(snapshot) : null,
    result: result ?? null,
  } as ThreadTask;
}

export function stateJson(state: StateSnapshot): ThreadState {
  return {
    values: state.values,
    next: state.next,
    tasks: state.tasks.map(taskJson),
    metadata: state.metadata as ThreadState["metadata"],
    created_at: state.createdAt ?? null,
    checkpoint: checkpointJson(state.config) as Checkpoint,
    parent_checkpoint: checkpointJson(state.parentConfig),
  };
}
