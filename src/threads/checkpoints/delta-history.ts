import type { Row } from "../../backend/backend.js";
import { keyAfter } from "../../backend/keys.js";
import { DamageError, unlessDamaged } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { decodeAll, decodeSound } from "../../storage/chunks.js";
import { PAGE_ROWS } from "../../storage/paging.js";
import { type Build, loadBlobs, type Wanted } from "../blobs/load.js";
import type { Head } from "../schema/head.js";
import { naturalRank, type Rank } from "../schema/order.js";
import { type CheckpointEntry, type CheckpointRecord, parseCheckpoint, type Write } from "../schema/records.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import { buildWrites, findCheckpoint, missingCheckpoint, readWrites, wantedWrites } from "./read.js";

/** A snapshot is often near, so the first page of ancestors is small. */
const FIRST_PAGE = 64;

export interface ChannelHistory {
  /** The value at the nearest ancestor that holds one, in a list of one. */
  readonly seed: readonly [Data] | undefined;
  /** The writes of each ancestor from there on, oldest ancestor first. */
  readonly steps: readonly (readonly Write<Data>[])[];
}

/** Skips damaged records, which may belong to other branches. One that is needed is then read by id, and fails there. */
async function soundOf(snapshot: Snapshot, rows: readonly Row[]): Promise<CheckpointRecord[]> {
  try {
    return await decodeAll(snapshot, rows, parseCheckpoint);
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    const sound: CheckpointRecord[] = [];
    for await (const group of decodeSound(snapshot, rows, parseCheckpoint, () => {})) {
      sound.push(...group.map(({ value }) => value));
    }
    return sound;
  }
}

type Finder = (id: string | undefined, from: Rank | undefined) => Promise<CheckpointRecord | undefined>;

/** Finds checkpoints by id, near `from`. Ancestors are mostly stored just before their child, so it reads by the page. */
function finderOf(snapshot: Snapshot, ns: string, known: readonly CheckpointRecord[]): Finder {
  const start = snapshot.keys.checkpoint(ns);
  let nearby = new Map<string | undefined, CheckpointRecord>();
  let limit = Math.max(FIRST_PAGE, 8 * known.length);
  return async (id, from) => {
    const found = nearby.get(id) ?? known.find((record) => record.id === id);
    if (found) return found;
    const below = from ? [{ start, end: keyAfter(snapshot.keys.checkpoint(ns, from)), limit, reverse: true }] : [];
    const [record, scans] = await findCheckpoint(snapshot, ns, id, below);
    nearby = new Map((await soundOf(snapshot, scans[0] ?? [])).map((other) => [other.id, other]));
    limit = PAGE_ROWS;
    return record;
  };
}

/** What one ancestor adds to the history of one channel. */
interface Link {
  readonly parent: string | undefined;
  readonly seed: ChannelHistory["seed"];
  readonly writes: readonly Write<Data>[];
}

/** The links of each channel, by the ancestor's id. */
type Links = ReadonlyMap<string, ReadonlyMap<string, Link>>;

function valueIn({ values }: Pick<CheckpointEntry<unknown>, "values">, channel: string): Wire {
  return values.find(([name]) => name === channel)?.[1] as Wire;
}

/** Reads the ancestors of some checkpoints of one namespace, back to a value of each channel that `wants` picks. */
async function readLinks(
  snapshot: Snapshot,
  find: Finder,
  starts: readonly CheckpointRecord[],
  channels: readonly string[],
  wants: (start: CheckpointRecord, channel: string) => boolean,
): Promise<Links> {
  const chains = channels.map((channel) => ({ channel, ancestors: new Map<string, CheckpointRecord>() }));
  const children: CheckpointRecord[] = [];
  for (const start of starts) {
    let open = chains.filter(({ channel }) => wants(start, channel));
    for (let child = start; open.length > 0 && child.parent !== undefined; ) {
      const { ns, parent, rank } = child;
      const visited = open[0]?.ancestors.get(parent);
      const ancestor = visited ?? (await find(parent, rank.offset > 0 ? rank : naturalRank(parent)));
      if (!ancestor && child.parentStored) throw missingCheckpoint(snapshot, { ns, id: parent });
      if (!ancestor) break;
      children.push(child);
      open = open.filter(({ ancestors }) => !ancestors.has(parent));
      for (const { ancestors } of open) ancestors.set(parent, ancestor);
      open = open.filter(({ channel }) => valueIn(ancestor, channel) === undefined);
      child = ancestor;
    }
  }

  const all = chains.flatMap(({ ancestors }) => [...ancestors.values()]);
  const writesOf = await readWrites(snapshot, all.reverse(), children);
  const wanted: Wanted[] = [];
  const plans = chains.map(({ channel, ancestors }) =>
    [...ancestors.values()].map((ancestor) => {
      const { ns, id, rank, parent } = ancestor;
      const [key, writesKey] = [snapshot.keys.checkpoint(ns, rank), snapshot.keys.writes(ns, id)];
      const seed = valueIn(ancestor, channel);
      const writes = writesOf(ns, id).filter((write) => write.channel === channel);
      wanted.push([key, [seed]], wantedWrites(writesKey, writes));
      return (build: Build): [string, Link] => [
        id,
        { parent, seed: seed === undefined ? seed : [build(key, seed)], writes: buildWrites(writesKey, writes, build) },
      ];
    }),
  );
  const build = await loadBlobs(snapshot, wanted);
  return new Map(channels.map((channel, i) => [channel, new Map(plans[i]?.map((plan) => plan(build)))]));
}

function historiesAt(
  links: Links,
  { id, parent }: Pick<CheckpointRecord, "id" | "parent">,
  channels: readonly string[],
): Map<string, ChannelHistory> {
  const historyOf = (channel: string): ChannelHistory => {
    const chain: Link[] = [];
    // Parents are the caller's word, so they can form a cycle.
    const seen = new Set([id]);
    for (let at = parent; at !== undefined && !seen.has(at) && !chain.at(-1)?.seed; ) {
      const link = links.get(channel)?.get(at);
      seen.add(at);
      if (link) chain.push(link);
      at = link?.parent;
    }
    return { seed: chain.at(-1)?.seed, steps: chain.reverse().map(({ writes }) => writes) };
  };
  return new Map(channels.map((channel) => [channel, historyOf(channel)]));
}

/** What rebuilds each of these channels at a checkpoint, in a few round trips however long the history is. */
export async function readDeltaHistory(
  snapshot: Snapshot,
  ns: string,
  id: string | undefined,
  channels: readonly string[],
): Promise<Map<string, ChannelHistory> | undefined> {
  const find = finderOf(snapshot, ns, []);
  const start = await find(id, id === undefined ? undefined : naturalRank(id));
  return start && historiesAt(await readLinks(snapshot, find, [start], channels, () => true), start, channels);
}

/**
 * LangGraph asks for the history of each checkpoint that it lists. This reads the histories of a whole page at the
 * first such call, since they mostly overlap. It resolves to `undefined` where the caller must read on its own.
 */
export function sharedHistory(
  session: Session,
  threadId: string,
  { incarnation, epoch }: Head,
  page: readonly CheckpointRecord[],
): (
  tuple: CheckpointEntry<unknown>,
) => (channels: readonly string[]) => Promise<Map<string, ChannelHistory> | undefined> {
  const lacks = (record: CheckpointEntry<unknown>, channel: string): boolean => valueIn(record, channel) === undefined;
  const byNamespace = new Map<string, Links | undefined>();
  const read = (ns: string, channels: readonly string[]): Promise<Links | undefined> =>
    session.read(threadId, async (snapshot) => {
      if (snapshot.head.incarnation !== incarnation || snapshot.head.epoch !== epoch) return undefined;
      const starts = page.filter((record) => record.ns === ns);
      return readLinks(snapshot, finderOf(snapshot, ns, starts), starts, channels, lacks);
    });
  return (tuple) => async (channels) => {
    if (!channels.every((channel) => lacks(tuple, channel))) return undefined;
    let links = byNamespace.get(tuple.ns);
    if (!channels.every((channel) => links?.has(channel))) {
      // Damage in the history of another checkpoint must not fail this one.
      links = await unlessDamaged(read(tuple.ns, [...new Set([...(links?.keys() ?? []), ...channels])]));
      byNamespace.set(tuple.ns, links);
    }
    return links && historiesAt(links, tuple, channels);
  };
}
