import type { BackendLimits, Row } from "../../backend/backend.js";
import { now, uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { encodeCbor, type Wire } from "../../codec/cbor.js";
import { fieldOf, type Node } from "../../codec/data.js";
import { MAX_FAN_OUT } from "../../codec/fan-out.js";
import { toWire } from "../../codec/wire.js";
import { splitRecord } from "../../storage/chunks.js";
import { plainRow } from "../../storage/rows.js";
import { discardUpload } from "../../storage/staging.js";
import { metadataRow } from "../catalog/catalog.js";
import type { Head, Lease } from "../schema/head.js";
import { changedKey, journalRow, tombstoneKey } from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";
import { sortsAfter } from "../schema/order.js";
import { type CheckpointRecord, checkpointToWire, orderRow } from "../schema/records.js";
import { readStagingMarkers, THREAD_STAGING } from "../schema/staging.js";
import { storedThread } from "../session/swap.js";
import type { Header, Want } from "./batch.js";
import type { Claimant } from "./claims.js";
import { type Fields, revisionsToWire } from "./fields.js";
import type { Version } from "./journal.js";
import type { Live, Side } from "./side.js";

// What the receiver of a delta and of a whole thread have in common.

const MAX_LEAD_MS = 24 * 3_600_000;
/** The most that a thread's id takes in a record. */
const MAX_ID_ROOM = 2100;

/** Stores a record, and gives the position of its chunks, if it has any. */
export type PutRecord = (key: string, wire: Wire) => number | undefined;

/** What goes with a batch. */
export interface Arrival {
  /** Replaces the metadata. */
  readonly fields: Fields | undefined;
  /** The claim of a plain run that is under way at the sender. */
  readonly claimant?: Claimant | undefined;
  /** Gives the lease of the thread as it moves, which ends a crashed run. The sender's state comes only with the last commit. */
  readonly planRun: (head: Head, put: PutRecord, isLast: boolean) => Lease | undefined;
  /** Whether the receiver's run, and the sender's, holds input or answers that are in no checkpoint. */
  readonly hasOwnInput: boolean;
  readonly bringsInput: boolean;
  /** The first of the receiver's queued runs, which stay. */
  readonly firstQueued?: number | undefined;
}

/** What became of a batch. */
export interface Receipt {
  /** The receiver's tag after it. `want` holds only while that stays the same. */
  readonly tag: string;
  /** Absent if the thread has moved to a new version. */
  readonly want?: Want | undefined;
  /** The thread stays as it is, because it has all that the sender's has, although their journals are unrelated. */
  readonly isAhead?: boolean;
}

/** Turns records into the unsealed rows of one incarnation, and counts them in its head. */
export class RowWriter {
  readonly head: Head;
  readonly keys: ThreadKeys;
  /** Blobs and chunks, which no reader finds until a record refers to them. */
  readonly hidden: Row[] = [];
  readonly #limits: BackendLimits;

  /** Chunks take new positions from the head, which must be past all that the sender has used. */
  constructor(head: Head, limits: BackendLimits) {
    this.head = head;
    this.keys = new ThreadKeys(head.incarnation);
    this.#limits = limits;
  }

  /** The record's own row. */
  record(key: string, wire: Wire): Row {
    const rows = splitRecord(key, encodeCbor(wire), {
      limits: this.#limits,
      keys: this.keys,
      position: () => this.head.blobs.next++,
    });
    const own = rows.pop() as Row;
    for (const row of rows) this.hidden.push(row);
    return own;
  }

  blob(position: number, wire: Wire): void {
    this.hidden.push(this.record(this.keys.blob(position), wire));
  }

  checkpoint(record: CheckpointRecord): Row[] {
    const row = this.record(this.keys.checkpoint(record.ns, record.rank), checkpointToWire(record));
    return record.rank.offset > 0 ? [row, orderRow(this.keys, record)] : [row];
  }

  /** Gives `head` the lease that follows this one, and returns the rows that go with it. */
  run(head: Head, lease: Lease | undefined, { planRun }: Arrival, isLast: boolean): Row[] {
    const rows: Row[] = [];
    const put: PutRecord = (key, wire) => {
      const start = this.head.blobs.next;
      rows.push(this.record(key, wire));
      return start < this.head.blobs.next ? start : undefined;
    };
    head.lease = planRun({ ...head, lease }, put, isLast);
    return rows;
  }
}

export function countCheckpoint({ history }: Head, { ns, rank }: CheckpointRecord): void {
  history.count++;
  if (ns === "") history.sincePrune++;
  if (sortsAfter(rank, history.topRank)) history.topRank = rank;
}

export function takeHeader({ session }: Side, { blobs, history, activity }: Head, header: Header): void {
  const { largestValue, topEnclosing = "" } = header;
  blobs.largestValue = Math.max(blobs.largestValue, Math.min(largestValue, MAX_FAN_OUT * session.maxSize));
  history.pruned = Math.max(history.pruned, header.pruned);
  if (topEnclosing > (history.topEnclosing ?? "")) history.topEnclosing = topEnclosing;
  // Idle expiry goes by this store's clock. The list of threads keeps the sender's order, unless its clock is far ahead.
  activity.updatedAt = now();
  activity.createdAt = header.createdAt;
  const usedAt = header.usedAt > now() + MAX_LEAD_MS ? now() : header.usedAt;
  if (activity.usedAt !== usedAt) Object.assign(activity, { usedAt, usedTie: uniqueId() });
}

/** The field `conflictOf` does not count towards the limit, so that a conflict can always be stored. */
export function syncedMetadataRow({ session }: Side, threadId: string, values: Node): Row {
  const original = fieldOf(values, "conflictOf");
  const spare = typeof original === "string" ? Math.min(encodeCbor(original).length, MAX_ID_ROOM) + 16 : 0;
  return metadataRow(session.records, threadId, toWire(values), spare);
}

export function fieldRows(side: Side, keys: ThreadKeys, fields: Fields): Row[] {
  return [
    syncedMetadataRow(side, side.threadId, fields.values),
    plainRow(keys.sync("m"), revisionsToWire(fields.revisions)),
  ];
}

/** Stops a garbage collection that is under way. It goes with a new epoch, which stops one that is being planned. */
export function fenceRow(keys: ThreadKeys): Row {
  return plainRow(keys.sync("v"), uniqueId());
}

export async function applyFields(side: Side, { head, snapshot }: Live, fields: Fields): Promise<void> {
  const edits = { puts: fieldRows(side, snapshot.keys, fields) };
  const to = { ...head, commits: head.commits + 1 };
  await side.session.commit([{ threadId: side.threadId, from: storedThread(head), to, edits, local: true }]);
}

/** Removes the unfinished uploads to a thread's id. One that stays is found by the next sweep. */
export async function discardUploads({ session, threadId }: Side): Promise<void> {
  const { records } = session;
  for (const marker of await readStagingMarkers(records, threadId))
    await discardUpload(records, THREAD_STAGING, marker);
}

/** Deletes a thread as `deleteThread` does, with a tombstone, but only if it has not changed. */
export async function removeThread(side: Side, { head }: Live): Promise<void> {
  await side.session.commit([{ threadId: side.threadId, from: storedThread(head), to: null }]);
  await discardUploads(side);
}

/** Leaves a tombstone for one version of a thread that this store no longer has, so that those who do delete it. */
export async function buryVersion({ session: { records }, threadId }: Side, { commit, stamp }: Version): Promise<void> {
  const entry = journalRow(new ThreadKeys(stamp), { commit, stamps: stamp, next: 0 }, records.backend.limits);
  const rows = [entry, plainRow(tombstoneKey(threadId, stamp), 0), plainRow(changedKey(threadId), 0)];
  if (!(await records.commitInFormat({ puts: await records.seal(rows) }))) throw new StaleError();
}

/** Whether this store takes metadata of this size. */
export function fitsIn(side: Side, { values }: Fields): boolean {
  try {
    syncedMetadataRow(side, side.threadId, values);
    return true;
  } catch {
    return false;
  }
}
