import type { Commit, Row } from "../backend/backend.js";
import { keyAfter } from "../backend/keys.js";
import { firstVersions, ORDER_ENTRIES, parseOrderKey, versionRow } from "../items/index.js";
import { batchesOf } from "../storage/budget.js";
import { pagesOf } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { plainRow } from "../storage/rows.js";
import { threadOfKey } from "../threads/index.js";
import { HEADS } from "../threads/replication/index.js";
import { commitState, STATE_KEY, type StoreState } from "./state.js";
import { MARKS, type Subject } from "./subject.js";

// A store's first sync marks as changed what the store already holds: its threads, and then its items.

/** The threads or items that one commit marks. */
const PAGE = 240;

function subjectAt(key: string): Subject {
  return key < HEADS.end ? { threadId: threadOfKey(key) } : { path: parseOrderKey(key).path };
}

/** What has yet to be marked. */
export async function* unenrolled(records: RecordStore, { enrolFrom }: StoreState): AsyncGenerator<Subject> {
  if (enrolFrom === undefined) return;
  for (const { start, end } of [HEADS, ORDER_ENTRIES]) {
    for await (const page of pagesOf(records, { start: enrolFrom > start ? enrolFrom : start, end }))
      for (const { key } of page) yield subjectAt(key);
  }
}

/** Marks the next page, and gives a version to each item that lacks one of the store's own. */
export async function enrol(records: RecordStore, state: StoreState, from: string): Promise<StoreState> {
  const { limits } = records.backend;
  const ofThreads = from < HEADS.end;
  const scans = [{ start: from, end: (ofThreads ? HEADS : ORDER_ENTRIES).end, limit: PAGE }];
  // With no thread left, the same read shows whether there are any items.
  const [found = [], items = []] = (await records.read([], [...scans, { ...ORDER_ENTRIES, limit: 1 }])).scans;
  const half = { ...limits, batchRows: limits.batchRows >> 1, batchBytes: limits.batchBytes >> 2 };
  const marks = found.map(({ key }) => plainRow(MARKS.keyOf(subjectAt(key)), 0));
  const [batch = []] = batchesOf(marks, half, [plainRow(STATE_KEY, [from, state.progress])]);
  const paths = found.slice(0, batch.length).flatMap(({ key }) => subjectAt(key).path ?? []);
  const expect: Commit["expect"][number][] = [];
  const puts = [...batch];
  for (const { path, version, bytes } of paths.length > 0 ? await firstVersions(records, paths) : []) {
    const row = versionRow(path, version);
    expect.push({ key: row.key, value: bytes });
    puts.push(row);
  }
  const isLast = batch.length === found.length && found.length < PAGE;
  const following = ofThreads && items.length > 0 ? ORDER_ENTRIES.start : undefined;
  const enrolFrom = isLast ? following : keyAfter((found[batch.length - 1] as Row).key);
  return commitState(records, state, { ...state, enrolFrom }, { expect, puts });
}
