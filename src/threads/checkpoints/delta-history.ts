import type { Row } from "../../backend/backend.js";
import { keyAfter } from "../../backend/keys.js";
import { DamageError } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { decodeAll, decodeSound } from "../../storage/chunks.js";
import { PAGE_ROWS } from "../../storage/paging.js";
import { loadBlobs, type Wanted } from "../blobs/load.js";
import { naturalRank, type Rank } from "../schema/order.js";
import { type CheckpointRecord, parseCheckpoint, type Write } from "../schema/records.js";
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

/**
 * The ancestors of a checkpoint, nearest first, each with its child. They are mostly stored just before it, so they are
 * read by the page.
 */
async function* ancestorsOf(
  snapshot: Snapshot,
  ns: string,
  id: string | undefined,
): AsyncGenerator<[ancestor: CheckpointRecord, child: CheckpointRecord]> {
  const nearby = new Map<string, CheckpointRecord>();
  const find = async (wanted: string | undefined, from: Rank | undefined, limit: number) => {
    const start = snapshot.keys.checkpoint(ns);
    const below = from ? [{ start, end: keyAfter(snapshot.keys.checkpoint(ns, from)), limit, reverse: true }] : [];
    const [record, scans] = await findCheckpoint(snapshot, ns, wanted, below);
    nearby.clear();
    for (const other of await soundOf(snapshot, scans[0] ?? [])) nearby.set(other.id, other);
    return record;
  };

  let child = await find(id, id === undefined ? undefined : naturalRank(id), FIRST_PAGE);
  const seen = new Set([child?.id]);
  while (child?.parent !== undefined && !seen.has(child.parent)) {
    const { parent, parentStored, rank } = child;
    seen.add(parent);
    const ancestor: CheckpointRecord | undefined =
      nearby.get(parent) ?? (await find(parent, rank.offset > 0 ? rank : naturalRank(parent), PAGE_ROWS));
    if (ancestor) yield [ancestor, child];
    else if (parentStored) throw missingCheckpoint(snapshot, { ns, id: parent });
    child = ancestor;
  }
}

/** What rebuilds each of these channels at a checkpoint, in a few round trips however long the history is. */
export async function readDeltaHistory(
  snapshot: Snapshot,
  ns: string,
  id: string | undefined,
  channels: readonly string[],
): Promise<Map<string, ChannelHistory>> {
  const chain: string[] = [];
  const seeds = new Map<string, { depth: number; key: string; wire: Wire }>();
  const open = new Set(channels);
  const children: CheckpointRecord[] = [];
  for await (const [ancestor, child] of ancestorsOf(snapshot, ns, id)) {
    children.push(child);
    chain.push(ancestor.id);
    for (const [channel, wire] of ancestor.values) {
      if (wire === undefined || !open.delete(channel)) continue;
      seeds.set(channel, { depth: chain.length, key: snapshot.keys.checkpoint(ns, ancestor.rank), wire });
    }
    if (open.size === 0) break;
  }

  const addresses = chain.map((ancestor) => ({ ns, id: ancestor }));
  const writesOf = await readWrites(snapshot, addresses.reverse(), children);
  const plans = channels.map((channel) => {
    const seed = seeds.get(channel);
    const steps = chain.slice(0, seed?.depth).map((ancestor) => {
      const writes = writesOf(ns, ancestor).filter((write) => write.channel === channel);
      return { key: snapshot.keys.writes(ns, ancestor), writes };
    });
    return { channel, seed, steps: steps.reverse() };
  });
  const build = await loadBlobs(snapshot, [
    ...[...seeds.values()].map(({ key, wire }): Wanted => [key, [wire]]),
    ...plans.flatMap(({ steps }) => steps.map(({ key, writes }) => wantedWrites(key, writes))),
  ]);
  return new Map(
    plans.map(({ channel, seed, steps }) => [
      channel,
      {
        seed: seed && [build(seed.key, seed.wire)],
        steps: steps.map(({ key, writes }) => buildWrites(key, writes, build)),
      },
    ]),
  );
}
