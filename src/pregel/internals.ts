import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot, StreamTransformer } from "@langchain/langgraph/web";
import type { BaseStore, CheckpointListOptions } from "@langchain/langgraph-checkpoint";
import { CheckpointError } from "../base/errors.js";

/** What `durableThread` and `agentServer` need of a compiled graph, an agent or an entrypoint. */
export interface Graph {
  readonly checkpointer?: unknown;
  invoke(input: never, config?: never): Promise<unknown>;
  stream(input: never, config?: never): Promise<AsyncIterable<unknown>>;
  getState(config: RunnableConfig): unknown;
  getSubgraphsAsync?(namespace?: string, recurse?: boolean): AsyncIterable<[string, unknown]>;
}

/** The public members of LangGraph's `Pregel`, some of which an agent does not pass on. */
export interface Compiled {
  readonly name?: string;
  readonly config?: RunnableConfig;
  readonly store?: BaseStore;
  readonly streamTransformers?: readonly (() => StreamTransformer<never>)[];
  streamEvents(input: unknown, config: object, filters?: object): AsyncIterable<unknown>;
  getState(config: RunnableConfig, options?: { subgraphs?: boolean }): Promise<StateSnapshot>;
  getStateHistory(config: RunnableConfig, options: CheckpointListOptions): AsyncIterable<StateSnapshot>;
  updateState(config: RunnableConfig, values: unknown, asNode?: string): Promise<RunnableConfig>;
  bulkUpdateState(
    config: RunnableConfig,
    steps: { updates: { values: unknown; asNode?: string }[] }[],
  ): Promise<unknown>;
  getGraphAsync(config: object): Promise<{ toJSON(): unknown }>;
}

interface Channel {
  readonly lc_graph_name: string;
  fromCheckpoint(value: unknown): { isAvailable(): boolean };
}

interface Internals {
  readonly channels: Record<string, Channel>;
  readonly nodes: Record<string, { readonly triggers: readonly string[] }>;
  readonly outputChannels: string | readonly string[];
  /** An entrypoint has none. */
  readonly builder?: {
    readonly channels?: object;
    readonly nodes?: Record<string, { readonly runnable?: { readonly middleware?: unknown } }>;
    readonly _inputDefinition?: object;
    readonly _outputDefinition?: object;
    readonly _schemaDefinition?: object;
  };
  getSubgraphs(): Iterable<[string, Graph]>;
  _validateInput(input: unknown): Promise<unknown>;
  _validateContext(context: unknown): Promise<unknown>;
}

/** A write to this channel, followed by a node's name, triggers that node. */
export const GOTO_PREFIX: string = "branch:to:";

/** The error for a private part of LangGraph or LangChain that is no longer as this package knows it. */
export function changedPart(part: string): CheckpointError {
  const message = `This LangGraph or LangChain has changed ${part}. Update langgraph-checkpoint-edge.`;
  return new CheckpointError("unavailable", message);
}

/** An agent wraps its compiled graph. */
export function compiledOf(graph: Graph): Compiled {
  return ((graph as { graph?: unknown }).graph ?? graph) as Compiled;
}

function missingPart(parts: Partial<Internals>): string | undefined {
  const { channels = {}, nodes = {}, builder } = parts;
  const isStateGraph = builder?.channels !== undefined || "__start__" in nodes;
  const found = {
    channels: parts.channels,
    nodes: parts.nodes,
    outputChannels: parts.outputChannels,
    getSubgraphs: parts.getSubgraphs,
    _validateInput: parts._validateInput,
    _validateContext: parts._validateContext,
    lc_graph_name: Object.values(channels).every((channel) => channel.lc_graph_name),
    isAvailable: Object.values(channels).every((channel) => "isAvailable" in channel),
    triggers: Object.values(nodes).every(({ triggers }) => triggers),
    _inputDefinition: !isStateGraph || builder?._inputDefinition,
    [GOTO_PREFIX]:
      !isStateGraph || Object.keys(nodes).every((name) => name === "__start__" || channels[GOTO_PREFIX + name]),
  };
  return Object.entries(found).find(([, part]) => !part)?.[0];
}

const checked = /* @__PURE__ */ new WeakSet<object>();

/** A graph's private parts. It throws if one is missing, since a check that rests on it would stop checking. */
export function internalsOf(graph: Graph): Internals {
  const parts = compiledOf(graph) as unknown as Internals;
  if (checked.has(parts)) return parts;
  const missing = missingPart(parts);
  if (missing) throw changedPart(`a graph's "${missing}"`);
  checked.add(parts);
  return parts;
}
