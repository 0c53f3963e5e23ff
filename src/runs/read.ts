import { StaleError } from "../base/conflict.js";
import type { Wire } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { fromWire, visitReferences } from "../codec/wire.js";
import { parseRecord } from "../storage/rows.js";
import {
  isRunning,
  leaseLeftMs,
  loadBlobs,
  readTuple,
  type Snapshot,
  type StoredHead,
  type ThreadStore,
  type Tuple,
} from "../threads/index.js";
import { type Note, noteOf } from "./note.js";
import { detailsKey, parseRecordRow, readNamedRows, readRows, recordKey, scanRows, type StoredRun } from "./rows.js";

/** A thread at one moment. */
export interface StoredThread {
  readonly head: StoredHead;
  readonly note: Note;
  /** Whether another process holds the thread and is alive. Then nothing below is read. */
  readonly busy: boolean;
  /** Its latest checkpoint. */
  readonly tuple?: Tuple | undefined;
  /** What its run was told to do, or what an ended run has left of that. */
  readonly plan?: Data;
}

export interface ReadOptions {
  /** The lock or the token that the caller holds, which does not make the thread busy. */
  readonly locked?: boolean;
  readonly token?: string;
  /** Reads the thread even while a run goes on in it. */
  readonly peek?: boolean;
  /** The head, if the caller has just read it. */
  readonly guess?: StoredHead | undefined;
}

export async function readPlan(snapshot: Snapshot, commits: number): Promise<Data> {
  const key = snapshot.keys.intent;
  const [wire] = await readNamedRows(snapshot, [key], commits);
  // The head bounds the size only of values that were stored with references.
  let isShared = false;
  parseRecord(key, () => visitReferences(wire, snapshot.head.blobs.next, () => (isShared = true)));
  return isShared ? (await loadBlobs(snapshot, [[key, [wire]]]))(key, wire) : parseRecord(key, () => fromWire(wire));
}

export function readThread(
  threads: ThreadStore,
  threadId: string,
  { locked, token, peek, guess }: ReadOptions = {},
): Promise<StoredThread | undefined> {
  const look = async (snapshot: Snapshot): Promise<StoredThread> => {
    const held = snapshot.head.lease?.token;
    if (peek || (held !== undefined && held !== token)) {
      await snapshot.read([]);
      const { head } = snapshot;
      const isAlive = async (): Promise<boolean> =>
        locked ? leaseLeftMs(head) > 0 : isRunning(threads.backend.locks, threadId, head);
      if (!peek && head.lease?.token !== token && (await isAlive())) {
        return { head, note: noteOf(threadId, head), busy: true };
      }
    }
    const { head } = snapshot;
    const note = noteOf(threadId, head);
    const tuple = await readTuple(snapshot, "", undefined);
    const plan = note.hasPlan ? await readPlan(snapshot, head.commits) : undefined;
    // A run that seemed dead may just have ended. With no run at all, the caller's claim will notice the change.
    const after = snapshot.head;
    if (!peek && after.commits !== head.commits && (head.lease ?? after.lease) !== undefined) throw new StaleError();
    return { head, note, busy: false, tuple, plan };
  };
  return threads.read(threadId, look, guess);
}

/** A run from the head, or else from these rows. */
function runIn(
  { head, keys }: Snapshot,
  threadId: string,
  number: number,
  rowAt: (key: string) => Wire,
): StoredRun | undefined {
  const { run } = noteOf(threadId, head);
  const key = recordKey(keys, number);
  return parseRecord(key, () => {
    const record = rowAt(key);
    const stored = run?.number === number ? { run } : record === undefined ? undefined : parseRecordRow(record);
    return stored && { ...stored, details: fromWire(rowAt(detailsKey(keys, number))) };
  });
}

/** One run with its request, and the head as of the same moment. The run is absent if its record is not kept. */
export function readRun(
  threads: ThreadStore,
  threadId: string,
  number: number,
): Promise<{ head: StoredHead; stored: StoredRun | undefined; request: Data } | undefined> {
  return threads.read(threadId, async (snapshot) => {
    const { keys } = snapshot;
    const key = keys.request(number);
    const rows = await readRows(snapshot, [recordKey(keys, number), detailsKey(keys, number), key]);
    const stored = runIn(snapshot, threadId, number, (each) => rows.get(each)?.value);
    const request = parseRecord(key, () => fromWire(rows.get(key)?.value));
    // Reading a large row's chunks may have brought a later head, in which the record is somewhere else.
    if (!stored && rows.has(key)) throw new StaleError();
    return { head: snapshot.head, stored, request };
  });
}

/** The runs whose records are kept, from a number on, oldest first. */
export async function runsIn(snapshot: Snapshot, threadId: string, from: number = 0): Promise<StoredRun[]> {
  const before = snapshot.head;
  const rows = await scanRows(snapshot, from);
  const records = [...rows].flatMap(([key, wire]) =>
    key.endsWith(" d ") ? [] : parseRecord(key, () => parseRecordRow(wire)),
  );
  const { run } = noteOf(threadId, snapshot.head);
  // If the current run has ended between two reads, neither the rows nor the head might have it.
  const earlier = noteOf(threadId, before).run?.number ?? -1;
  if (earlier >= from && earlier !== run?.number && !rows.has(recordKey(snapshot.keys, earlier)))
    throw new StaleError();
  const numbers = new Set([
    ...records.map((each) => each.run.number),
    ...(run && run.number >= from ? [run.number] : []),
  ]);
  return [...numbers]
    .sort((a, b) => a - b)
    .flatMap((number) => runIn(snapshot, threadId, number, (key) => rows.get(key)) ?? []);
}
