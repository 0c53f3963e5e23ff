import { prefixRange } from "../backend/keys.js";
import { now } from "../base/clock.js";
import { StaleError } from "../base/conflict.js";
import type { Data } from "../codec/data.js";
import { toWire } from "../codec/wire.js";
import { plainRow } from "../storage/rows.js";
import {
  activeRunKey,
  isRunning,
  leaseLeftMs,
  readTuple,
  type Snapshot,
  type StoredHead,
  ThreadStore,
  type Transaction,
  type Tuple,
} from "../threads/index.js";
import { readRecord } from "./attachments.js";
import { deleteLogsBefore } from "./log/rows.js";
import { MAX_GRACE_MS } from "./log/timing.js";
import { type LoggedRun, noteOf, noteToWire, type RunNote, type StoredNote, withHolder } from "./note.js";

/** A thread and its run at one moment. */
export interface StoredRun {
  readonly head: StoredHead;
  /** Whether another run holds the thread and is alive. Then nothing below is read. */
  readonly busy: boolean;
  readonly note: RunNote;
  readonly tuple: Tuple | undefined;
  /** What the run was asked to do. */
  readonly intent: Data;
}

export interface ReadRunOptions {
  /** The lock or the token that the caller holds, which does not make the thread busy. */
  readonly locked?: boolean;
  readonly token?: string;
  /** The head, if the caller has just read it. */
  readonly guess?: StoredHead | undefined;
}

export function readRun(
  threads: ThreadStore,
  threadId: string,
  { locked, token, guess }: ReadRunOptions = {},
): Promise<StoredRun | undefined> {
  const look = async (snapshot: Snapshot): Promise<StoredRun> => {
    const held = snapshot.head.lease?.token;
    if (held !== undefined && held !== token) {
      await snapshot.read([]);
      const { head } = snapshot;
      const busy = locked ? leaseLeftMs(head) > 0 : await isRunning(threads.backend.locks, threadId, head);
      if (busy) return { head, busy, note: {}, tuple: undefined, intent: undefined };
    }
    const { head } = snapshot;
    const note = noteOf(threadId, head);
    const tuple = await readTuple(snapshot, "", undefined);
    const intent = note.intent && (await readRecord(snapshot, snapshot.keys.intent, head))?.value;
    // A run that seemed dead may just have ended. With no run at all, the caller's claim will notice the change.
    const after = snapshot.head;
    if (after.commits !== head.commits && (head.lease ?? after.lease) !== undefined) throw new StaleError();
    return { head, busy: false, note, tuple, intent };
  };
  return threads.read(threadId, look, guess);
}

/** The run that holds a thread. */
export interface RunHolder {
  readonly token: string;
  readonly ttlMs: number;
  /** Whether to list the thread for a supervisor. */
  readonly indexed: boolean;
}

export interface RunChange {
  readonly note?: RunNote | undefined;
  /** Replaces the intent. `null` removes it, and `undefined` keeps it. */
  readonly intent?: Data;
  /** Goes with a new intent. The lease describes it. */
  readonly pendingInput?: true | string | undefined;
  /** Replaces the list of logged runs. */
  readonly logged?: readonly LoggedRun[] | undefined;
  /** Further changes to the thread, which take effect together with this one. */
  readonly plan?: ((tx: Transaction) => Promise<void> | void) | undefined;
}

/** A run deletes its own log after a grace period. This deletes the logs of runs that were stopped or died first. */
function deleteStaleLogs(tx: Transaction, before: StoredNote, kept: readonly LoggedRun[]): void {
  const { lease } = tx.head;
  if (!lease || before.logged.length === 0) return;
  const isFree = lease.token === undefined;
  const isInGrace = isFree && before.outcome !== "stopped" && Math.abs(now() - lease.renewedAt) < MAX_GRACE_MS;
  if (!isInGrace && (isFree || kept.length === 0)) deleteLogsBefore(tx, kept[0]?.log);
}

/** Sets who holds the thread, if anyone, and the state of its run. */
export async function changeRun(tx: Transaction, holder: RunHolder | undefined, change: RunChange): Promise<void> {
  const { head, keys, threadId } = tx;
  const { note, intent } = change;
  await change.plan?.(tx);
  const before = noteOf(threadId, head);
  const stoppedToken = note?.outcome === "stopped" ? head.lease?.token : before.stoppedToken;
  const holders = holder ? withHolder(before.holders, holder.token) : before.holders;
  const stopped = stoppedToken ? withHolder(before.stoppedHolders, stoppedToken) : before.stoppedHolders;
  const logged = change.logged ?? before.logged;
  if (change.logged) deleteStaleLogs(tx, before, change.logged);
  let stored = before.intent;
  if (stored && intent !== undefined) {
    tx.delete(keys.intent);
    if (stored[0] < stored[1]) tx.deleteRange(prefixRange(keys.chunks(stored[0])));
    stored = undefined;
  }
  if (intent !== undefined && intent !== null) {
    // The intent refers to no blobs, so garbage collection need not know of it.
    const start = head.blobs.next;
    tx.put(keys.intent, toWire(intent));
    stored = [start, head.blobs.next];
  }
  if (holder?.indexed) tx.putRow(plainRow(activeRunKey(threadId), null));
  else if (head.lease?.ttlMs === 0 && !before.hasQueue) tx.delete(activeRunKey(threadId));
  head.lease =
    holder || note || stored || before.hasQueue
      ? {
          token: holder?.token,
          ttlMs: holder?.ttlMs ?? 0,
          renewedAt: now(),
          note: noteToWire({
            ...note,
            at: head.history.latest,
            intent: stored,
            stoppedToken,
            holders,
            stoppedHolders: stopped.filter((mark) => holders.includes(mark)),
            logged,
            hasQueue: before.hasQueue,
          }),
          pendingInput: intent === undefined ? head.lease?.pendingInput : change.pendingInput,
        }
      : undefined;
  tx.touch("write");
}

/** Records whether runs are queued on the thread. While some are, a supervisor keeps the thread on its list. */
export function setHasQueue(tx: Transaction, hasQueue: boolean): void {
  const { head, threadId } = tx;
  const note = noteOf(threadId, head);
  if (note.hasQueue === hasQueue) return;
  const lease = head.lease ?? { token: undefined, ttlMs: 0, renewedAt: now(), pendingInput: undefined };
  head.lease = { ...lease, note: noteToWire({ ...note, hasQueue }) };
  if (!hasQueue && lease.token === undefined) tx.delete(activeRunKey(threadId));
}
