import { Command } from "@langchain/langgraph/web";
import { actionOf, answersById, type Engine, type Order, type StoredConfig } from "../engine/index.js";
import { findAssistant, requireAssistant, requireGraph } from "./assistants/lookup.js";
import type { Assistant } from "./assistants/store.js";
import { findThread, noThread, type ServerContext, type StoredThread } from "./context.js";
import { isClientKey, present, safeRun } from "./http/guard.js";
import type { RunSpec } from "./runs.js";

// What a client's request, its assistant and its thread make of a run together.

/** The keys that LangGraph itself keeps in a checkpoint's metadata. */
const CHECKPOINT_KEYS = /^(source|step|parents|writes|counters_since_delta_snapshot|delta_writes_versioned)$/;

/** An answer of protocol v2 names no assistant. It has the thread's, unless that has been deleted or has another graph now. */
async function assistantFor(
  server: ServerContext,
  { assistantId }: RunSpec,
  readThread: RunTarget["thread"],
): Promise<Assistant> {
  const thread = assistantId === undefined ? await readThread() : undefined;
  if (!thread) {
    const assistant = await requireAssistant(server, assistantId ?? "");
    requireGraph(server, assistant.graph_id);
    return assistant;
  }
  const graph = await server.engine.host.graphOf(thread.threadId, thread.head);
  const named = await findAssistant(server, String(thread.metadata.assistant_id));
  return named?.graph_id === graph ? named : requireAssistant(server, graph);
}

/** The thread and the assistant of a run. Each is read once, when it is first needed. */
export interface RunTarget {
  /** A stateless run has none. */
  readonly threadId: string | undefined;
  /** It throws if there is none, unless the run may create it. */
  readonly thread: () => Promise<StoredThread | undefined>;
  readonly assistant: () => Promise<Assistant>;
}

export function targetOf(server: ServerContext, threadId: string | undefined, spec: RunSpec): RunTarget {
  let thread: Promise<StoredThread | undefined> | undefined;
  let assistant: Promise<Assistant> | undefined;
  const read = async (): Promise<StoredThread | undefined> => {
    if (threadId === undefined) return undefined;
    const found = await findThread(server, threadId);
    if (!found && !spec.createsThread) throw noThread(threadId);
    return found;
  };
  const target: RunTarget = {
    threadId,
    thread: () => (thread ??= read()),
    assistant: () => (assistant ??= assistantFor(server, spec, target.thread)),
  };
  return target;
}

/** As on LangChain's server, the run's own settings come over the thread's, and those over the assistant's. */
function configOf(
  server: ServerContext,
  spec: RunSpec,
  assistant: Assistant,
  thread: StoredThread | undefined,
): StoredConfig {
  const { config: base, metadata } = server.graphs.has(assistant.assistant_id)
    ? { config: {} as StoredConfig }
    : safeRun(assistant, server);
  const { config } = spec;
  const ofThread = Object.entries(thread?.metadata ?? {}).filter(([key]) => isClientKey(key));
  const merged = <Key extends "configurable" | "context">(key: Key): StoredConfig[Key] =>
    (base[key] ?? config[key]) && { ...base[key], ...config[key] };
  const context = merged("context");
  return present({
    ...base,
    ...config,
    configurable: merged("configurable"),
    // An empty context would hide the graph's own default.
    context: Object.keys(context ?? {}).length > 0 ? context : config.context,
    tags: (base.tags ?? config.tags) && [...(base.tags ?? []), ...(config.tags ?? [])],
    metadata: { ...base.metadata, ...metadata, ...Object.fromEntries(ofThread), ...config.metadata, ...spec.metadata },
  });
}

export interface Placed {
  readonly engine: Engine;
  readonly threadId: string;
  /** Absent if the run is the first use of its id. */
  readonly thread: StoredThread | undefined;
  readonly assistant: Assistant;
  readonly user: unknown;
}

export async function orderOf(server: ServerContext, placed: Placed, spec: RunSpec): Promise<Order> {
  const { engine, threadId, thread, assistant, user } = placed;
  const { assistant_id, graph_id: graph } = assistant;
  const { command, checkpoint: from, breakpoints, stream, metadata, threadMetadata } = spec;
  const resume =
    command?.resume === undefined
      ? undefined
      : await answersById(engine.host.named(threadId, graph), command.resume, from);
  const input = command ? new Command({ ...command, resume } as ConstructorParameters<typeof Command>[0]) : spec.input;
  const request = {
    ...actionOf(input),
    from,
    breakpoints,
    config: configOf(server, spec, assistant, thread),
    stream,
    user,
    ...(resume && { isAnswer: true }),
    assistantId: assistant_id === graph ? undefined : assistant_id,
    labels: Object.keys({ ...spec.config.metadata, ...metadata }).filter((key) => !CHECKPOINT_KEYS.test(key)),
    onUnfinished: "supersede",
  } as const;
  // A stream shows an interrupt a moment before its run ends, so an answer may always wait for that.
  const strategy = resume ? "enqueue" : spec.strategy;
  const extra = resume ? { ...spec.extra, answered: Object.keys(resume) } : spec.extra;
  return { graph, request, strategy, metadata, extra, threadMetadata, reader: spec.reader, seen: thread?.head };
}
