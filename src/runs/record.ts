import { prefixRange } from "../backend/keys.js";
import { now } from "../base/clock.js";
import { StaleError } from "../base/conflict.js";
import { DamageError, MISSING } from "../base/errors.js";
import { asCount, asList, asText, optional, type Wire } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { fromWire, toWire } from "../codec/wire.js";
import { decodeAll } from "../storage/chunks.js";
import { parseRecord, plainRow } from "../storage/rows.js";
import {
  activeRunKey,
  type Head,
  headKey,
  isRunning,
  leaseLeftMs,
  readTuple,
  type Snapshot,
  ThreadStore,
  type Transaction,
  type Tuple,
} from "../threads/index.js";

/** What the head records about a run that has not finished. */
export interface RunNote {
  /** Absent while it runs, after a crash, and when it waits for a person. */
  readonly outcome?: "stopped" | "failed" | undefined;
  readonly error?: { readonly name: string; readonly message: string } | undefined;
  /** The thread's last checkpoint when the note was made. An outcome holds only while it is the last. */
  readonly at?: string | undefined;
  /** How often it has been recovered with the same `progress`. */
  readonly crashes?: number | undefined;
  readonly progress?: number | undefined;
}

interface StoredNote extends RunNote {
  /** With an intent, the positions that its chunks have taken. */
  readonly intent: readonly [start: number, end: number] | undefined;
  /** The token of the last run that was stopped. It outlasts the note, so that this run can learn why it ended. */
  readonly stoppedToken: string | undefined;
  /** Marks of the last runs that held the thread, the newest first. */
  readonly holders: readonly string[];
}

/** A commit whose reply was lost is checked within seconds, so few runs can have come since. */
const REMEMBERED_HOLDERS = 8;

/** The end of a token is its random part. */
function markOf(token: string): string {
  return token.slice(-8);
}

/** A thread and its run at one moment. */
export interface StoredRun {
  readonly head: Head;
  /** Whether another run holds the thread and is alive. Then nothing below is read. */
  readonly busy: boolean;
  readonly note: RunNote;
  readonly tuple: Tuple | undefined;
  /** What the run was asked to do. */
  readonly intent: Data;
}

function noteOf(threadId: string, { lease }: Head): StoredNote {
  return parseRecord(headKey(threadId), () => {
    const [outcome, error, at, crashes, progress, intent, stoppedToken, holders] = asList(lease?.note ?? []);
    return {
      outcome: optional(outcome, asText) as RunNote["outcome"],
      error: optional(error, (pair) => ({ name: asText(asList(pair)[0]), message: asText(asList(pair)[1]) })),
      at: optional(at, asText),
      crashes: optional(crashes, asCount),
      progress: optional(progress, asCount),
      intent: optional(intent, (pair) => [asCount(asList(pair)[0]), asCount(asList(pair)[1])] as const),
      stoppedToken: optional(stoppedToken, asText),
      holders: asList(holders ?? []).map(asText),
    };
  });
}

function noteToWire({ outcome, error, at, crashes, progress, intent, stoppedToken, holders }: StoredNote): Wire {
  return [
    outcome,
    error && [error.name.slice(0, 100), error.message.slice(0, 500)],
    at,
    crashes,
    progress,
    intent,
    stoppedToken,
    holders,
  ];
}

/** Whether the run with this token holds the thread, or has lately. */
export function hasHeld(threadId: string, head: Head, token: string): boolean {
  return noteOf(threadId, head).holders.includes(markOf(token));
}

/** Whether the run with this token was stopped. New input may have started another run since. */
export function wasStopped(threadId: string, head: Head, token: string): boolean {
  const { outcome, stoppedToken } = noteOf(threadId, head);
  return outcome === "stopped" || stoppedToken === token;
}

/** Reads the intent that this head names. Any read since may have brought the snapshot a newer head. */
async function readIntent(snapshot: Snapshot, { commits }: Head): Promise<Data> {
  const key = snapshot.keys.intent;
  const [value] = (await snapshot.read([key])).values;
  try {
    if (!value) throw new DamageError(key, MISSING);
    return (await decodeAll(snapshot, [{ key, value }], (wire) => fromWire(wire)))[0];
  } catch (error) {
    // An intent is removed without a change of epoch.
    throw snapshot.head.commits === commits ? error : new StaleError();
  }
}

/** Reads a thread's run. `self` names the lock or token that the caller holds, which does not make the thread busy. */
export function readRun(
  threads: ThreadStore,
  threadId: string,
  self: { locked?: boolean; token?: string } = {},
): Promise<StoredRun | undefined> {
  return threads.read(threadId, async (snapshot) => {
    const held = snapshot.head.lease?.token;
    if (held !== undefined && held !== self.token) {
      await snapshot.read([]);
      const { head } = snapshot;
      const busy = self.locked ? leaseLeftMs(head) > 0 : await isRunning(threads.backend.locks, threadId, head);
      if (busy) return { head, busy, note: {}, tuple: undefined, intent: undefined };
    }
    const { head } = snapshot;
    const note = noteOf(threadId, head);
    const tuple = await readTuple(snapshot, "", undefined);
    const intent = note.intent && (await readIntent(snapshot, head));
    // A run that seemed dead may just have ended. With no run at all, the caller's claim will notice the change.
    const after = snapshot.head;
    if (after.commits !== head.commits && (head.lease ?? after.lease) !== undefined) throw new StaleError();
    return { head, busy: false, note, tuple, intent };
  });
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
  /** Further changes to the thread, which take effect together with this one. */
  readonly plan?: ((tx: Transaction) => Promise<void> | void) | undefined;
}

/** Sets who holds the thread, if anyone, and the state of its run. */
export async function changeRun(tx: Transaction, holder: RunHolder | undefined, change: RunChange): Promise<void> {
  const { head, keys, threadId } = tx;
  const { note, intent } = change;
  await change.plan?.(tx);
  const before = noteOf(threadId, head);
  const stoppedToken = note?.outcome === "stopped" ? head.lease?.token : before.stoppedToken;
  const holders = holder ? [...new Set([markOf(holder.token), ...before.holders])] : before.holders;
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
  else if (head.lease?.ttlMs === 0) tx.delete(activeRunKey(threadId));
  head.lease =
    holder || note || stored
      ? {
          token: holder?.token,
          ttlMs: holder?.ttlMs ?? 0,
          renewedAt: now(),
          note: noteToWire({
            ...note,
            at: head.history.latest,
            intent: stored,
            stoppedToken,
            holders: holders.slice(0, REMEMBERED_HOLDERS),
          }),
          pendingInput: intent === undefined ? head.lease?.pendingInput : change.pendingInput,
        }
      : undefined;
  tx.touch("write");
}
