import { prefixRange } from "../backend/keys.js";
import { now } from "../base/clock.js";
import { DamageError, MISSING } from "../base/errors.js";
import type { Wire } from "../codec/cbor-encoder.js";
import { asCount, asList, asText, optional } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { fromWire, toWire } from "../codec/wire.js";
import { decodeAll } from "../storage/chunks.js";
import { pagesOf, parseRecord, plainRow, type Records } from "../storage/storage.js";
import { readTuple, type Tuple } from "../threads/checkpoints/read.js";
import type { Head } from "../threads/schema/head.js";
import { ACTIVE_RUNS, activeRunKey, headKey, threadOfKey } from "../threads/schema/keys.js";
import { isRunning, leaseLeftMs } from "../threads/schema/lease.js";
import type { Engine } from "../threads/session/session.js";
import { type Snapshot, StaleError } from "../threads/session/snapshot.js";
import type { Transaction } from "../threads/session/transaction.js";

/** What the head keeps about a run that has not ended well. */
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
}

/** A thread and its run at one moment. */
export interface RunView {
  readonly head: Head;
  /** Whether another run holds the thread and is alive. Then nothing below is read. */
  readonly busy: boolean;
  readonly note: RunNote;
  readonly tuple: Tuple | undefined;
  /** What the run was asked to do. */
  readonly intent: Data;
}

export function noteOf(threadId: string, { lease }: Head): StoredNote {
  return parseRecord(headKey(threadId), () => {
    const [outcome, error, at, crashes, progress, intent] = asList(lease?.note ?? []);
    return {
      outcome: optional(outcome, asText) as RunNote["outcome"],
      error: optional(error, (pair) => ({ name: asText(asList(pair)[0]), message: asText(asList(pair)[1]) })),
      at: optional(at, asText),
      crashes: optional(crashes, asCount),
      progress: optional(progress, asCount),
      intent: optional(intent, (pair) => [asCount(asList(pair)[0]), asCount(asList(pair)[1])] as const),
    };
  });
}

function noteToWire({ outcome, error, at, crashes, progress, intent }: StoredNote): Wire {
  return [outcome, error && [error.name.slice(0, 100), error.message.slice(0, 500)], at, crashes, progress, intent];
}

async function readIntent(snapshot: Snapshot): Promise<Data> {
  const key = snapshot.keys.intent;
  const { commits } = snapshot.head;
  const [value] = (await snapshot.read([key])).values;
  try {
    if (!value) throw new DamageError(key, MISSING);
    return (await decodeAll(snapshot, [{ key, value }], (wire) => fromWire(wire)))[0];
  } catch (error) {
    // An intent is removed without a change of epoch.
    throw snapshot.head.commits === commits ? error : new StaleError();
  }
}

/** The one who asks may hold the thread's lock, or its lease too, and is then not in their own way. */
export function viewRun(
  engine: Engine,
  threadId: string,
  self: { locked?: boolean; token?: string } = {},
): Promise<RunView | undefined> {
  return engine.view(threadId, async (snapshot) => {
    const held = snapshot.head.lease?.token;
    if (held !== undefined && held !== self.token) {
      await snapshot.read([]);
      const { head } = snapshot;
      const busy = self.locked ? leaseLeftMs(head) > 0 : await isRunning(engine.records, threadId, head);
      if (busy) return { head, busy, note: {}, tuple: undefined, intent: undefined };
    }
    const { head } = snapshot;
    const note = noteOf(threadId, head);
    const tuple = await readTuple(snapshot, "", undefined);
    const intent = note.intent && (await readIntent(snapshot));
    // A run that seemed dead may just have ended. Without any run, a caller's claim notices the change.
    const after = snapshot.head;
    if (after.commits !== head.commits && (head.lease ?? after.lease) !== undefined) throw new StaleError();
    return { head, busy: false, note, tuple, intent };
  });
}

export interface RunChange {
  /** The run that holds the thread from now on, if any. `indexed` lists it for `activeRuns`. */
  readonly holder?: { readonly token: string; readonly ttlMs: number; readonly indexed: boolean } | undefined;
  readonly note?: RunNote | undefined;
  /** Replaces the intent; `null` removes it. */
  readonly intent?: Data;
}

/** Sets who holds the thread, and what is known of its run. */
export function changeRun(tx: Transaction, { holder, note, intent }: RunChange): void {
  const { head, keys, threadId } = tx;
  let stored = noteOf(threadId, head).intent;
  if (stored && intent !== undefined) {
    tx.delete(keys.intent);
    if (stored[0] < stored[1]) tx.deleteRange(prefixRange(keys.chunks(stored[0])));
    stored = undefined;
  }
  if (intent !== undefined && intent !== null) {
    // It shares no blobs, so that it can come and go without a prune having to know.
    const start = head.next;
    tx.put(keys.intent, toWire(intent));
    stored = [start, head.next];
  }
  if (holder?.indexed) tx.putRow(plainRow(activeRunKey(threadId), null));
  else if (head.lease?.ttlMs === 0) tx.delete(activeRunKey(threadId));
  head.lease =
    holder || note || stored
      ? {
          token: holder?.token,
          ttlMs: holder?.ttlMs ?? 0,
          renewedAt: now(),
          note: noteToWire({ ...note, at: head.latest, intent: stored }),
        }
      : undefined;
  tx.touch(false);
}

/** The threads whose indexed run has not ended, dead or alive. */
export async function* activeRuns(records: Records): AsyncGenerator<string> {
  for await (const page of pagesOf(records, ACTIVE_RUNS)) yield* page.map(({ key }) => threadOfKey(key));
}

/** Is told before a run takes a thread. What it returns is called once that run has ended, or failed to start. */
export type RunGuard = () => Promise<() => Promise<void>>;

/** By a store's locks, which all its savers share. */
export const RUN_GUARDS: WeakMap<object, RunGuard> = new WeakMap();
