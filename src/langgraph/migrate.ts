import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { compareKeys } from "../backend/keys.js";
import { optionsOf, requireId } from "../base/arguments.js";
import { CheckpointError, hasCode, invalidArgument, messageOf, quote } from "../base/errors.js";
import { LONG_OPTIONS, type LongOptions, type Tick, ticker } from "../base/progress.js";
import { type Address, addressOf } from "../threads/index.js";
import { findCore } from "./core.js";
import { changeMark, checksumOf, readMark } from "./migrate-marks.js";
import { migrateRuns } from "./migrate-runs.js";
import { type LeftBehind, migrateStore } from "./migrate-store.js";
import { callsOf, progressOf } from "./migrate-writes.js";
import { EdgeSaver } from "./saver.js";
import { checkpointIdOf, configOf, namespaceOf } from "./tuples.js";

export interface MigrateOptions extends LongOptions {
  /** Default: every thread that the source lists, and all else that a saver of this package holds. */
  readonly threadIds?: readonly string[] | undefined;
}

/** What a migration went through, those that an earlier attempt had brought included. */
export interface Migration {
  threads: number;
  checkpoints: number;
  /** Present if the source has something that the target could not take, and that `clear()` would therefore lose. */
  leftBehind?: LeftBehind[];
}

/** What a migration has not brought. */
interface Gaps {
  readonly left: Set<LeftBehind>;
  /** The threads that a run is at work on. */
  readonly running: string[];
}

type Saver = BaseCheckpointSaver<string | number>;

/**
 * Brings whole histories from any checkpoint saver to any other: forks, subgraphs and pending writes too. It leaves
 * the source as it is. Run again, it adds what the target lacks, and never overrides what the target has gained since.
 * What was deleted in a target from this package stays deleted.
 *
 * @example
 * await migrate(SqliteSaver.fromConnString("chat.db"), saver, { onProgress: ({ done }) => console.log(done) });
 */
export async function migrate(source: Saver, target: Saver, options: MigrateOptions = {}): Promise<Migration> {
  if (source === target || [source, target].some((saver) => typeof saver?.getTuple !== "function")) {
    throw invalidArgument("migrate takes two different checkpoint savers.");
  }
  options = optionsOf(options, "migrate", { ...LONG_OPTIONS, threadIds: true });
  if (options.threadIds && !Array.isArray(options.threadIds)) throw invalidArgument("threadIds must be a list.");
  const tick = ticker(options);
  const migration: Migration = { threads: 0, checkpoints: 0 };
  const clashes: string[] = [];
  const gaps: Gaps = { left: new Set(), running: [] };
  let threadId: string | undefined;
  try {
    const named = options.threadIds?.map((id) => requireId(id, "threadIds"));
    for (const id of named ?? (await fromSource(undefined, () => threadsOf(source, tick)))) {
      threadId = id;
      const route = await fromSource(id, () => routeOf(source, id));
      const checkpoints = await migrateOnce(source, target, route, tick, gaps);
      if (checkpoints === undefined) clashes.push(route.to);
      migration.checkpoints += checkpoints ?? 0;
      migration.threads += Number(Boolean(checkpoints));
    }
    threadId = undefined;
    const core = findCore(source);
    if (core && !named) for (const kind of await migrateStore(core, findCore(target), tick)) gaps.left.add(kind);
  } catch (cause) {
    if (cause instanceof CheckpointError) throw cause;
    const message = `The migration failed (${messageOf(cause)}). It is safe to run again.`;
    throw new CheckpointError("storage_failed", message, { cause, ...(threadId !== undefined && { threadId }) });
  }
  if (gaps.running[0] !== undefined) {
    const message = `A run is at work on it in the source. Run the migration again once that has ended. Such threads: ${gaps.running.length}.`;
    throw new CheckpointError("thread_busy", message, { threadId: gaps.running[0] });
  }
  if (clashes[0] === undefined)
    return gaps.left.size > 0 ? { ...migration, leftBehind: [...gaps.left].sort() } : migration;
  const message =
    `The target has another history or other runs under this id, which was left as it is. To get the source's, migrate it into an ` +
    `InMemorySaver, export it, and import it under a free id. ` +
    `Threads that clash: ${clashes.length}. All others were migrated.`;
  throw new CheckpointError("thread_exists", message, { threadId: clashes[0] });
}

/** From the first used to the last where that is known, so that the target lists them in the same order. */
async function threadsOf(source: Saver, tick: Tick): Promise<string[]> {
  const ids = new Set<string>();
  if (source instanceof EdgeSaver) for await (const { threadId } of source.listThreads()) ids.add(threadId);
  else {
    for await (const { config } of source.list({ configurable: {} })) {
      ids.add(String(config.configurable?.thread_id));
      tick(0);
    }
  }
  return source instanceof EdgeSaver ? [...ids].reverse() : [...ids];
}

/** Running again cannot mend a source that fails to decode its own rows, so its errors do not advise that. */
async function fromSource<T>(threadId: string | undefined, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    if (cause instanceof CheckpointError) throw cause;
    const message = `The source could not be read (${cause instanceof Error ? `${cause.name}: ` : ""}${messageOf(cause)}).`;
    throw new CheckpointError("storage_failed", message, { cause, ...(threadId !== undefined && { threadId }) });
  }
}

/** A thread's id in each saver, and its latest checkpoint in the source. */
interface Route {
  readonly from: string;
  readonly to: string;
  readonly latest: string | undefined;
}

/** LangGraph's SqliteSaver stores the id 42 as "42.0". Every other saver looks for it under "42". */
async function routeOf(source: Saver, id: string): Promise<Route> {
  const core = findCore(source);
  if (core) return { from: id, to: id, latest: (await core.threads.getThread(id))?.head.history.latest };
  const latestOf = async (thread_id: string | number): Promise<string | undefined> =>
    (await source.getTuple({ configurable: { thread_id } }))?.checkpoint.id;
  const [, digits] = /^(-?\d+)(\.0)?$/.exec(id) ?? [];
  const latest = digits && !(await latestOf(digits)) && (await latestOf(`${digits}.0`));
  // A saver that refuses a number has never stored one.
  if (latest && latest === (await latestOf(Number(digits)).catch(() => {}))) {
    return { from: `${digits}.0`, to: digits, latest };
  }
  return { from: id, to: id, latest: await latestOf(id) };
}

/** Whether the source's thread is the one that had this checkpoint, even if it has pruned it since. */
async function hadCheckpoint(source: Saver, threadId: string, id: string | undefined, tick: Tick): Promise<boolean> {
  if (id === undefined) return true;
  const roots = (await fromSource(threadId, () => addressesOf(source, threadId, tick))).filter(({ ns }) => ns === "");
  return roots.some((root) => root.id === id) || Boolean(roots[0]?.parent && roots[0].id > id);
}

/**
 * Brings a thread with its metadata and runs, except for what the target has deleted since an earlier migration. Resolves to the
 * number of its checkpoints, or to `undefined` if the target has another history.
 */
async function migrateOnce(
  source: Saver,
  target: Saver,
  route: Route,
  tick: Tick,
  gaps: Gaps,
): Promise<number | undefined> {
  const { from, to, latest } = route;
  const core = findCore(target);
  const mark = core && (await readMark(core, to));
  const before = mark && (await core.threads.getThread(to))?.head;
  const isSameLife = mark?.incarnation === before?.incarnation;
  // Sync and imports also give a thread a new life, so one that has checkpoints may still be the same.
  const wasRemoved = mark && !isSameLife && (await hadCheckpoint(source, from, mark.latest, tick));
  if (wasRemoved && !before?.history.count) return 0;

  const copied = await copyRecords(source, target, from, tick);
  const checkpoints = copied ?? (await migrateThread(source, target, route, tick));
  if (checkpoints === undefined) return wasRemoved ? 0 : undefined;
  const fields = await migrateMetadata(source, target, to, (isSameLife || wasRemoved) && mark ? mark.fields : []);
  const incarnation = (await core?.threads.getThread(to))?.head.incarnation;
  // A source that lacks the thread says nothing about what another has brought.
  if (core && incarnation && (latest || fields.length > 0)) {
    await changeMark(core, to, mark, { incarnation, latest, fields });
  }
  const origin = findCore(source);
  const runs = origin && (await migrateRuns(origin, core, to, copied !== undefined));
  if (runs === "running") gaps.running.push(to);
  if (runs === "left") gaps.left.add("runs");
  if (!core && source instanceof EdgeSaver && Object.keys((await source.getThread(from))?.metadata ?? {}).length > 0)
    gaps.left.add("metadata");
  // An abort ends the call at a tick, which must not part a thread from its mark.
  tick(copied ?? 0);
  return runs === "clash" ? undefined : checkpoints;
}

/** Adds the fields that the target lacks and was never `brought`. Resolves to the checksums of all. */
async function migrateMetadata(
  source: Saver,
  target: Saver,
  threadId: string,
  brought: readonly number[],
): Promise<number[]> {
  if (!(source instanceof EdgeSaver && target instanceof EdgeSaver)) return [];
  const fields = Object.entries((await source.getThread(threadId))?.metadata ?? {});
  if (fields.length === 0) return [];
  const held = (await target.getThread(threadId))?.metadata ?? {};
  const lacking = fields.filter(([key]) => !Object.hasOwn(held, key) && !brought.includes(checksumOf(key)));
  if (lacking.length > 0) await target.updateThread(threadId, Object.fromEntries(lacking));
  return fields.map(([key]) => checksumOf(key));
}

/**
 * The fast path between two of our savers: copies the records of a thread that the target lacks, with their real task
 * paths. Resolves to the number of its checkpoints, or to `undefined` if the fast path does not apply.
 */
async function copyRecords(source: Saver, target: Saver, threadId: string, tick: Tick): Promise<number | undefined> {
  const [from, to] = [findCore(source), findCore(target)];
  if (!from || !to?.values.canRead(from.values)) return undefined;
  try {
    return await from.threads.copy(threadId, to.threads, threadId, () => tick(0));
  } catch (error) {
    if (hasCode(error, "thread_exists", "thread_not_found")) return undefined;
    throw error;
  }
}

interface Listed extends Address {
  readonly address: string;
  readonly parent: string | undefined;
  readonly progress: ReadonlySet<string>;
}

/** Oldest first. The values are not kept, since the tuples of a long thread are far larger than its store. */
async function addressesOf(saver: Saver, threadId: string, tick: Tick): Promise<Listed[]> {
  const addresses: Listed[] = [];
  for await (const tuple of saver.list({ configurable: { thread_id: threadId } })) {
    const [ns, id, parentId] = [namespaceOf(tuple.config), tuple.checkpoint.id, checkpointIdOf(tuple.parentConfig)];
    const parent = parentId === undefined ? undefined : addressOf(ns, parentId);
    // Some savers list checkpoints without their writes.
    const writes = tuple.pendingWrites ?? (await saver.getTuple(configOf(threadId, ns, id)))?.pendingWrites;
    addresses.push({ ns, id, address: addressOf(ns, id), parent, progress: progressOf(writes ?? []) });
    tick(0);
  }
  // Our own order holds whatever the clocks said. Any other saver's is that of its ids.
  return saver instanceof EdgeSaver ? addresses.reverse() : addresses.sort((a, b) => compareKeys(a.id, b.id));
}

/**
 * The source's checkpoints that the target should have, or `undefined` if the two histories have diverged. A put makes
 * its checkpoint the latest, so this leaves out any that the target has moved past or pruned.
 */
function checkpointsToBring(offered: Listed[], held: Listed[], present: ReadonlySet<string>): Listed[] | undefined {
  const [lastOffered, lastHeld] = [offered.at(-1), held.at(-1)];
  if (!lastOffered || !lastHeld) return offered;
  const oldest = held.find(({ ns }) => ns === "");
  const reached = offered.findIndex(({ address }) => address === lastHeld.address);
  if (reached >= 0) return offered.filter(({ address }, i) => i > reached || present.has(address) || !oldest?.parent);
  const wentOnFromIt = present.has(lastOffered.address) || (oldest?.parent && oldest.id > lastOffered.id);
  return wentOnFromIt ? [] : undefined;
}

/** Whether `one` has a checkpoint, a write or an answer that `other` lacks. */
function isAhead(one: Listed, other: Listed | undefined): boolean {
  return !other || [...one.progress].some((mark) => !other.progress.has(mark));
}

/** Resolves to the number of the thread's checkpoints, or to `undefined` if the target has another history. */
async function migrateThread(source: Saver, target: Saver, route: Route, tick: Tick): Promise<number | undefined> {
  const inTarget = await addressesOf(target, route.to, tick);
  const held = new Map(inTarget.map((listed) => [listed.address, listed]));
  const addresses = await fromSource(route.from, () => addressesOf(source, route.from, tick));
  const wanted = checkpointsToBring(addresses, inTarget, new Set(held.keys()));
  if (!wanted) return undefined;
  const sourceAhead = wanted.some((listed) => isAhead(listed, held.get(listed.address)));
  const targetAhead = wanted.some((listed) => isAhead(held.get(listed.address) ?? listed, listed));
  if (sourceAhead && targetAhead) return undefined;
  const parents = new Set(inTarget.map(({ parent }) => parent));
  for (const listed of wanted) {
    const { address } = listed;
    // When a subgraph goes on, the interrupt of the unfinished step around it is replaced, with no other change there.
    const mayBeStale = sourceAhead && !parents.has(address);
    if (mayBeStale || isAhead(listed, held.get(address))) {
      await bringCheckpoint(source, target, route, listed, held.has(address));
    }
    tick(1);
  }
  return addresses.length;
}

async function bringCheckpoint(
  source: Saver,
  target: Saver,
  { from, to: threadId }: Route,
  { ns, id }: Address,
  onlyWrites: boolean,
): Promise<void> {
  const config = configOf(threadId, ns, id);
  const tuple = await fromSource(from, () => source.getTuple(configOf(from, ns, id)));
  if (!tuple) {
    const message = `The checkpoint ${quote(id)} left the source during the migration. Run it again.`;
    throw new CheckpointError("conflict", message, { threadId });
  }
  const { checkpoint, metadata, parentConfig, pendingWrites = [] } = tuple;
  if (!onlyWrites) {
    const parent = { thread_id: threadId, checkpoint_ns: ns, checkpoint_id: checkpointIdOf(parentConfig) };
    await target.put({ configurable: parent }, checkpoint, metadata as never, checkpoint.channel_versions);
  }
  if (pendingWrites.length === 0) return;
  const stored = await findCore(source)?.threads.getCheckpoint(threadId, ns, id);
  const paths = new Map(stored?.writes.map(({ taskId, taskPath }) => [taskId, taskPath]));
  for (const { writes, taskId, path } of callsOf(pendingWrites)) {
    await target.putWrites(config, writes, taskId, paths.get(taskId) ?? path);
  }
}
