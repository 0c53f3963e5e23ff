import type { RunnableConfig } from "@langchain/core/runnables";
import { isCommand, type StateSnapshot, type StreamTransformer } from "@langchain/langgraph/web";
import {
  type BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  copyCheckpoint,
  maxChannelVersion,
  type PendingWrite,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import { invalidArgument } from "../base/errors.js";
import type { SaverCore } from "../langgraph/core.js";
import type { Tuple } from "../threads/index.js";

// What this package reads of LangGraph's graphs, beyond calling them.

/** What `durableThread` needs of a compiled graph, an agent or an entrypoint. */
export interface Graph {
  readonly checkpointer?: unknown;
  invoke(input: never, config?: never): Promise<unknown>;
  stream(input: never, config?: never): Promise<AsyncIterable<unknown>>;
  getState(config: RunnableConfig): unknown;
  getSubgraphsAsync?(namespace?: string, recurse?: boolean): AsyncIterable<[string, unknown]>;
}

/** A graph on one thread of its saver. */
export interface RunContext extends SaverCore {
  readonly graph: Graph;
  readonly saver: BaseCheckpointSaver;
  readonly threadId: string;
  /** Whether new input closes unfinished work. */
  readonly supersedes?: boolean;
}

interface Channel {
  readonly lc_graph_name?: string;
  fromCheckpoint(value: unknown): { isAvailable(): boolean };
}

/** The parts of LangGraph's `Pregel` that only some features need. */
interface Pregel {
  readonly config?: RunnableConfig;
  readonly channels?: Record<string, Channel>;
  readonly nodes?: Record<string, { readonly triggers: readonly string[] }>;
  readonly outputChannels?: string | readonly string[];
  readonly builder?: { readonly _inputDefinition?: object };
  readonly streamTransformers?: readonly (() => StreamTransformer<never>)[];
  streamEvents(input: unknown, config: object, filters?: object): AsyncIterable<unknown>;
  updateState(config: RunnableConfig, values: unknown, asNode?: string): Promise<unknown>;
  _validateInput?(input: unknown): Promise<unknown>;
}

export type Task = StateSnapshot["tasks"][number];

/** The task id of writes that come from the caller. LangGraph applies them whenever it loads their checkpoint. */
export const CALLER_TASK: string = "00000000-0000-0000-0000-000000000000";

/** A write to this channel, followed by a node's name, triggers that node. */
export const GOTO_PREFIX: string = "branch:to:";

export function highestVersion({ channel_versions }: Checkpoint): number | string | undefined {
  const versions = Object.values(channel_versions);
  return versions.length > 0 ? maxChannelVersion(...versions) : undefined;
}

/** An agent wraps its compiled graph. */
export function pregelOf(graph: Graph): Pregel {
  return ((graph as { graph?: unknown }).graph ?? graph) as Pregel;
}

/** The class of a channel, such as "LastValue", or `undefined` if the graph has no such channel. */
export function channelType(graph: Graph, channel: string): string | undefined {
  const { channels = {} } = pregelOf(graph);
  return Object.hasOwn(channels, channel) ? channels[channel]?.lc_graph_name : undefined;
}

/** The writes to the state that an input stands for. It throws for input of a kind that the graph cannot take. */
export function inputWrites(graph: Graph, input: unknown): PendingWrite[] {
  const accepted = pregelOf(graph).builder?._inputDefinition;
  if (accepted && "__root__" in accepted) return [["__root__", input]];
  if (!accepted || !input) return [];
  if (typeof input !== "object" || (Array.isArray(input) && !input.some(isCommand))) {
    throw invalidArgument("The input must be an object with fields of the state, such as { messages }.");
  }
  return Object.entries(input).filter(([key]) => Object.hasOwn(accepted, key));
}

export function asCallerWrites(writes: readonly PendingWrite[]): CheckpointPendingWrite[] {
  return writes.map(([channel, value]) => [CALLER_TASK, channel, value]);
}

/** The graph and the subgraphs that it can list, by the names of the nodes that lead to each. */
export async function graphsIn(root: Graph): Promise<Map<string, Graph>> {
  const graphs = new Map([["", root]]);
  for await (const [path, graph] of root.getSubgraphsAsync?.(undefined, true) ?? []) graphs.set(path, graph as Graph);
  return graphs;
}

/**
 * Whether it is plain that no task follows a checkpoint, without reviving its state. A task needs a Send, or a value
 * in a channel that triggers its node, and pending writes may supply either.
 */
export async function isAtEnd({ values }: RunContext, graph: Graph, stored: Tuple): Promise<boolean> {
  const { channels, nodes } = pregelOf(graph);
  if (!channels || !nodes || stored.legacy || stored.writes.length > 0) return false;
  const held = new Map(stored.values);
  for (const name of new Set([TASKS, ...Object.values(nodes).flatMap(({ triggers }) => triggers)])) {
    const [value] = await values.load([held.get(name)]);
    if (channels[name]?.fromCheckpoint(value).isAvailable() !== false) return false;
  }
  return true;
}

/**
 * The tasks that follow a checkpoint. It throws if a reducer refuses one of the caller's writes. The graph is handed
 * the tuple, and DeltaChannels stay empty, to spare reads.
 */
export async function tasksAfter(graph: Graph, tuple: CheckpointTuple): Promise<Task[]> {
  const checkpoint = copyCheckpoint(tuple.checkpoint);
  // A run gives the caller's writes a new version, which is what triggers the node of a `goto`. `getState` does not.
  for (const [taskId, channel] of tuple.pendingWrites ?? []) {
    if (taskId !== CALLER_TASK || !channel.startsWith(GOTO_PREFIX)) continue;
    checkpoint.channel_versions[channel] = highestVersion(checkpoint) ?? 1;
    delete checkpoint.versions_seen[channel.slice(GOTO_PREFIX.length)]?.[channel];
  }
  const reader = {
    getTuple: async () => ({ ...tuple, checkpoint }),
    getDeltaChannelHistory: async () => ({}),
  };
  // With a namespace, the graph would look for a subgraph of its own.
  const configurable = { ...tuple.config.configurable, checkpoint_ns: "", __pregel_checkpointer: reader };
  return ((await graph.getState({ configurable })) as StateSnapshot).tasks;
}

/** A message, or a plain object that LangChain would make one of. */
export function isMessageLike(value: unknown): value is object {
  return typeof value === "object" && value !== null && "content" in value && ("role" in value || "type" in value);
}
