import { asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import type { Reader } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import {
  absorb,
  asCounter,
  decodeEntries,
  type JournalEntry,
  journalFrom,
  STAMP_LENGTH,
  vouchesFor,
} from "../schema/journal.js";
import type { ThreadKeys } from "../schema/keys.js";

/** A state of a thread's history. A store has that state, or a later one, if its journal vouches for this stamp. */
export interface Version {
  readonly commit: number;
  readonly stamp: string;
  /** The next free position in that state. A device of format 2 did not note it. */
  readonly next?: number | undefined;
}

export function versionOf({ commit, stamps, next }: JournalEntry): Version {
  return { commit, stamp: stamps.slice(-STAMP_LENGTH), next };
}

export function sameVersion(a: Version | undefined, b: Version | undefined): boolean {
  return a?.commit === b?.commit && a?.stamp === b?.stamp;
}

export function versionToWire(version: Version | undefined): Wire {
  return version && [version.commit, version.stamp, version.next];
}

export function parseVersion(wire: Wire): Version {
  const [commit, stamp, next] = asList(wire);
  return /^[0-9a-f]{12}$/.test(asText(stamp)) && asCounter(commit) > 0
    ? { commit: commit as number, stamp: stamp as string, next: optional(next, asCounter) }
    : malformed();
}

/** Whether an entry is that version, or has absorbed it. */
export function standsFor({ commit, stamps }: JournalEntry, version: Version): boolean {
  return vouchesFor(stamps, version.stamp, commit - version.commit);
}

/** The entry that stands for this version, in the first of these journals that has one. */
export async function findEntry(
  records: RecordStore,
  reader: Reader,
  journals: readonly ThreadKeys[],
  version: Version,
): Promise<JournalEntry | undefined> {
  if (journals.length === 0) return undefined;
  const scans = journals.map((keys) => ({ ...journalFrom(keys, version.commit), limit: 1 }));
  const entries = await decodeEntries(records, (await reader.read([], scans)).scans.flat());
  return entries.find((entry) => standsFor(entry, version));
}

/** Joins entries into fewer, which keep their stamps and their rollbacks but not their keys. */
export function pack(entries: readonly JournalEntry[]): JournalEntry[] {
  const packed: JournalEntry[] = [];
  for (const { keys: _, ...entry } of entries) {
    const last = packed.at(-1);
    const joined = last && !last.undoes && absorb(last, entry);
    if (joined) packed.pop();
    packed.push(joined || entry);
  }
  return packed;
}
