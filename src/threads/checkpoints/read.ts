import type { Row, Scan } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { DamageError, MISSING } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { decodeAll } from "../../storage/chunks.js";
import { PAGE_ROWS, pagesOfAll } from "../../storage/paging.js";
import { rowsOf } from "../../storage/rows.js";
import { type Build, loadBlobs, type Wanted } from "../blobs/load.js";
import { pathOfKey } from "../schema/keys.js";
import { naturalRank, parseRank, type Rank } from "../schema/order.js";
import {
  type Address,
  addressOf,
  type CheckpointEntry,
  type CheckpointRecord,
  foldWrites,
  parseCheckpoint,
  parseWrites,
  sourceKeys,
  valuesOf,
  type Write,
  type WritesRecord,
} from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";

/** A checkpoint with its values and its writes, in no particular order. */
export interface Tuple extends CheckpointEntry<Data> {
  readonly rank: Rank;
  readonly commit: number;
  readonly writes: readonly Write<Data>[];
  /** Empty unless the checkpoint is `legacy`. */
  readonly parentWrites: readonly Write<Data>[];
}

export function lastOfNamespace(snapshot: Snapshot, ns: string): Scan {
  return { ...prefixRange(snapshot.keys.checkpoint(ns)), limit: 1, reverse: true };
}

export function missingCheckpoint(snapshot: Snapshot, { ns, id }: Address): DamageError {
  return new DamageError(snapshot.keys.checkpoint(ns, naturalRank(id)), MISSING);
}

/** Looks checkpoints up by id, with some scans in the same round trip. One out of id order takes a second trip. */
export async function findCheckpoints(
  snapshot: Snapshot,
  addresses: readonly Address[],
  scans: readonly Scan[] = [],
): Promise<{ found: (CheckpointRecord | undefined)[]; scans: readonly (readonly Row[])[] }> {
  const natural = addresses.map(({ ns, id }) => snapshot.keys.checkpoint(ns, naturalRank(id)));
  const orders = addresses.map(({ ns, id }) => snapshot.keys.order(id, ns));
  const result = await snapshot.read([...natural, ...orders], scans);
  const rows = rowsOf(natural, result.values);
  for (const [i, { ns }] of addresses.entries()) {
    const order = result.values[addresses.length + i];
    if (!order) continue;
    const key = snapshot.keys.checkpoint(ns, await snapshot.records.decode(orders[i] as string, order, parseRank));
    const [value] = (await snapshot.read([key])).values;
    if (!value) throw new DamageError(key, MISSING);
    rows.push({ key, value });
  }
  const records = await decodeAll(snapshot, rows, parseCheckpoint);
  const found = addresses.map(({ ns, id }) => records.find((record) => record.ns === ns && record.id === id));
  return { found, scans: result.scans };
}

/** One checkpoint, or the last of its namespace. `scans` are read in the same round trip. */
export async function findCheckpoint(
  snapshot: Snapshot,
  ns: string,
  id: string | undefined,
  scans: readonly Scan[] = [],
): Promise<[CheckpointRecord | undefined, readonly (readonly Row[])[]]> {
  const result =
    id === undefined
      ? await findCheckpoints(snapshot, [], [...scans, lastOfNamespace(snapshot, ns)])
      : await findCheckpoints(snapshot, [{ ns, id }], scans);
  const { latest } = snapshot.head.history;
  const [record] =
    id === undefined ? await decodeAll(snapshot, result.scans.at(-1) ?? [], parseCheckpoint) : result.found;
  if (ns === "" && latest !== undefined && (id ?? latest) === latest && record?.id !== latest) {
    throw missingCheckpoint(snapshot, { ns, id: latest });
  }
  return [record, result.scans];
}

/** With `until`, it leaves out the writes of later commits. */
export async function readTuple(
  snapshot: Snapshot,
  ns: string,
  id: string | undefined,
  until?: number,
): Promise<Tuple | undefined> {
  // The cached head says which checkpoint is likely the last, so its writes come in the same round trip.
  const guess = id ?? (ns === "" ? snapshot.head.history.latest : undefined);
  const scans = guess === undefined ? [] : [{ ...prefixRange(snapshot.keys.writes(ns, guess)), limit: PAGE_ROWS }];
  const [record, [rows = []]] = await findCheckpoint(snapshot, ns, id, scans);
  if (!record) return undefined;
  const complete = record.id === guess && rows.length < PAGE_ROWS && !record.legacy;
  return (await toTuples(snapshot, [record], complete ? rows : undefined, until))[0];
}

/**
 * The merged writes of some checkpoints, by address. Those of one namespace are read as one range. `children` are
 * the checkpoints that will be rebuilt from them.
 */
export async function readWrites(
  snapshot: Snapshot,
  addresses: readonly Address[],
  children: readonly CheckpointRecord[],
  known?: readonly Row[],
  until: number = Infinity,
): Promise<(ns: string, id: string) => Write<Wire>[]> {
  const spans = new Map<string, Scan>();
  for (const { ns, id } of addresses) {
    const { start, end } = prefixRange(snapshot.keys.writes(ns, id));
    const span = spans.get(ns) ?? { start, end };
    spans.set(ns, { start: start < span.start ? start : span.start, end: end > span.end ? end : span.end, limit: 512 });
  }
  const records = new Map(addresses.map(({ ns, id }): [string, WritesRecord[]] => [addressOf(ns, id), []]));
  const isWanted = ({ key }: Row): boolean => records.has(addressOf(...(pathOfKey(key) as [string, string])));
  const missing = new Set(children.flatMap((child) => sourceKeys(snapshot.keys, child)));
  for await (const page of known ? [known] : pagesOfAll(snapshot, [...spans.values()])) {
    const rows = page.filter(isWanted);
    for (const { key } of rows) missing.delete(key);
    for (const record of await decodeAll(snapshot, rows, parseWrites)) {
      records.get(addressOf(record.ns, record.id))?.push(record);
    }
  }
  for (const key of missing) throw new DamageError(key, MISSING);
  for (const [address, own] of records) {
    snapshot.epochCache.setWriteCommits(
      address,
      own.map(({ commit }) => commit),
    );
  }
  return (ns, id) =>
    foldWrites(records.get(addressOf(ns, id))?.flatMap(({ commit, calls }) => (commit <= until ? calls : [])) ?? []);
}

export function wantedWrites(key: string, writes: readonly Write<Wire>[]): Wanted {
  return [key, writes.map(({ value }) => value)];
}

export function buildWrites(key: string, writes: readonly Write<Wire>[], build: Build): Write<Data>[] {
  return writes.map((write) => ({ ...write, value: build(key, write.value) }));
}

export async function toTuples(
  snapshot: Snapshot,
  records: readonly CheckpointRecord[],
  writeRows?: readonly Row[],
  until?: number,
): Promise<Tuple[]> {
  const parentOf = ({ ns, legacy, parent }: CheckpointRecord): Address[] =>
    legacy && parent !== undefined ? [{ ns, id: parent }] : [];
  const children = records.filter(({ legacy }) => legacy);
  const writesOf = await readWrites(snapshot, [...children.flatMap(parentOf), ...records], children, writeRows, until);
  const entries = records.map((record) => ({
    record,
    key: snapshot.keys.checkpoint(record.ns, record.rank),
    writesKey: snapshot.keys.writes(record.ns, record.id),
    writes: writesOf(record.ns, record.id),
    parentWrites: parentOf(record).flatMap(({ ns, id }) => writesOf(ns, id)),
  }));
  const build = await loadBlobs(
    snapshot,
    entries.flatMap(({ record, key, writesKey, writes, parentWrites }): Wanted[] => [
      [key, valuesOf(record)],
      wantedWrites(writesKey, [...writes, ...parentWrites]),
    ]),
  );
  return entries.map(({ record, key, writesKey, writes, parentWrites }): Tuple => {
    snapshot.epochCache.addCheckpoint(addressOf(record.ns, record.id));
    return {
      ...record,
      checkpointFields: build(key, record.checkpointFields),
      metadata: build(key, record.metadata),
      values: record.values.map(([channel, value]) => [channel, build(key, value)]),
      writes: buildWrites(writesKey, writes, build),
      parentWrites: buildWrites(writesKey, parentWrites, build),
    };
  });
}

/** One field of each record, such as its metadata, without the rest. */
export async function readField(
  snapshot: Snapshot,
  records: readonly CheckpointRecord[],
  field: "checkpointFields" | "metadata",
): Promise<Data[]> {
  const wanted = records.map((record) => [snapshot.keys.checkpoint(record.ns, record.rank), [record[field]]] as const);
  const build = await loadBlobs(snapshot, wanted);
  return wanted.map(([key, [wire]]) => build(key, wire));
}
