import type { BackendLimits, Row } from "../../backend/backend.js";
import { encodeKey } from "../../backend/keys.js";
import { PREFIX } from "../../storage/keyspace.js";
import { plainRow } from "../../storage/rows.js";
import type { ThreadKeys } from "./keys.js";

// The rows that a store keeps for sync, once it has synced. docs/sync-protocol.md describes them.

/** A commit that changed a thread's history. Every replica of the thread has the same entries. */
export interface JournalEntry {
  readonly commit: number;
  /** Tells this commit from any other with its number. A packed entry joins the stamps of many, its own last. */
  readonly stamps: string;
  /** The next free position after it. */
  readonly next: number;
  /** The records that it put, without the incarnation. If absent, the thread can cross this entry only whole. */
  readonly keys?: readonly string[] | undefined;
  /** The first commit whose records it removed, if it rolled any back. */
  readonly undoes?: number | undefined;
}

export function journalRow(threadKeys: ThreadKeys, entry: JournalEntry, { valueBytes }: BackendLimits): Row {
  const { commit, stamps, next, keys, undoes } = entry;
  const fits = String(keys).length < Math.min(8000, valueBytes / 2);
  return plainRow(threadKeys.journal(commit), [stamps, next, fits ? keys : undefined, undoes]);
}

/** Says that sync must look at a thread. It is put without a condition, so that threads never conflict over it. */
export function changedKey(threadId: string): string {
  return encodeKey(PREFIX.changed, threadId);
}

/** Points to the journal of a deleted thread. Without an incarnation, it is the prefix of all for this id. */
export function tombstoneKey(threadId: string, ...incarnation: [] | [string]): string {
  return encodeKey(PREFIX.sync, "x", threadId, ...incarnation);
}
