import type { Row } from "../../backend/backend.js";
import { parseOrdinal } from "../../backend/keys.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import { nameFromWire, nameToWire } from "../../codec/wire.js";
import { plainRow } from "../../storage/rows.js";
import { pathOfKey, type ThreadKeys } from "./keys.js";
import { type Rank, rankToWire } from "./order.js";

// The records of the storage and writes compartments. `V` is the form of their values: `Data` on the way in and
// out, `Wire` in a record.

export interface Address {
  readonly ns: string;
  readonly id: string;
}

/** One string for a checkpoint of a thread, as a key for a Map. */
export function addressOf(ns: string, id: string): string {
  return `${ns.length} ${ns}${id}`;
}

export interface CheckpointEntry<V> extends Address {
  readonly parent: string | undefined;
  /** In a subgraph, the root checkpoint whose step it runs in. */
  readonly root: string | undefined;
  /** Channels that are rebuilt from the writes of ancestors, back to one that holds a value for them. */
  readonly replayed: readonly string[];
  /** Whether it is read together with its parent's writes, as checkpoints before version 4 are. */
  readonly legacy: boolean;
  /** The checkpoint's other fields, such as its channel versions. */
  readonly checkpointFields: V;
  readonly metadata: V;
  readonly values: readonly (readonly [channel: string, value: V])[];
}

export interface CheckpointRecord extends CheckpointEntry<Wire> {
  readonly rank: Rank;
  readonly commit: number;
  /** If set, a missing parent is damage. Otherwise the history starts here, as it does after a prune. */
  readonly parentStored: boolean;
  /** The commits that hold the parent's writes, if its state is rebuilt from them. Another saver's may be left out. */
  readonly sources: readonly number[];
}

/** Whether its state is rebuilt from its parent's writes. */
export function inherits({ legacy, replayed }: CheckpointEntry<unknown>): boolean {
  return legacy || replayed.length > 0;
}

/** The keys of the writes that a checkpoint is rebuilt from. If one were lost, its state would come out wrong. */
export function sourceKeys(keys: ThreadKeys, { ns, parent = "", sources }: CheckpointRecord): string[] {
  return sources.map((commit) => keys.writesAt(ns, parent, commit));
}

export function checkpointToWire(record: CheckpointRecord): Wire {
  return [
    record.commit,
    record.rank.offset === 0 ? undefined : record.id,
    record.parent,
    Number(record.parentStored) + 2 * Number(record.legacy),
    record.root,
    record.replayed.map(nameToWire),
    record.checkpointFields,
    record.metadata,
    record.values.map(([channel, value]) => [nameToWire(channel), value]),
    record.sources,
  ];
}

/** The order record of a checkpoint whose rank has an offset. */
export function orderRow(keys: ThreadKeys, { ns, id, rank }: CheckpointRecord): Row {
  return plainRow(keys.order(id, ns), rankToWire(rank));
}

export function parseCheckpoint(wire: Wire, key: string): CheckpointRecord {
  const [ns, anchor, offset] = pathOfKey(key);
  const [commit, id, parent, flags, root, replayed, checkpointFields, metadata, values, sources] = asList(wire);
  const parentStored = (asCount(flags) & 1) !== 0;
  return {
    ns: asText(ns),
    id: asText(offset === undefined ? anchor : id),
    rank: { anchor: asText(anchor), offset: offset === undefined ? 0 : asCount(parseOrdinal(offset)) },
    commit: asCount(commit),
    parent: parentStored ? asText(parent) : optional(parent, asText),
    parentStored,
    legacy: (asCount(flags) & 2) !== 0,
    sources: asList(sources).map(asCount),
    root: optional(root, asText),
    replayed: asList(replayed).map(nameFromWire),
    checkpointFields,
    metadata,
    values: asList(values).map((entry) => [nameFromWire(asList(entry)[0]), asList(entry)[1]]),
  };
}

export function valuesOf<V>({ checkpointFields, metadata, values }: CheckpointEntry<V>): V[] {
  return [checkpointFields, metadata, ...values.map(([, value]) => value)];
}

/** The writes of one call. A negative index marks a write that a later one replaces. */
export interface TaskWrites<V> {
  readonly taskId: string;
  readonly taskPath: string;
  readonly writes: readonly (readonly [index: number, channel: string, value: V])[];
}

/** The calls for one checkpoint that one commit carried. */
export interface WritesRecord extends Address {
  readonly commit: number;
  readonly calls: readonly TaskWrites<Wire>[];
}

export function writesToWire(calls: readonly TaskWrites<Wire>[]): Wire {
  return calls.map(({ taskId, taskPath, writes }) => [
    taskId,
    taskPath,
    ...writes.map(([index, channel, value]) => [index, nameToWire(channel), value]),
  ]);
}

export function parseWrites(wire: Wire, key: string): WritesRecord {
  const [ns, id, commit] = pathOfKey(key);
  const calls = asList(wire).map((call): TaskWrites<Wire> => {
    const [taskId, taskPath, ...rest] = asList(call);
    const writes = rest.map(asList).map(([index, channel, value]) => {
      return [Number.isInteger(index) ? (index as number) : malformed(), nameFromWire(channel), value] as const;
    });
    return { taskId: asText(taskId), taskPath: asText(taskPath), writes };
  });
  return { ns: asText(ns), id: asText(id), commit: asCount(parseOrdinal(asText(commit))), calls };
}

export function valuesOfWrites({ calls }: WritesRecord): Wire[] {
  return calls.flatMap(({ writes }) => writes.map(([, , value]) => value));
}

export interface Write<V> {
  readonly taskId: string;
  readonly taskPath: string;
  readonly index: number;
  readonly channel: string;
  readonly value: V;
}

/** Merges a checkpoint's calls, given oldest first. An ordinary write keeps its first value, a special one its last. */
export function foldWrites(calls: readonly TaskWrites<Wire>[]): Write<Wire>[] {
  const merged = new Map<string, Write<Wire>>();
  for (const { taskId, taskPath, writes } of calls) {
    for (const [index, channel, value] of writes) {
      const slot = `${index} ${taskId}`;
      if (index < 0 || !merged.has(slot)) merged.set(slot, { taskId, taskPath, index, channel, value });
    }
  }
  return [...merged.values()];
}
