import { messagesDeltaReducer } from "@langchain/langgraph/web";
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointTuple,
  DeltaSnapshot,
} from "@langchain/langgraph-checkpoint";
import { type Data, Node } from "../../codec/data.js";
import { LIST } from "../../codec/tags.js";
import { inOrder, namespaceOf } from "../../langgraph/tuples.js";
import { channelKind, isTrigger } from "../../pregel/index.js";
import type { Tuple } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import { callIdOf, endsInOpenCall, isMessageLike } from "./history.js";

// Finding the lists of messages in a graph's state.

export interface Channel {
  readonly name: string;
  readonly list: unknown[];
  readonly isDelta: boolean;
}

const unwrap = (value: unknown): unknown => (value instanceof DeltaSnapshot ? value.value : value);

/**
 * The channels of a checkpoint that hold lists. Of DeltaChannels without a snapshot, only lists of messages are
 * rebuilt, from the ancestors of `source`.
 */
export async function listsOf(
  { graph, saver }: RunContext,
  source: CheckpointTuple,
  checkpoint: Checkpoint = source.checkpoint,
  metadata: CheckpointMetadata | undefined = source.metadata,
): Promise<Channel[]> {
  const lists = Object.entries(checkpoint.channel_values).flatMap(([name, value]): Channel | [] => {
    const list = unwrap(value);
    return Array.isArray(list) && !isTrigger(name) ? { name, list, isDelta: list !== value } : [];
  });
  // On LangGraph 1.4.0, a checkpoint from `updateState` does not name its DeltaChannels.
  const declared = namespaceOf(source.config) === "" ? Object.keys(checkpoint.channel_versions) : [];
  const replayed = new Set([
    ...Object.keys(metadata?.counters_since_delta_snapshot ?? {}),
    ...declared.filter((name) => channelKind(graph, name) === "delta"),
  ]);
  const channels = [...replayed].filter((channel) => lists.every(({ name }) => name !== channel));
  const histories = await saver.getDeltaChannelHistory({ config: source.config, channels });
  for (const [name, history] of Object.entries(histories)) {
    const [seed, writes] = [unwrap(history.seed), history.writes.map(([, , value]) => value)];
    if (![seed, ...writes].flat().some(isMessageLike)) continue;
    lists.push({ name, list: messagesDeltaReducer((seed ?? []) as never, writes as never), isDelta: true });
  }
  return lists;
}

/** The lists in the state at a checkpoint of the root graph, or at the latest. */
export async function listsAt(context: RunContext, checkpointId: string | undefined): Promise<(readonly unknown[])[]> {
  const tuple = await context.saver.getTuple({
    configurable: { thread_id: context.threadId, checkpoint_id: checkpointId },
  });
  return tuple ? (await listsOf(context, tuple)).map(({ list }) => list) : [];
}

/** The list that holds the conversation: `messages`, or else the first one with a message in it. */
export function chatAmong(lists: readonly Channel[]): Channel | undefined {
  return lists.find(({ name }) => name === "messages") ?? lists.find(({ list }) => list.some(isMessageLike));
}

/** While a tool runs, whatever is being streamed comes from inside it, and is not the reply. */
export function chatAwaitingReply(lists: readonly Channel[]): Channel | undefined {
  return lists.some(({ list }) => endsInOpenCall(list)) ? undefined : chatAmong(lists);
}

/** Whether one of these channels ends in a tool call with no result. It revives only the last few messages. */
export async function hasOpenCall(context: RunContext, stored: Tuple, channels: readonly string[]): Promise<boolean> {
  const { graph, threads, threadId, values } = context;
  const held = new Set(stored.values.map(([name]) => name));
  const replayed = channels.filter((name) => channelKind(graph, name) === "delta" && !held.has(name));
  const histories = replayed.length > 0 ? await threads.deltaHistory(threadId, "", stored.id, replayed) : undefined;
  const sources: (readonly Data[])[] = [
    ...stored.values.flatMap(([name, data]) => (channels.includes(name) ? [[data]] : [])),
    ...[...(histories?.values() ?? [])].map(({ seed = [], steps }) => [
      ...seed,
      ...steps.flatMap(inOrder).map(({ value }) => value),
    ]),
  ];
  for (const parts of sources) {
    const items = parts.flatMap((data) => (data instanceof Node && data.tag === LIST ? data.values : [data]));
    const tail: unknown[] = [];
    while (items.length > 0 && tail.every((message) => callIdOf(message) !== undefined)) {
      tail.splice(0, 0, ...[unwrap((await values.load([items.pop()]))[0])].flat().slice(-MAX_TAIL));
    }
    if (endsInOpenCall(tail)) return true;
  }
  return false;
}

/** More results than one message has calls. */
const MAX_TAIL = 10_000;
