import type { Row } from "../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../backend/keys.js";
import { crc32, crc32OfText } from "../base/bytes.js";
import type { Tick } from "../base/progress.js";
import { asCount } from "../codec/cbor.js";
import { type Data, resolvePending } from "../codec/data.js";
import { copyItems, ORDER_ENTRIES } from "../items/index.js";
import {
  isUnfinished,
  listReports,
  listSchedules,
  noteOf,
  reportEndRow,
  reportRow,
  type Schedule,
  storeSchedule,
  type StoredSchedule,
} from "../runs/index.js";
import { PREFIX } from "../storage/keyspace.js";
import { markKey, readMarks } from "../storage/marks.js";
import { pagesOf } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { putRows } from "../storage/put-rows.js";
import { plainRow } from "../storage/rows.js";
import { pendingKey } from "../threads/index.js";
import type { SaverCore } from "./core.js";

// What a store holds beside its threads.

/**
 * - `metadata`, `items`, `assistants`: a thread's metadata, an `EdgeStore`'s items and a server's stored assistants.
 * - `runs`: runs that have not ended, stored input, events, crons, delayed runs and reports for `onRunEnd`.
 * - `sync`: the store's bond with its hub or its devices, and its record of deletions.
 */
export type LeftBehind = "metadata" | "items" | "assistants" | "runs" | "sync";

const ASSISTANTS = prefixRange(encodeKey(PREFIX.assistant, "a"));
const PAGE = { limit: 100 };

/**
 * Brings one record, unless the target has changed or deleted what came before. The numbers are the checksums of each
 * side's record. Resolves to `false` if the target has another that it keeps.
 */
async function bring(
  to: RecordStore,
  name: readonly string[],
  offered: number,
  held: number | undefined,
  write: () => Promise<void>,
): Promise<boolean> {
  const key = markKey(...name);
  const [brought] = await readMarks(to, [key], asCount);
  if (offered === brought) return true;
  if (held !== offered) {
    if (held !== brought) return held === undefined;
    await write();
  }
  await putRows(to, [plainRow(key, offered)]);
  return true;
}

async function opened(records: RecordStore, rows: readonly Row[]): Promise<Row[]> {
  const bodies = await records.open(rows);
  return rows.map(({ key }, i) => ({ key, value: bodies[i] as Uint8Array }));
}

async function migrateAssistants(from: RecordStore, to: RecordStore, tick: Tick): Promise<boolean> {
  let isWhole = true;
  for await (const page of pagesOf(from, ASSISTANTS, PAGE)) {
    for (const current of await opened(from, page)) {
      const { key } = current;
      const id = decodeKey(key)[2] as string;
      const [value] = (await to.read([key])).values;
      const [held] = value ? await to.open([{ key, value }]) : [];
      const write = async (): Promise<void> => {
        for await (const versions of pagesOf(from, prefixRange(encodeKey(PREFIX.assistant, "v", id)), PAGE))
          await putRows(to, await opened(from, versions));
        await putRows(to, [current]);
      };
      if (!(await bring(to, ["n", id], crc32(current.value), held && crc32(held), write))) isWhole = false;
      tick(0);
    }
  }
  return isWhole;
}

/** The crons that give each run a new thread. */
async function migrateCrons(from: SaverCore, to: SaverCore, tick: Tick): Promise<boolean> {
  const sumOf = ({ due, json }: Schedule): number => crc32OfText(`${due} ${json}`) >>> 0;
  const inTarget = new Map<string, StoredSchedule>();
  for await (const cron of listSchedules(to.records, "")) inTarget.set(cron.id, cron);
  let isWhole = true;
  for await (const cron of listSchedules(from.records, "")) {
    const held = inTarget.get(cron.id);
    const write = (): Promise<void> => storeSchedule(to.threads, held ? { from: held, to: cron } : { to: cron });
    if (!(await bring(to.records, ["s", cron.id], sumOf(cron), held && sumOf(held), write))) isWhole = false;
    tick(0);
  }
  return isWhole;
}

/** The reports that have yet to be delivered. That of an unfinished run has come with its thread. */
async function migrateReports(from: SaverCore, to: RecordStore, tick: Tick): Promise<void> {
  for await (const { read } of listReports(from.records)) {
    const report = await read();
    if (!report) continue;
    const { threadId, runId, incarnation, number, ended } = report;
    const head = ended ? undefined : await from.threads.readHead(threadId);
    if (head?.incarnation === incarnation && isUnfinished(noteOf(threadId, head), number)) continue;
    const rows = [reportRow(report), ...(ended ? [reportEndRow(threadId, ended)] : [])];
    await bring(to, ["o", threadId, runId], 0, undefined, () => putRows(to, rows));
    tick(0);
  }
}

/** Resolves to what the target cannot hold, or has another version of. */
export async function migrateStore(from: SaverCore, to: SaverCore | undefined, tick: Tick): Promise<LeftBehind[]> {
  const kinds = [
    ["items", ORDER_ENTRIES],
    ["assistants", ASSISTANTS],
    ["runs", prefixRange(pendingKey(""))],
    ["runs", prefixRange(encodeKey(PREFIX.report))],
  ] as const;
  const { scans } = await from.records.read(
    [],
    kinds.map(([, range]) => ({ ...range, limit: 1 })),
  );
  const left: LeftBehind[] = from.records.format?.role ? ["sync"] : [];
  if (!to) return [...left, ...kinds.flatMap(([kind], i) => (scans[i]?.length ? [kind] : []))];

  const convert = async (value: Data): Promise<Data> =>
    to.values.canRead(from.values)
      ? value
      : resolvePending(to.values.dump((await from.values.load([value]))[0], "value"));
  await copyItems(from.records, to.records, convert, tick);
  if (!(await migrateAssistants(from.records, to.records, tick))) left.push("assistants");
  if (!(await migrateCrons(from, to, tick))) left.push("runs");
  await migrateReports(from, to.records, tick);
  return left;
}
