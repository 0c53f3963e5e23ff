import type { KeyRange, Row } from "../../backend/backend.js";
import { parseOrdinal } from "../../backend/keys.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import type { Reader } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { JournalEntry } from "../schema/journal.js";
import { pathOfKey, type ThreadKeys } from "../schema/keys.js";

export const STAMP_LENGTH: number = 12;
/** The stamps of one packed entry, which fit the smallest row that a backend may have. */
const PACKED_STAMPS = 256;
/** Counters from another store stay far below the largest safe integer. */
const MAX_COUNTER = 2 ** 48;

/** A state of a thread's history. A store has that state, or a later one, if its journal has this stamp. */
export interface Version {
  readonly commit: number;
  readonly stamp: string;
}

export function asCounter(wire: Wire): number {
  return asCount(wire) < MAX_COUNTER ? (wire as number) : malformed();
}

export function versionOf({ commit, stamps }: JournalEntry): Version {
  return { commit, stamp: stamps.slice(-STAMP_LENGTH) };
}

export function sameVersion(a: Version | undefined, b: Version | undefined): boolean {
  return a?.commit === b?.commit && a?.stamp === b?.stamp;
}

export function versionToWire(version: Version | undefined): Wire {
  return version && [version.commit, version.stamp];
}

export function parseVersion(wire: Wire): Version {
  const [commit, stamp] = asList(wire);
  return /^[0-9a-f]{12}$/.test(asText(stamp)) && asCounter(commit) > 0
    ? { commit: commit as number, stamp: stamp as string }
    : malformed();
}

/** Reads the fields that `journalRow` writes. */
export function parseEntry(commit: number, wire: Wire): JournalEntry {
  const [stamps, next, keys, undoes] = asList(wire);
  const count = asText(stamps).length / STAMP_LENGTH;
  if (commit < 1 || count > PACKED_STAMPS || !Number.isInteger(count) || !/^[0-9a-f]+$/.test(stamps as string)) {
    malformed();
  }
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

/** The entry that holds this version's stamp, in the first of these journals that has one. */
export async function findEntry(
  records: RecordStore,
  reader: Reader,
  journals: readonly ThreadKeys[],
  { commit, stamp }: Version,
): Promise<JournalEntry | undefined> {
  if (journals.length === 0) return undefined;
  const scans = journals.map((keys) => ({ ...journalFrom(keys, commit), limit: 1 }));
  const entries = await decodeEntries(records, (await reader.read([], scans)).scans.flat());
  return entries.find(({ stamps }) => stamps.includes(stamp));
}

/** Joins entries into fewer, which keep only their stamps. */
export function pack(entries: readonly JournalEntry[]): JournalEntry[] {
  const packed: JournalEntry[] = [];
  for (const { commit, stamps, next } of entries) {
    const joined = (packed.at(-1)?.stamps ?? "") + stamps;
    const fits = joined.length <= PACKED_STAMPS * STAMP_LENGTH;
    if (fits) packed.pop();
    packed.push({ commit, stamps: fits ? joined : stamps, next });
  }
  return packed;
}
