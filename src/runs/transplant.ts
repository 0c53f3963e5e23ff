import type { Row } from "../backend/backend.js";
import { prefixRange } from "../backend/keys.js";
import { crc32, crc32OfText } from "../base/bytes.js";
import { StaleError } from "../base/conflict.js";
import { encodeCbor, type Wire } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { decodeAll } from "../storage/chunks.js";
import { pagesOf, readAll } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { plainRow } from "../storage/rows.js";
import {
  activeRunKey,
  type Head,
  isRunning,
  pendingKey,
  ThreadKeys,
  type ThreadStore,
  type Transaction,
} from "../threads/index.js";
import { needsServer } from "./change.js";
import { hasUnfinished, noteOf, noteToWire } from "./note.js";
import { readPlan, runsIn } from "./read.js";
import { readReport, reportKeys, reportRow, type StoredReport } from "./reports.js";
import type { Run } from "./run.js";
import { isSwept, supervised, supervisorOf } from "./supervision.js";
import { isReceipt } from "./time/receipts.js";
import { movesPerCommit } from "./time/rows.js";

// What a migration moves of a thread's runs.

/** A thread's runs, events and schedules at one moment. */
export interface RunState {
  readonly head: Head;
  readonly isRunning: boolean;
  /** Whether a run, an event or a schedule has yet to have its effect. */
  readonly hasWork: boolean;
  /** Checksums of its note, and of its events and schedules. Each is 0 if it has none. */
  readonly noteSum: number;
  readonly pendingSum: number;
  readonly plan: Data;
  /** Without the incarnation. */
  readonly rows: readonly (readonly [key: string, wire: Wire])[];
  readonly unfinished: readonly Run[];
  readonly reports: readonly StoredReport[];
}

function noteSumOf({ lease }: Head): number {
  return lease ? crc32(encodeCbor(lease.note)) : 0;
}

/** Unsealed, and as many at a time as a commit to `to` takes. */
async function* rowsUnder(from: RecordStore, prefix: string, to: RecordStore): AsyncGenerator<Row[]> {
  for await (const page of pagesOf(from, prefixRange(prefix), { limit: movesPerCommit(to) })) {
    const bodies = await from.open(page);
    yield page.map(({ key }, i) => ({ key, value: bodies[i] as Uint8Array }));
  }
}

export function readRunState(threads: ThreadStore, threadId: string): Promise<RunState | undefined> {
  return threads.read(threadId, async (snapshot) => {
    const { records, keys } = snapshot;
    const stored = await readAll(snapshot, [{ ...prefixRange(keys.attachment()), limit: Infinity }]);
    const head = snapshot.firstHead ?? snapshot.head;
    const none = {
      head,
      noteSum: noteSumOf(head),
      pendingSum: 0,
      plan: undefined,
      rows: [],
      unfinished: [],
      reports: [],
    };
    const isLive = await isRunning(threads.backend.locks, threadId, head);
    if (isLive || !head.lease) return { ...none, isRunning: isLive, hasWork: isLive };
    const { hasPlan, old } = noteOf(threadId, head);
    const plan = hasPlan ? await readPlan(snapshot, head.commits) : undefined;
    const decoded = await decodeAll(snapshot, stored, (wire, key) => [keys.relative(key), wire] as const);
    const hasRuns = hasUnfinished(threadId, head);
    const runs = hasRuns && !old ? await runsIn(snapshot, threadId) : [];
    const unfinished = runs.flatMap(({ run }) => (run.phase === "ended" ? [] : run));
    const reports: StoredReport[] = [];
    for (const { id: runId, isReported } of unfinished) {
      const report = isReported && (await readReport(records, { threadId, runId }));
      if (report) reports.push(report);
    }
    let pendingSum = 0;
    let hasWork = hasRuns;
    for await (const page of rowsUnder(records, pendingKey(threadId), records)) {
      for (const { key, value } of page) pendingSum = crc32(value, (pendingSum ^ crc32OfText(key)) >>> 0);
      hasWork ||= page.some(({ key }) => !isReceipt(key));
    }
    await snapshot.read([]);
    if (snapshot.head.commits !== head.commits) throw new StaleError();
    return { ...none, isRunning: false, hasWork, pendingSum, plan, rows: decoded, unfinished, reports };
  });
}

export interface Transplant {
  readonly source: ThreadStore;
  readonly target: ThreadStore;
  readonly threadId: string;
  readonly state: RunState;
  /** What it takes the place of. */
  readonly replaced: RunState;
  /** Whether the target's checkpoints have the commit numbers of the source's. */
  readonly isExact: boolean;
  /** Gives a row for each commit, from the checksum of the note that this leaves. */
  readonly markOf: (noteSum: number, isLast: boolean) => Row;
}

function planRuns(tx: Transaction, { target, state, replaced, isExact }: Transplant): void {
  const { head, keys, threadId } = tx;
  const { lease } = state.head;
  // Runs and events are numbered by commits, and later ones must follow them.
  head.commits = Math.max(head.commits, state.head.commits + 1);
  tx.deleteRange(prefixRange(keys.attachment()));
  tx.delete(keys.intent);
  for (const [, position] of noteOf(threadId, head).chunks) tx.deleteRange(prefixRange(keys.chunks(position)));
  for (const key of replaced.reports.flatMap(reportKeys)) tx.delete(key);

  const note = noteOf(threadId, state.head);
  const chunks: [string, number][] = [];
  const put = (key: string, wire: Wire): void => {
    const position = head.blobs.next;
    tx.put(keys.absolute(key), wire);
    if (head.blobs.next > position) chunks.push([key, position]);
  };
  for (const [key, wire] of state.rows) put(key, wire);
  if (note.hasPlan) put(keys.relative(keys.intent), tx.inline(state.plan));
  for (const report of state.reports) tx.putRow(reportRow({ ...report, incarnation: head.incarnation }));
  // Under other commit numbers, a rollback could take earlier runs' steps for this one's.
  const since = lease?.since === undefined || isExact ? lease?.since : head.commits;
  const run = note.run && { ...note.run, since };
  head.lease = lease && { ...lease, note: noteToWire({ ...note, run, chunks }), since, firstBlob: undefined };
  tx.isNews = note.hasPlan;

  const isListed = isSwept(tx.records)
    ? needsServer(state.unfinished)
    : supervisorOf(target.backend.shared) && hasUnfinished(threadId, head) && run?.phase !== "waiting";
  if (isListed) tx.putRow(plainRow(activeRunKey(threadId), null));
  else tx.delete(activeRunKey(threadId));
}

/** Stores the events, schedules and logs, and last the runs. Resolves to `false` if the target's runs change meanwhile. */
export async function transplantRuns(transplant: Transplant): Promise<boolean> {
  const { source, target, threadId, state, replaced, markOf } = transplant;
  let isFirst = true;
  const commit = async (isLast: boolean, plan: (tx: Transaction) => void): Promise<boolean> => {
    const isDone = await target.mutate(threadId, (tx) => {
      const { head } = tx;
      if (head.incarnation !== replaced.head.incarnation || noteSumOf(head) !== replaced.noteSum) return tx.abandon();
      for (const prefix of isFirst ? [pendingKey(threadId), tx.keys.log()] : []) tx.deleteRange(prefixRange(prefix));
      plan(tx);
      tx.putRow(markOf(noteSumOf(head), isLast));
      return true;
    });
    isFirst = false;
    return isDone === true;
  };
  const [from, to] = [source.internals.session.records, target.internals.session.records];
  for await (const page of state.pendingSum === 0 ? [] : rowsUnder(from, pendingKey(threadId), to))
    if (!(await commit(false, (tx) => page.forEach((row) => tx.putRow(row))))) return false;
  // A log has the words of a reply that was cut off.
  const keys = new ThreadKeys(state.head.incarnation);
  for await (const page of state.hasWork || state.plan !== undefined ? rowsUnder(from, keys.log(), to) : []) {
    const putLog = (tx: Transaction): void =>
      page.forEach(({ key, value }) => tx.putRow({ key: tx.keys.absolute(keys.relative(key)), value }));
    if (!(await commit(false, putLog))) return false;
  }
  return supervised(target, () => commit(true, (tx) => planRuns(tx, transplant)));
}
