import type { BackendLimits, KeyRange, Row } from "../../backend/backend.js";
import { encodeKey, parseOrdinal } from "../../backend/keys.js";
import { uniqueId } from "../../base/clock.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import { PREFIX } from "../../storage/keyspace.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { pathOfKey, type ThreadKeys } from "./keys.js";

// The rows that a store keeps for sync, once it has synced. docs/internals/sync-protocol.md describes them.

export const STAMP_LENGTH: number = 12;
/** The stamps of one entry, which fit the smallest row that a backend may have. */
const MAX_STAMPS = 256;
/** Counters from another store stay far below the largest safe integer. */
const MAX_COUNTER = 2 ** 48;

/** A commit that changed a thread's history. Every replica of the thread has its stamp. */
export interface JournalEntry {
  readonly commit: number;
  /** Tells this commit from any other with its number. An entry that stands for earlier ones has their stamps first. */
  readonly stamps: string;
  /** The next free position after it. */
  readonly next: number;
  /** The records that it put, without the incarnation. If absent, the thread can cross this entry only whole. */
  readonly keys?: readonly string[] | undefined;
  /** The first commit whose records it removed, if it rolled back any that another store may have. */
  readonly undoes?: number | undefined;
}

/**
 * A stamp is this random number plus the commit's. A saver keeps one for as long as it writes every head of a thread,
 * so its last stamp vouches for its earlier ones, and those need not be kept.
 */
export function newStampBase(): number {
  return Math.floor(Number.parseInt(uniqueId().slice(-STAMP_LENGTH), 16) / 2);
}

export function stampOf(base: number, commit: number): string {
  return (base + commit).toString(16).padStart(STAMP_LENGTH, "0");
}

function split(stamps: string): string[] {
  return stamps.match(/.{12}/g) ?? [];
}

/** Whether one of these stamps is that one, or was made from the same base within so many commits after it. */
export function vouchesFor(stamps: string, stamp: string, commits: number): boolean {
  const gaps = split(stamps).map((each) => Number.parseInt(each, 16) - Number.parseInt(stamp, 16));
  return gaps.some((gap) => gap >= 0 && gap <= commits);
}

/** An entry that also stands for the one before it, unless their stamps do not fit one row. */
export function absorb(earlier: JournalEntry, entry: JournalEntry): JournalEntry | undefined {
  const kept = split(earlier.stamps).filter((stamp) => !vouchesFor(entry.stamps, stamp, entry.commit));
  const stamps = kept.join("") + entry.stamps;
  return stamps.length > MAX_STAMPS * STAMP_LENGTH ? undefined : { ...entry, stamps };
}

export function journalRow(threadKeys: ThreadKeys, entry: JournalEntry, { valueBytes }: BackendLimits): Row {
  const { commit, stamps, next, keys, undoes } = entry;
  const fits = String(keys).length + stamps.length < Math.min(8000, valueBytes * 0.8);
  return plainRow(threadKeys.journal(commit), [stamps, next, fits ? keys : undefined, undoes]);
}

export function asCounter(wire: Wire): number {
  return asCount(wire) < MAX_COUNTER ? (wire as number) : malformed();
}

/** Reads the fields that `journalRow` writes. */
export function parseEntry(commit: number, wire: Wire): JournalEntry {
  const [stamps, next, keys, undoes] = asList(wire);
  if (commit < 1 || !/^([0-9a-f]{12}){1,256}$/.test(asText(stamps))) malformed();
  return {
    commit,
    stamps: stamps as string,
    next: asCounter(next),
    keys: optional(keys, (list) => asList(list).map(asText)),
    undoes: optional(undoes, asCounter),
  };
}

export function decodeEntries(records: RecordStore, rows: readonly Row[]): Promise<JournalEntry[]> {
  const decode = ({ key, value }: Row): Promise<JournalEntry> =>
    records.decode(key, value, (wire) => parseEntry(asCount(parseOrdinal(pathOfKey(key)[0] ?? "")), wire));
  return Promise.all(rows.map(decode));
}

/** The entries from this commit on. Row 0 is no entry: it says how far the journal has been packed. */
export function journalFrom(keys: ThreadKeys, commit = 1): KeyRange {
  return { start: keys.journal(commit), end: keys.ranges[0].end };
}

/**
 * Says that sync must look at a thread. It is put without a condition, so that threads never conflict over it. The
 * marks of items follow the key for the empty id.
 */
export function changedKey(threadId: string): string {
  return encodeKey(PREFIX.changed, threadId);
}

/** Points to the journal of a deleted thread. Without an incarnation, it is the prefix of all for this id. */
export function tombstoneKey(threadId: string, ...incarnation: [] | [string]): string {
  return encodeKey(PREFIX.sync, "x", threadId, ...incarnation);
}

/** On a hub, how far a thread had come when it expired. */
export function expiryKey(threadId: string): string {
  return encodeKey(PREFIX.sync, "o", threadId);
}

/** On a device, what it knows of the hub's thread. */
export function linkKey(threadId: string): string {
  return encodeKey(PREFIX.sync, "l", threadId);
}

/** Marks what was changed while the device was at another hub. It is likely another user's, and stays on the device. */
export const FOREIGN: string = "foreign";

/** The link of a thread that was changed at that time, or whose deletion stays on the device. */
export function foreignTag(head: { readonly incarnation: string } | null): string {
  return FOREIGN + (head?.incarnation ?? "");
}
