import type { Commit, KeyRange, Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { hasCode } from "../../base/errors.js";
import { RECORD } from "../../codec/tags.js";
import { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { type Head, headRow, type StoredHead } from "../schema/head.js";
import { activeRunKey, dueKey, headKey, metadataKey, pendingKey, priorityKey, ThreadKeys } from "../schema/keys.js";
import { recencyKeyOf, recencyRow } from "../schema/recency.js";
import { feedEdits, leavesTombstone } from "./feed.js";

/** The head and the recency entry, which a change puts beside its own rows. */
export const HEAD_ROWS: number = 2;
/** Three ranges, the head, the metadata, the active run, the priority row, the recency entry, a row for sync and two due times. */
export const DELETION_ROWS: number = 11;

/** What a change must know of the stored thread. Only the deletion of a damaged thread lacks a part. */
export interface StoredThread {
  readonly head: Uint8Array | undefined;
  readonly incarnation: string | undefined;
  readonly recencyKey: string | undefined;
  readonly due?: number | undefined;
}

/** One thread's part of a commit. */
export interface HeadChange {
  readonly threadId: string;
  /** `null` if the thread does not exist. */
  readonly from: StoredThread | null;
  /** `null` deletes the thread. A head of another incarnation replaces it. */
  readonly to: Head | null;
  /** Its other rows, unsealed. */
  readonly edits?: Partial<Commit>;
  /** Whether sync must keep it to this store, as it does a prune or an expiry. */
  readonly local?: boolean | undefined;
  /** Whether the thread that it deletes is damaged. Another store may then have the only sound copy, which must return. */
  readonly isDamaged?: boolean | undefined;
  /** The first commit whose records it removes, if it rolls any back. */
  readonly undoes?: number | undefined;
  /** Whether it stores input or answers, which make a new version for sync as checkpoints and writes do. */
  readonly isNews?: boolean | undefined;
  /** If it deletes an idle thread, the commit of that thread's last version or claim. */
  readonly expires?: number | undefined;
  readonly stampBase?: number | undefined;
}

export function storedThread(head: StoredHead): StoredThread {
  return { head: head.bytes, incarnation: head.incarnation, recencyKey: recencyKeyOf(head), due: head.lease?.due };
}

/** Whether the change creates, moves, renames or deletes its thread. A thread is listed from its first complete commit. */
export function changesList({ threadId, from, to, edits }: HeadChange): boolean {
  if (!to || to.commits === 1 || recencyKeyOf(to) !== from?.recencyKey) return true;
  const metadata = metadataKey(threadId);
  return edits?.puts?.some(({ key }) => key === metadata) ?? false;
}

/** A long list that is spread into `push` overflows the stack. */
function append<T>(list: T[], items: readonly T[] = []): void {
  for (const item of items) list.push(item);
}

/**
 * Commits changes with the rows that go with a head: its recency entry, a new thread's metadata, and the removal of
 * an old incarnation. Resolves to the new heads, or to `undefined` if any old head is no longer the stored one.
 */
export async function swapHeads(
  records: RecordStore,
  changes: readonly HeadChange[],
): Promise<(StoredHead | null)[] | undefined> {
  const expect: Commit["expect"][number][] = [];
  const deleteRanges: KeyRange[] = [];
  const deletes: string[] = [];
  const rows: Row[] = [];
  const role = records.format?.role;
  for (const change of changes) {
    const { threadId, from, to, edits = {} } = change;
    expect.push({ key: headKey(threadId), value: from?.head });
    append(expect, edits.expect);
    const forSync = role ? feedEdits(change, changesList(change), role, records.backend.limits) : {};
    if (to) rows.push(headRow(threadId, to));
    if (from?.recencyKey !== (to ? recencyKeyOf(to) : undefined)) {
      if (from?.recencyKey) deletes.push(from.recencyKey);
      if (to) rows.push(recencyRow(threadId, to));
    }
    const due = to?.lease?.due;
    if (from?.due !== due) {
      if (from?.due) deletes.push(dueKey(from.due, threadId));
      if (due) rows.push(plainRow(dueKey(due, threadId), null));
    }
    if (!to) deleteRanges.push(prefixRange(pendingKey(threadId)));
    for (const each of [edits, forSync]) {
      append(deleteRanges, each.deleteRanges);
      append(deletes, each.deletes);
      append(rows, each.puts);
    }
    if (to && to.incarnation === from?.incarnation) continue;

    // One commit removes all of a thread, so that none is ever seen half deleted.
    const metadata = metadataKey(threadId);
    if (from?.incarnation) {
      const keys = new ThreadKeys(from.incarnation);
      const [all, chunks] = keys.ranges;
      // A tombstone keeps the journal, which says what the deleter had seen.
      deleteRanges.push(leavesTombstone(change, role) ? { ...all, end: keys.journal(0) } : all, chunks);
    }
    if (from) deletes.push(headKey(threadId), metadata, activeRunKey(threadId), priorityKey(threadId));
    if (to && !edits.puts?.some(({ key }) => key === metadata)) rows.push(plainRow(metadata, [RECORD]));
  }

  const puts = await records.seal(rows);
  if (records.format?.role !== role) return undefined;
  const commit = { expect, deleteRanges, deletes, puts };
  const accepted = await records.commitInFormat(commit).catch(async (error: unknown) => {
    if (changes[0]?.to || !role || !hasCode(error, "storage_full")) throw error;
    // In a full store, the deletion must first make room for its tombstone.
    return (await records.commitInFormat({ ...commit, puts: [] })) && records.commit({ puts });
  });
  if (!accepted) return undefined;
  return changes.map(({ threadId, to }) => {
    const key = headKey(threadId);
    return to && Object.assign({}, to, { bytes: (puts.find((row) => row.key === key) as Row).value });
  });
}
