import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointListOptions, CheckpointTuple, DeltaChannelHistory } from "@langchain/langgraph-checkpoint";
import { optionalId, requireCount } from "../base/arguments.js";
import { StaleError } from "../base/conflict.js";
import { inThread, invalidArgument } from "../base/errors.js";
import type { Data } from "../codec/data.js";
import type { ListedTuple } from "../threads/index.js";
import type { SaverCore } from "./core.js";
import { memoryFor, rewindsSubgraph } from "./subgraph-memory.js";
import { checkpointIdOf, inOrder, loadTuple, loadWrites, namespaceOf, THREAD_ID, wasLoaded } from "./tuples.js";

/** The checkpoints at which listings are paused, by the config object that they handed out. */
export type Listings = WeakMap<RunnableConfig, ListedTuple>;

/** Runs `work` at once, and names the thread in what it throws. */
export async function about<T>(threadId: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw inThread(error, threadId);
  }
}

export async function* listTuples(
  { threads, values }: SaverCore,
  paused: Listings,
  config: RunnableConfig,
  options: CheckpointListOptions,
): AsyncGenerator<CheckpointTuple> {
  const { thread_id, checkpoint_ns } = config?.configurable ?? {};
  const only = optionalId(thread_id, THREAD_ID);
  options ??= {};
  const matches = options.filter && Object.keys(options.filter).length > 0 && values.matcher(options.filter);
  const query = {
    ns: checkpoint_ns === undefined || checkpoint_ns === null ? undefined : namespaceOf(config),
    id: checkpointIdOf(config),
    before: checkpointIdOf(options.before),
    filter: matches ? async (data: Data) => matches((await values.load([data]))[0]) : undefined,
  };
  let limit = requireCount(options.limit ?? Infinity, "limit", 0);
  for await (const threadId of only === undefined ? threads.threadIds() : [only]) {
    if (limit === 0) return;
    for await (const tuple of threads.listCheckpoints(threadId, { ...query, limit })) {
      limit--;
      const loaded = await about(threadId, () => loadTuple(values, threadId, tuple));
      const listed = rewindsSubgraph(config, options) ? await memoryFor(config, loaded) : loaded;
      paused.set(loaded.config, tuple);
      try {
        yield listed;
      } finally {
        paused.delete(loaded.config);
      }
    }
  }
}

export async function deltaHistories(
  { threads, values }: SaverCore,
  paused: Listings,
  options: { config: RunnableConfig; channels: string[] },
): Promise<Record<string, DeltaChannelHistory>> {
  const { config, channels } = options ?? {};
  if (!Array.isArray(channels)) throw invalidArgument("channels must be a list of names.");
  const threadId = optionalId(config?.configurable?.thread_id, THREAD_ID);
  const histories = new Map(channels.map((channel): [string, DeltaChannelHistory] => [channel, { writes: [] }]));
  if (threadId === undefined || channels.length === 0) return Object.fromEntries(histories);
  return about(threadId, async () => {
    const [ns, id] = [namespaceOf(config), checkpointIdOf(config)];
    const listed = paused.get(config);
    // The caller may have changed the config since.
    const shared = listed?.threadId === threadId && listed.ns === ns && listed.id === id ? listed : undefined;
    const stored = (await shared?.deltaHistory(channels)) ?? (await threads.deltaHistory(threadId, ns, id, channels));
    // A prune or a rollback has just taken the checkpoint, and an empty history would pass for its state.
    if (!stored && wasLoaded(config)) throw new StaleError("Its history", { threadId });
    for (const [channel, { seed, steps }] of stored ?? []) {
      const writes = await loadWrites(values, steps.flatMap(inOrder));
      histories.set(channel, seed ? { writes, seed: (await values.load(seed))[0] } : { writes });
    }
    return Object.fromEntries(histories);
  });
}
