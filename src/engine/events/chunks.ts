import type { RunnableConfig } from "@langchain/core/runnables";
import { isCheckpointEnvelope } from "@langchain/langgraph/web";
import type { Graph } from "../../pregel/index.js";
import { callbackEventFormat, chunkFormat, protocolFormat, type RawChunk } from "./formats.js";
import { runStreamOf } from "./run-stream.js";
import type { Chunk, StreamOptions } from "./events.js";

/** A run's config holds callbacks, its signal and this package's own keys, none of which is for a reader. */
function publicConfig(config: RunnableConfig | undefined): RunnableConfig | undefined {
  if (!config?.configurable) return config;
  const { callbacks: _, signal: __, ...rest } = config;
  const configurable = Object.entries(config.configurable).filter(([key]) => !key.startsWith("__"));
  return { ...rest, configurable: Object.fromEntries(configurable) };
}

function publicCheckpoint(data: unknown): unknown {
  const { config, parentConfig } = data as { config?: RunnableConfig; parentConfig?: RunnableConfig };
  return config
    ? { ...(data as object), config: publicConfig(config), parentConfig: publicConfig(parentConfig) }
    : data;
}

function chunkOf(raw: unknown[]): Chunk {
  const [namespace, mode, data] = (raw.length === 3 ? raw : [[], ...raw]) as RawChunk;
  if (mode === "checkpoints") return { namespace, mode, data: publicCheckpoint(data) };
  const debug = mode === "debug" ? (data as { type: string; payload: unknown }) : undefined;
  return {
    namespace,
    mode,
    data: debug?.type === "checkpoint" ? { ...debug, payload: publicCheckpoint(debug.payload) } : data,
  };
}

interface CallbackEvent {
  readonly event: string;
  readonly run_id: string;
  readonly tags?: readonly string[];
  readonly data: { readonly chunk?: unknown };
}

/** Calls the graph once, and yields what it streams in one shape for all modes and versions. */
export async function* chunksOf(
  graph: Graph,
  options: StreamOptions,
  input: never,
  config: RunnableConfig,
): AsyncGenerator<Chunk> {
  if (options.version === "v3") {
    const run = runStreamOf(graph, protocolFormat(graph).open(input, config));
    for await (const { method, params } of run) {
      const { namespace, data, node } = params as typeof params & { node?: string };
      yield { namespace, mode: method, data, ...(node !== undefined && { node }) };
    }
    return;
  }
  const modes = new Set(["values", ...[options.streamMode ?? []].flat()]);
  const wantsEvents = modes.delete("events");
  const full = { ...config, streamMode: [...modes], subgraphs: options.subgraphs ?? false, encoding: undefined };
  if (!wantsEvents) {
    for await (const raw of chunkFormat(graph).open(input, full)) yield chunkOf(raw as unknown[]);
    return;
  }
  let root: string | undefined;
  for await (const each of callbackEventFormat(graph, undefined).open(input, {
    ...full,
    version: "v2",
  } as RunnableConfig)) {
    const event = each as CallbackEvent;
    root ??= event.run_id;
    if (event.event === "on_chain_stream" && event.run_id === root) {
      const chunk = chunkOf(event.data.chunk as unknown[]);
      // With a version, LangGraph adds a short form of each checkpoint that nobody asked for.
      if (chunk.mode !== "checkpoints" || !isCheckpointEnvelope(chunk.data)) yield chunk;
    } else if (!event.tags?.includes("langsmith:hidden")) yield { namespace: [], mode: "events", data: event };
  }
}
