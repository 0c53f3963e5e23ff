import type { Row } from "../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../backend/keys.js";
import { asCount, asList, asText, type Wire } from "../codec/cbor.js";
import type { Data } from "../codec/data.js";
import { fromWire, toWire } from "../codec/wire.js";
import { PREFIX } from "../storage/keyspace.js";
import { pagesOfAll } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { plainRow, rowsOf } from "../storage/rows.js";
import type { Transaction } from "../threads/index.js";
import { parseRun, runToWire } from "./note.js";
import { MESSAGE_LENGTH } from "./rows.js";
import type { Run } from "./run.js";

// The outbox of runs whose end the application is to be told of. A report is stored in the commit that stores its run,
// and its end in the commit that ends the run. Both are outside the thread, so that deleting it hides no usage.

export interface Report {
  readonly threadId: string;
  readonly runId: string;
  readonly incarnation: string;
  readonly number: number;
  /** Whose run it is. */
  readonly about: Data;
  readonly usage: Data;
  /** When a process last began to deliver it, or 0. */
  readonly triedAt: number;
  /** Whether its run has waited, or was queued behind one that did. That can take months, so it is kept apart. */
  readonly isParked?: boolean;
}

export interface StoredReport extends Report {
  readonly bytes: Uint8Array;
  /** The run's last record. It is absent while the run goes on, and if the run was taken away with its thread. */
  readonly ended: Run | undefined;
}

export type ReportId = Pick<Report, "threadId" | "runId">;

function keyOf({ threadId, runId }: ReportId, isParked: boolean = false): string {
  return encodeKey(isParked ? PREFIX.parkedReport : PREFIX.report, threadId, runId);
}

function endKeyOf(id: ReportId): string {
  return keyOf(id) + encodeKey("e");
}

export function reportKeys(id: ReportId): string[] {
  return [keyOf(id), keyOf(id, true), endKeyOf(id)];
}

export function reportRow(report: Report): Row {
  const { threadId, runId, incarnation, number, about, usage, triedAt } = report;
  return plainRow(keyOf(report, report.isParked), [
    threadId,
    runId,
    incarnation,
    number,
    toWire(about),
    toWire(usage),
    triedAt,
  ]);
}

export function reportEndRow(threadId: string, run: Run): Row {
  return plainRow(endKeyOf({ threadId, runId: run.id }), runToWire(run, MESSAGE_LENGTH));
}

function parseReport(wire: Wire): Report {
  const [threadId, runId, incarnation, number, about, usage, triedAt] = asList(wire);
  return {
    threadId: asText(threadId),
    runId: asText(runId),
    incarnation: asText(incarnation),
    number: asCount(number),
    about: fromWire(about),
    usage: fromWire(usage),
    triedAt: asCount(triedAt),
  };
}

async function decodeReport(records: RecordStore, row: Row, end: Row | undefined): Promise<StoredReport> {
  const report = await records.decode(row.key, row.value, parseReport);
  const isParked = row.key.startsWith(PREFIX.parkedReport);
  return { ...report, isParked, bytes: row.value, ended: end && (await records.decode(end.key, end.value, parseRun)) };
}

export async function readReport(records: RecordStore, id: ReportId): Promise<StoredReport | undefined> {
  const keys = reportKeys(id);
  const [row, end] = rowsOf(keys, (await records.read(keys)).values);
  return row && row.key !== keys[2] ? decodeReport(records, row, end) : undefined;
}

export async function parkReport(tx: Transaction, records: RecordStore, runId: string): Promise<void> {
  const report = await readReport(records, { threadId: tx.threadId, runId });
  if (!report || report.isParked) return;
  tx.expect(keyOf(report), report.bytes);
  tx.delete(keyOf(report));
  tx.putRow(reportRow({ ...report, isParked: true }));
}

/**
 * The reports of one thread, or else all but those of runs that wait. Each is decoded by its own call, so that a damaged
 * one holds up no other.
 */
export async function* listReports(
  records: RecordStore,
  ...thread: [] | [threadId: string]
): AsyncGenerator<{ readonly read: () => Promise<StoredReport | undefined> }> {
  const kinds = thread.length > 0 ? [PREFIX.report, PREFIX.parkedReport] : [PREFIX.report];
  const ranges = kinds.map((kind) => ({ ...prefixRange(encodeKey(kind, ...thread)), limit: 256 }));
  for await (const page of pagesOfAll(records, ranges)) {
    for (const [i, row] of page.entries()) {
      const [, threadId = "", runId = "", isEnd] = decodeKey(row.key);
      const next = page[i + 1];
      if (!isEnd) yield { read: () => decodeReport(records, row, next?.key.startsWith(row.key) ? next : undefined) };
      else if (page[i - 1]?.key !== keyOf({ threadId, runId }))
        yield { read: () => readReport(records, { threadId, runId }) };
    }
  }
}

/** Resolves to `false` if the report has changed or gone since it was read. */
export async function amendReport(records: RecordStore, from: StoredReport, change: Partial<Report>): Promise<boolean> {
  const puts = await records.seal([reportRow({ ...from, ...change })]);
  return records.commitInFormat({ expect: [{ key: keyOf(from, from.isParked), value: from.bytes }], puts });
}

export async function deleteReport(records: RecordStore, id: ReportId): Promise<void> {
  await records.commit({ deletes: reportKeys(id) });
}

/** Stores a report whose run has ended in another store. */
export async function addReport(records: RecordStore, report: Report, ended: Run): Promise<void> {
  const puts = await records.seal([reportRow(report), reportEndRow(report.threadId, ended)]);
  while (!(await records.commitInFormat({ puts }))) await records.read([]);
}
