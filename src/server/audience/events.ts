import { AIMessage } from "@langchain/core/messages";
import { INTERRUPT, isCommand, type StateSnapshot } from "@langchain/langgraph/web";
import { type Chunk, isWait, type ThreadChange, type ThreadStatus } from "../../engine/index.js";
import type { Audience } from "./audience.js";

// A thread's state and its runs' events as an audience may see them. All of them pass through here before any protocol.

type Fields = Record<string, unknown>;

/** Changes those of an object's fields that it has. */
function amend<T>(value: T, changes: Record<string, (field: never) => unknown>): T {
  if (typeof value !== "object" || value === null) return value;
  const changed = Object.entries(changes).flatMap(([name, change]) => {
    const field = (value as Fields)[name];
    return field === undefined || field === null ? [] : [[name, change(field as never)]];
  });
  return changed.length > 0 ? { ...value, ...Object.fromEntries(changed) } : value;
}

/** An error that was text stays text. */
function shownFailure(audience: Audience, error: unknown, fallback?: string): unknown {
  const shown = audience.error(error, fallback);
  return typeof error === "string" ? shown.message : shown;
}

function shownUpdates({ fields }: Audience, updates: unknown): unknown {
  if (typeof updates !== "object" || updates === null || (updates as Fields).node === INTERRUPT) return updates;
  const entries = Object.entries(updates).map(([node, each]) => [node, node === INTERRUPT ? each : fields.omit(each)]);
  return Object.fromEntries(entries);
}

function shownTask<T>(audience: Audience, task: T): T {
  return amend(task, {
    input: (input) => audience.fields.scrub(input),
    interrupts: (interrupts: unknown[]) => interrupts.filter((each) => !isWait(each)),
    result: (result) => audience.fields.omit(result),
    error: (error) => shownFailure(audience, error),
    state: (state) => shownState(audience, state),
  });
}

/** A snapshot, or a checkpoint as the modes `debug` and `checkpoints` give it. */
export function shownState<T = StateSnapshot>(audience: Audience, state: T): T {
  const { fields } = audience;
  return amend(state, {
    values: (values) => fields.omit(values),
    tasks: (tasks: unknown[]) => tasks.map((task) => shownTask(audience, task)),
    // An old LangGraph has put each step's updates here.
    metadata: (metadata) =>
      amend(metadata, {
        writes: (writes) => fields.scrub(writes),
        counters_since_delta_snapshot: (counters) => fields.omit(counters),
      }),
  });
}

export function shownStatus(audience: Audience, status: ThreadStatus): ThreadStatus {
  return amend(status, { error: (error) => audience.error(error) });
}

/** A chunk has a message, and a version 3 event only its text. */
function shownMessageEvent(audience: Audience, event: unknown): unknown {
  if (Array.isArray(event)) {
    const [message, metadata] = event;
    const content = AIMessage.isInstance(message) && audience.reply(message.content);
    return content && content !== message.content ? [new AIMessage({ id: message.id, content }), metadata] : event;
  }
  if ((event as Fields).event === "error") return amend(event, { message: (error) => shownFailure(audience, error) });
  const block = (part: unknown): unknown => amend(part, { text: (text) => audience.reply(text) });
  return amend(event, { delta: block, content: block });
}

function shownToolEvent(audience: Audience, event: unknown): unknown {
  const failure = (error: unknown): unknown => shownFailure(audience, error, "The tool failed.");
  return amend(event, {
    error: failure,
    message: failure,
    output: (output) => ([output].flat().some(isCommand) ? audience.fields.scrub(output) : output),
  });
}

/**
 * The mode `events` has the input and the output of every runnable. A node may have put a private value in any of them, as
 * in a prompt. So where there are private fields, only a graph, a node and a tool keep theirs, and a model its output.
 */
function shownCallbackEvent(audience: Audience, event: Fields, hasPrivate: boolean): unknown {
  const kind = /^on_(.+)_[a-z]+$/.exec(String(event.event))?.[1];
  if (kind === "custom") return event;
  const node = (event.metadata as Fields | undefined)?.langgraph_node;
  const isModel = kind === "chat_model" || kind === "llm";
  const isMuted = (event.tags as unknown[] | undefined)?.some(
    (tag) => tag === "nostream" || tag === "langsmith:nostream",
  );
  const isKnown = !hasPrivate || kind === "tool" || (kind === "chain" && (node ?? event.name) === event.name);
  const showsResult = !isMuted && (isKnown || isModel);
  const shown = (isKept: boolean) => (value: unknown) => (isKept ? audience.fields.scrub(value) : undefined);
  const data = amend(event.data, {
    input: kind === "tool" ? (input) => input : shown(isKnown),
    output: shown(showsResult),
    chunk: shown(showsResult),
    error: (error) => shownFailure(audience, error),
  });
  return { ...event, data };
}

function shownData(audience: Audience, { mode, data }: Chunk): unknown {
  const failure = (error: unknown): unknown => shownFailure(audience, error);
  switch (mode) {
    case "messages":
      return shownMessageEvent(audience, data);
    case "values":
      return audience.fields.omit(data);
    case "updates":
      return shownUpdates(audience, data);
    case "tasks":
      return shownTask(audience, data);
    case "checkpoints":
      return shownState(audience, data);
    case "debug":
      return amend(data, { payload: (payload) => shownState(audience, shownTask(audience, payload)) });
    case "tools":
      return shownToolEvent(audience, data);
    case "lifecycle":
      return amend(data, { error: failure });
    case "end":
      return shownStatus(audience, data as ThreadStatus);
    default:
      return data;
  }
}

function shownEvent<T extends Chunk | ThreadChange>(audience: Audience, event: T): T {
  if ("status" in event)
    return { ...event, values: audience.fields.omit(event.values), status: shownStatus(audience, event.status) };
  const data = shownData(audience, event);
  return data === event.data ? event : { ...event, data };
}

export async function* shownEvents<T extends Chunk | ThreadChange>(
  audience: Audience,
  events: AsyncIterable<T>,
): AsyncGenerator<T> {
  const { fields } = audience;
  let hasPrivate = false;
  for await (const event of events) {
    if ("status" in event || event.mode !== "events") {
      yield shownEvent(audience, event);
      continue;
    }
    const { event: name, data } = event.data as { event: string; data?: Fields };
    // A graph that a node calls cannot be listed, but its nodes are given its state.
    hasPrivate ||= (await fields.areUsed()) || (name === "on_chain_start" && fields.firstIn(data?.input) !== undefined);
    yield { ...event, data: shownCallbackEvent(audience, event.data as Fields, hasPrivate) };
  }
}
