import type { RunnableConfig } from "@langchain/core/runnables";
import { type Command, END, type Send, START, type StateSnapshot } from "@langchain/langgraph/web";
import {
  type BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  copyCheckpoint,
  ERROR,
  INTERRUPT,
  maxChannelVersion,
  type PendingWrite,
  RESUME,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import { quote } from "../base/errors.js";
import { saverKey } from "./config.js";
import { hasNode } from "./graph.js";
import { changedPart, compiledOf, GOTO_PREFIX, type Graph, internalsOf } from "./internals.js";
import { CALLER_TASK, triggeredNodes } from "./triggers.js";

// What LangGraph keeps in a checkpoint and its writes, and how a graph reads one that is handed to it.

export type Task = StateSnapshot["tasks"][number];

/** A write that LangGraph ignores. */
export const NO_WRITE: PendingWrite = ["__no_writes__", null];

/** The path of a node's own task. Others, such as a `task()` that it calls, are made while it runs. */
const NODE_TASK_PATH = /^~__pregel_(?:pull, ([^,]*)|push, \d+, 0+)$/;

export function isNodeTaskPath(path: string): boolean {
  return NODE_TASK_PATH.test(path);
}

/** The node in a task's path. That of a Send has only a number. */
export function nodeOfTaskPath(path: string): string | undefined {
  return NODE_TASK_PATH.exec(path)?.[1];
}

/** Whether an edge or a `goto` started the task, as opposed to a Send or a call. */
export function isPulled({ path }: Task): boolean {
  return path?.[0] === "__pregel_pull";
}

/** The channel under which `atMostOnce` records a call among a step's writes. No graph has it. */
export const CALL_RECORD: string = "__edge_call";

/** Whether a write to this channel shows that its task has finished. */
export function isTaskResult(channel: string): boolean {
  return ![ERROR, INTERRUPT, RESUME, "__error_source_node__", CALL_RECORD].includes(channel);
}

/** Whether a value in this channel can start a task. */
export function isTrigger(channel: string): boolean {
  return channel === START || channel === TASKS || /^(branch|join):/.test(channel);
}

export function gotoWrite(target: string | Send): PendingWrite {
  return typeof target === "string" ? [GOTO_PREFIX + target, START] : [TASKS, target];
}

/** The writes of a Command's `update`. */
export function updateWrites(command: Command): PendingWrite[] {
  if (typeof command._updateAsTuples !== "function") throw changedPart(`a Command's "_updateAsTuples"`);
  return command.update === undefined ? [] : (command._updateAsTuples() as PendingWrite[]);
}

export function asCallerWrites(writes: readonly PendingWrite[]): CheckpointPendingWrite[] {
  return writes.map(([channel, value]) => [CALLER_TASK, channel, value]);
}

export function highestVersion({ channel_versions }: Checkpoint): number | string | undefined {
  const versions = Object.values(channel_versions);
  return versions.length > 0 ? maxChannelVersion(...versions) : undefined;
}

function triggersOf(graph: Graph): string[] {
  return [TASKS, ...Object.values(internalsOf(graph).nodes).flatMap(({ triggers }) => triggers)];
}

/** Of a checkpoint's channels, those that `isAtEnd` and `missingNodes` look at. */
export function schedulingChannels(graph: Graph, channels: readonly string[]): string[] {
  const triggers = new Set(triggersOf(graph));
  return channels.filter((name) => triggers.has(name) || isTrigger(name));
}

/** Whether no task follows a checkpoint that has these values and no writes. A task needs a Send, or a trigger. */
export function isAtEnd(graph: Graph, values: Readonly<Record<string, unknown>>): boolean {
  const { channels } = internalsOf(graph);
  return triggersOf(graph).every((name) => channels[name]?.fromCheckpoint(values[name]).isAvailable() === false);
}

/** The triggered nodes that the graph lacks. */
export function missingNodes(graph: Graph, values: Readonly<Record<string, unknown>>): string[] {
  return triggeredNodes(values).filter((node) => node !== END && !hasNode(graph, node));
}

export function missingNodeMessage(node: string): string {
  return `It waits for the node ${quote(node)}, which is no longer in the graph.`;
}

type DeltaSource = Pick<BaseCheckpointSaver, "getDeltaChannelHistory">;

/** Has the graph load this tuple in place of its saver's. Subgraphs and DeltaChannels come from `saver`, if given. */
async function withTuple<T>(
  tuple: CheckpointTuple | undefined,
  saver: (DeltaSource & Partial<BaseCheckpointSaver>) | undefined,
  call: (configurable: Record<string, unknown>) => Promise<T>,
): Promise<T> {
  let isRead = false;
  const reader = {
    getTuple: async (config: RunnableConfig) =>
      config.configurable?.checkpoint_ns ? saver?.getTuple?.(config) : ((isRead = true), tuple),
    getDeltaChannelHistory: async (options: never) => saver?.getDeltaChannelHistory(options) ?? {},
    getNextVersion: saver?.getNextVersion?.bind(saver),
    put: saver?.put?.bind(saver),
  };
  const result = await call(saverKey(reader));
  if (!isRead) throw changedPart("the way to hand a graph its saver");
  return result;
}

/** The state of a thread whose latest checkpoint is this one, with its pending writes applied. */
export function stateOf(
  graph: Graph,
  threadId: string,
  tuple: CheckpointTuple | undefined,
  saver: BaseCheckpointSaver,
  subgraphs: boolean = false,
): Promise<StateSnapshot> {
  return withTuple(tuple, saver, (own) =>
    compiledOf(graph).getState({ configurable: { thread_id: threadId, ...own } }, { subgraphs }),
  );
}

/**
 * The tasks that follow a checkpoint. It throws if a reducer refuses one of the caller's writes. Without `saver`,
 * DeltaChannels stay empty, which spares their reads.
 */
export async function tasksAfter(graph: Graph, tuple: CheckpointTuple, saver?: DeltaSource): Promise<Task[]> {
  const checkpoint = copyCheckpoint(tuple.checkpoint);
  // A run gives the caller's writes a new version, which is what triggers the node of a `goto`. `getState` does not.
  for (const [taskId, channel] of tuple.pendingWrites ?? []) {
    if (taskId !== CALLER_TASK || !channel.startsWith(GOTO_PREFIX)) continue;
    checkpoint.channel_versions[channel] = highestVersion(checkpoint) ?? 1;
    delete checkpoint.versions_seen[channel.slice(GOTO_PREFIX.length)]?.[channel];
  }
  // With a namespace, the graph would look for a subgraph of its own.
  const position = { ...tuple.config.configurable, checkpoint_ns: "" };
  const state = await withTuple({ ...tuple, checkpoint }, saver, (own) =>
    compiledOf(graph).getState({ configurable: { ...position, ...own } }),
  );
  return state.tasks;
}

/** The checkpoint that follows when the graph's reducers apply a tuple's writes and its tasks are dropped. */
export async function checkpointAfter(
  graph: Graph,
  tuple: CheckpointTuple,
  saver: BaseCheckpointSaver,
): Promise<[Checkpoint, CheckpointMetadata]> {
  let made: [Checkpoint, CheckpointMetadata] | undefined;
  const recorder = {
    getDeltaChannelHistory: saver.getDeltaChannelHistory.bind(saver),
    getNextVersion: saver.getNextVersion.bind(saver),
    async put(config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) {
      made = [checkpoint, metadata];
      return config;
    },
  };
  const { thread_id } = tuple.config.configurable ?? {};
  await withTuple(tuple, recorder, (own) =>
    compiledOf(graph).updateState({ configurable: { thread_id, ...own } }, null, END),
  );
  if (!made) throw changedPart("how updateState ends a run");
  return made;
}
