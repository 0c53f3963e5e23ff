import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  maxChannelVersion,
  type PendingWrite,
  TASKS,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { optionalId, requireId, toId } from "../base/arguments.js";
import { inThread, invalidArgument } from "../base/errors.js";
import type { CaptureCache } from "../codec/capture.js";
import type { Data } from "../codec/data.js";
import { setOwn } from "../codec/type-codec.js";
import type { CheckpointPut, ThreadEntry, Tuple, Write, WritesPut } from "../threads/index.js";
import type { ThreadInfo } from "./options.js";
import { dumpChannel } from "./untracked.js";
import type { ValueCodec } from "./values.js";

// Converts between LangGraph's types and those of `ThreadStore`. Nothing here touches storage.

export const THREAD_ID: string = "configurable.thread_id";

export function namespaceOf(config: RunnableConfig): string {
  return toId(config.configurable?.checkpoint_ns ?? "", "configurable.checkpoint_ns");
}

export function checkpointIdOf(config: RunnableConfig | undefined): string | undefined {
  const { checkpoint_id, thread_ts } = config?.configurable ?? {};
  return optionalId(checkpoint_id, "configurable.checkpoint_id") ?? optionalId(thread_ts, "configurable.thread_ts");
}

export function configOf(threadId: string, ns: string, id: string): RunnableConfig {
  return { configurable: { thread_id: threadId, checkpoint_ns: ns, checkpoint_id: id } };
}

export function captureCheckpoint(
  values: ValueCodec,
  captureCache: CaptureCache,
  config: RunnableConfig,
  checkpoint: Checkpoint,
  metadata: CheckpointMetadata | undefined,
  newVersions: ChannelVersions | undefined,
): CheckpointPut {
  const id = requireId(checkpoint?.id, "checkpoint.id");
  const { id: _, channel_values, ...checkpointFields } = checkpoint;
  const channels = channel_values ?? {};
  const parent = checkpointIdOf(config);
  const around = Object.values(metadata?.parents ?? {}).filter((each) => typeof each === "string");
  const ns = namespaceOf(config);
  // The counters name each DeltaChannel since its last snapshot. Where `delta_writes_versioned` is set, LangGraph
  // does not replay a channel that has no version, since it has never been written.
  const skipsUnwritten =
    (metadata as { delta_writes_versioned?: unknown } | undefined)?.delta_writes_versioned === true;
  const replayed = Object.keys(metadata?.counters_since_delta_snapshot ?? {}).filter(
    (channel) =>
      !Object.hasOwn(channels, channel) &&
      !(skipsUnwritten && checkpointFields.channel_versions?.[channel] === undefined),
  );
  const source = metadata?.source;
  return {
    ns,
    id,
    parent,
    root: ns === "" ? undefined : optionalId(metadata?.parents?.[""], "metadata.parents"),
    enclosing: ns === "" ? [] : around.flatMap((each) => optionalId(each, "metadata.parents") ?? []),
    replayed,
    legacy: checkpoint.v < 4,
    cause: source === "update" || source === "fork" ? "edit" : source === "loop" && parent ? "step" : "input",
    startsEmpty: ns === "" && source === "input" && metadata?.step === -1,
    changed: Object.keys(newVersions ?? channels),
    checkpointFields: values.capture(checkpointFields, "checkpoint"),
    metadata: values.dump(metadata, "metadata"),
    values: Object.entries(channels).map(([channel, value]) => {
      const data = dumpChannel(values, value, channel, captureCache);
      captureCache.set(channel, data);
      return [channel, data];
    }),
  };
}

export function captureWrites(
  values: ValueCodec,
  captureCache: CaptureCache,
  config: RunnableConfig,
  writes: readonly PendingWrite[],
  taskId: string,
  taskPath: string | undefined,
): WritesPut {
  if (!Array.isArray(writes) || !writes.every((write) => Array.isArray(write) && typeof write[0] === "string")) {
    throw invalidArgument("writes must be a list of [channel, value] pairs.");
  }
  return {
    ns: namespaceOf(config),
    id: requireId(config.configurable?.checkpoint_id, "configurable.checkpoint_id"),
    taskId: requireId(taskId, "taskId"),
    taskPath: toId(taskPath ?? "", "taskPath"),
    writes: writes.map(([channel, value]: PendingWrite, index) => [
      Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : index,
      channel,
      values.dump(value, channel, captureCache),
    ]),
  };
}

/** LangGraph orders writes by code point, as Python does. Its own comparator is missing from older releases. */
function compareCodePoints(a: string, b: string): number {
  let i = 0;
  while (i < a.length && a.codePointAt(i) === b.codePointAt(i)) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}

/** The writes of one checkpoint, in the order that a run applies them. */
export function inOrder(writes: readonly Write<Data>[]): Write<Data>[] {
  return writes.toSorted(
    (a, b) => compareCodePoints(a.taskPath, b.taskPath) || compareCodePoints(a.taskId, b.taskId) || a.index - b.index,
  );
}

export async function loadWrites(
  values: ValueCodec,
  writes: readonly Write<Data>[],
): Promise<CheckpointPendingWrite[]> {
  const loaded = await values.load(writes.map(({ value }) => value));
  return writes.map(({ taskId, channel }, i) => [taskId, channel, loaded[i]]);
}

const loadedIds = new WeakMap<RunnableConfig, string>();

/** Whether this is the very config of a tuple that has been read, so that its checkpoint is known to have existed. */
export function wasLoaded(config: RunnableConfig): boolean {
  return loadedIds.has(config) && loadedIds.get(config) === checkpointIdOf(config);
}

export async function loadTuple(values: ValueCodec, threadId: string, tuple: Tuple): Promise<CheckpointTuple> {
  const { ns, id, parent } = tuple;
  const [metadata, ...loaded] = await values.load([tuple.metadata, ...tuple.values.map(([, value]) => value)]);
  const checkpoint: Checkpoint = {
    ...(values.revive(tuple.checkpointFields) as Checkpoint),
    id,
    channel_values: Object.fromEntries(tuple.values.map(([channel], i) => [channel, loaded[i]])),
  };

  // Before version 4, a step's Sends were kept only as writes of the checkpoint before.
  const sends = inOrder(tuple.parentWrites).filter(({ channel }) => channel === TASKS);
  if (sends.length > 0) {
    const versions = Object.values(checkpoint.channel_versions ?? {});
    checkpoint.channel_values[TASKS] = await values.load(sends.map(({ value }) => value));
    checkpoint.channel_versions = {
      ...checkpoint.channel_versions,
      [TASKS]: versions.length > 0 ? maxChannelVersion(...versions) : 1,
    };
  }
  const config = configOf(threadId, ns, id);
  loadedIds.set(config, id);
  return {
    config,
    checkpoint,
    metadata: metadata as CheckpointMetadata,
    ...(parent !== undefined && { parentConfig: configOf(threadId, ns, parent) }),
    pendingWrites: await loadWrites(values, inOrder(tuple.writes)),
  };
}

export function loadThread(values: ValueCodec, entry: ThreadEntry): ThreadInfo {
  return infoOf(entry, values.revive(entry.metadata) as ThreadInfo["metadata"]);
}

/** Sync can bring metadata of a type that this saver lacks. That must not end the list, so only the field throws. */
export function loadListedThread(values: ValueCodec, entry: ThreadEntry): ThreadInfo {
  const metadata: ThreadInfo["metadata"] = {};
  entry.metadata.keys?.forEach((key, i) => {
    try {
      setOwn(metadata, key, values.revive(entry.metadata.values[i]));
    } catch (error) {
      const get = (): never => {
        throw inThread(error, entry.threadId);
      };
      Object.defineProperty(metadata, key, { get, configurable: true });
    }
  });
  return infoOf(entry, metadata);
}

function infoOf({ threadId, head: { activity } }: ThreadEntry, metadata: ThreadInfo["metadata"]): ThreadInfo {
  return { threadId, createdAt: new Date(activity.createdAt), updatedAt: new Date(activity.usedAt), metadata };
}
