import type { RunnableConfig } from "@langchain/core/runnables";
import { END, messagesDeltaReducer, START } from "@langchain/langgraph/web";
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  copyCheckpoint,
  DeltaSnapshot,
  TASKS,
  uuid6,
} from "@langchain/langgraph-checkpoint";
import { isStoreFailure } from "../../base/errors.js";
import { BEFORE_SUBGRAPH_INPUT } from "../../langgraph/subgraph-memory.js";
import { checkpointIdOf, configOf, loadTuple, namespaceOf } from "../../langgraph/tuples.js";
import { listNamespaces, readLastOf } from "../../threads/index.js";
import { type Draft, stoppedReply } from "../background/drafts.js";
import { asCallerWrites, highestVersion, inputWrites, isMessageLike, pregelOf, type RunContext } from "../graph.js";
import type { Step } from "../state/steps.js";
import { fenced, isStopped, type Run } from "./attempts.js";
import { type CallResults, closeToolCalls, endsInOpenCall, toolResultsIn } from "./tool-calls.js";

// Closing a graph is one `put`: a checkpoint that triggers no node, and in which every tool call has a result.

export interface Closing extends Partial<CallResults> {
  /** The messages that were being streamed. Their words are saved as the reply. */
  readonly drafts?: readonly Draft[];
}

/** A checkpoint that has yet to be stored. */
interface ClosingCheckpoint {
  /** The checkpoint that it was made from, whose DeltaChannels it shares unless it has a snapshot. */
  readonly source: CheckpointTuple;
  readonly parent: string | undefined;
  readonly checkpoint: Checkpoint;
  readonly metadata: CheckpointMetadata;
}

function isTrigger(channel: string): boolean {
  return channel === START || channel === TASKS || /^(branch|join):/.test(channel);
}

/** A copy beside the checkpoint, and not after it, so that a DeltaChannel does not replay its pending writes. */
function siblingOf(source: CheckpointTuple): ClosingCheckpoint {
  const metadata = { step: -1, parents: {}, ...source.metadata, source: "update" } as const;
  const checkpoint = { ...copyCheckpoint(source.checkpoint), id: uuid6(metadata.step), ts: new Date().toISOString() };
  return { source, parent: checkpointIdOf(source.parentConfig), checkpoint, metadata };
}

/** A child of the root's checkpoint, in which the graph's reducers have applied these writes. */
async function childOf(
  { graph, saver }: RunContext,
  source: CheckpointTuple,
  pendingWrites: CheckpointPendingWrite[],
): Promise<ClosingCheckpoint> {
  let closed: ClosingCheckpoint | undefined;
  const recorder = {
    getTuple: async () => ({ ...source, pendingWrites }),
    getDeltaChannelHistory: saver.getDeltaChannelHistory.bind(saver),
    getNextVersion: saver.getNextVersion.bind(saver),
    async put(config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) {
      closed = { source, parent: source.checkpoint.id, checkpoint, metadata };
      return config;
    },
  };
  const configurable = { thread_id: source.config.configurable?.thread_id, __pregel_checkpointer: recorder };
  await pregelOf(graph).updateState({ configurable }, null, END);
  return closed as ClosingCheckpoint;
}

/** The channels that hold lists. Of DeltaChannels without a snapshot, only lists of messages are rebuilt. */
async function listsOf(
  { saver }: RunContext,
  { source, checkpoint, metadata }: ClosingCheckpoint,
): Promise<Map<string, { list: unknown[]; isDelta: boolean }>> {
  const lists = new Map<string, { list: unknown[]; isDelta: boolean }>();
  const unwrap = (value: unknown): unknown => (value instanceof DeltaSnapshot ? value.value : value);
  for (const [channel, value] of Object.entries(checkpoint.channel_values)) {
    const list = unwrap(value);
    if (Array.isArray(list) && !isTrigger(channel)) lists.set(channel, { list, isDelta: list !== value });
  }
  const channels = Object.keys(metadata.counters_since_delta_snapshot ?? {}).filter((channel) => !lists.has(channel));
  for (const [channel, history] of Object.entries(
    await saver.getDeltaChannelHistory({ config: source.config, channels }),
  )) {
    const writes = history.writes.map(([, , value]) => value);
    if (![unwrap(history.seed), ...writes].flat().some(isMessageLike)) continue;
    lists.set(channel, {
      list: messagesDeltaReducer((unwrap(history.seed) ?? []) as never, writes as never),
      isDelta: true,
    });
  }
  return lists;
}

/** Gives each open tool call a result, or adds the stopped reply. Resolves to the channels that it has changed. */
async function closeCalls(context: RunContext, closed: ClosingCheckpoint, closing: Closing): Promise<string[]> {
  const { source, checkpoint, metadata } = closed;
  const returned = toolResultsIn(source.pendingWrites?.filter(([, channel]) => !isTrigger(channel)));
  const lists = await listsOf(context, closed);
  const repaired = new Map<string, readonly unknown[]>();
  for (const [channel, { list }] of lists) {
    const withResults = closeToolCalls(list, { reason: "cut short", ...closing, returned });
    if (withResults !== list) repaired.set(channel, withResults);
  }
  // While a tool runs, whatever is being streamed comes from inside it, and is not the reply.
  const chat = [...lists.values()].some(({ list }) => endsInOpenCall(list)) ? undefined : chatAmong(lists);
  const reply = chat ? stoppedReply(chat.list, closing.drafts ?? []) : [];
  if (chat && reply.length > 0) repaired.set(chat.channel, [...(repaired.get(chat.channel) ?? chat.list), ...reply]);

  for (const [channel, list] of repaired) {
    checkpoint.channel_values[channel] = lists.get(channel)?.isDelta ? new DeltaSnapshot(list) : list;
    delete metadata.counters_since_delta_snapshot?.[channel];
  }
  return [...repaired.keys()];
}

/** The list that holds the conversation: `messages`, or else the first one with a message in it. */
function chatAmong(lists: ReadonlyMap<string, { list: unknown[] }>): { channel: string; list: unknown[] } | undefined {
  const all = [...lists].map(([channel, { list }]) => ({ channel, list }));
  return all.find(({ channel }) => channel === "messages") ?? all.find(({ list }) => list.some(isMessageLike));
}

async function store(run: Run<unknown>, closed: ClosingCheckpoint, changed: readonly string[]): Promise<void> {
  const { saver } = run.context;
  const { source, parent, checkpoint, metadata } = closed;
  const { channel_values: values, channel_versions: versions } = checkpoint;
  const triggers = Object.keys(values).filter(isTrigger);
  for (const channel of triggers) delete values[channel];
  const version = saver.getNextVersion(highestVersion(checkpoint) as number);
  for (const channel of [...triggers, ...changed]) versions[channel] = version;
  const configurable = { ...fenced(run), checkpoint_ns: namespaceOf(source.config), checkpoint_id: parent };
  await saver.put({ configurable }, checkpoint, metadata, versions);
}

/** Closes the root graph. The results of its finished tasks are kept, and so is input that no step has used yet. */
export async function closeRoot(run: Run<unknown>, root: Step, closing: Closing): Promise<void> {
  const { context } = run;
  const { graph, values, threadId } = context;
  if (root.tasks.length === 0 && root.stored.writes.length === 0) return;
  const close = async (closed: ClosingCheckpoint): Promise<void> =>
    store(run, closed, await closeCalls(context, closed, closing));
  try {
    // Reducers may change their arguments, so each try starts from a new copy.
    const tuple = await loadTuple(values, threadId, root.stored);
    const unused = root.tasks.some(({ id, name }) => name === START && !root.finished.has(id));
    const input = unused ? inputWrites(graph, tuple.checkpoint.channel_values[START]) : [];
    await close(await childOf(context, tuple, [...(tuple.pendingWrites ?? []), ...asCallerWrites(input)]));
  } catch (error) {
    if (isStopped(run, error) || isStoreFailure(error)) throw error;
    // A reducer or a size limit refuses the writes, which is likely why the run failed. Close it without them.
    await close(siblingOf(await loadTuple(values, threadId, root.stored)));
  }
}

/** Closes a subgraph that was left with open tool calls, and resolves to the id of the checkpoint that does it. */
async function closeSubgraph(run: Run<unknown>, last: CheckpointTuple, closing: Closing): Promise<string | undefined> {
  const triggers = Object.entries(last.checkpoint.channel_values).filter(([channel]) => isTrigger(channel));
  // A channel that has been emptied can still be stored, as empty lists.
  if (triggers.every(([, value]) => [value].flat(2).length === 0)) return undefined;
  const closed = siblingOf(last);
  const changed = await closeCalls(run.context, closed, closing);
  if (changed.length === 0) return undefined;
  await store(run, closed, changed);
  return closed.checkpoint.id;
}

/** Closes the unfinished subgraphs that have memory of their own, which their next call would continue from. */
export async function closeSubgraphs(run: Run<unknown>, closing: Closing): Promise<void> {
  const { threads, values, threadId } = run.context;
  const last = await threads.read(threadId, async (snapshot) =>
    readLastOf(snapshot, (await listNamespaces(snapshot)).persistent),
  );
  for (const stored of last ?? []) await closeSubgraph(run, await loadTuple(values, threadId, stored), closing);
}

/**
 * Makes a run close a subgraph when it next calls it. A subgraph can be left unfinished by a run that ends well, since
 * an agent hands a tool's error to its model.
 */
export function closingSubgraphs<T>(run: Run<T>): Run<T> {
  const { context, config } = run;
  const close = async (last: CheckpointTuple): Promise<CheckpointTuple | undefined> => {
    const id = await closeSubgraph(run, last, {});
    return id ? context.saver.getTuple(configOf(context.threadId, namespaceOf(last.config), id)) : undefined;
  };
  return { ...run, config: { ...config, configurable: { ...config.configurable, [BEFORE_SUBGRAPH_INPUT]: close } } };
}

/** Resolves to where a fork with new input should start: at a closed copy, if its checkpoint has open tool calls. */
export async function closeFork(run: Run<unknown>, from: object, closing: Closing): Promise<object> {
  const { context } = run;
  const id = checkpointIdOf({ configurable: from as Record<string, unknown> });
  const tuple = id === undefined ? undefined : await context.saver.getTuple(configOf(context.threadId, "", id));
  if (!tuple) return from;
  const closed = siblingOf(tuple);
  const changed = await closeCalls(context, closed, closing);
  if (changed.length === 0) return from;
  await store(run, closed, changed);
  return { checkpoint_id: closed.checkpoint.id };
}
