import { keyAfter } from "../../backend/keys.js";
import { asCount } from "../../codec/cbor.js";
import { countPerCommit } from "../../storage/budget.js";
import { PAGE_ROWS } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { applyRetention } from "../prune/retention.js";
import { decodeEntries, journalFrom, journalRow } from "../schema/journal.js";
import type { ThreadKeys } from "../schema/keys.js";
import type { ThreadStore } from "../thread-store.js";
import { pack } from "./journal.js";
import { deletedJournals, type Side } from "./side.js";

/** Entries are packed about this many at a time. */
const PACK_INTERVAL = 256;
/** The pages that one call packs, since D1 allows a request few queries. */
const MAX_PAGES = 8;

/** Packs the entries before commit `end`, and resolves to the number of pages that it did. */
async function packJournal(records: RecordStore, keys: ThreadKeys, end: number, maxPages: number): Promise<number> {
  const { limits } = records.backend;
  const key = keys.journal(0);
  const limit = Math.min(PAGE_ROWS, countPerCommit(limits, 1, 2) * 100, Math.floor(limits.batchBytes / 16));
  for (let pages = 0; ; pages++) {
    if (pages === maxPages) return pages;
    const [value] = (await records.read([key])).values;
    const from = 1 + (value ? await records.decode(key, value, asCount) : 0);
    if (from >= end) return pages;
    const range = { ...journalFrom(keys, from), ...(end < Infinity && { end: keys.journal(end) }) };
    const rows = (await records.read([], [{ ...range, limit }])).scans[0] ?? [];
    const last = rows.at(-1);
    if (!last) return pages;
    const packed = pack(await decodeEntries(records, rows));
    const progress = plainRow(key, rows.length < limit && end < Infinity ? end - 1 : packed.at(-1)?.commit);
    await records.commitInFormat({
      // The last row also shows that the thread has not been removed meanwhile.
      expect: [{ key, value }, last],
      deleteRanges: [{ start: range.start, end: keyAfter(last.key) }],
      puts: await records.seal([progress, ...packed.map((entry) => journalRow(keys, entry, limits))]),
    });
    if (rows.length < limit) return pages + 1;
  }
}

/** Shrinks to their stamps the entries that are over `keep` commits old, and those of deleted threads. */
export async function packJournals(side: Side, keep: number): Promise<void> {
  const { live, session } = side;
  if (live) {
    const end = Math.floor((live.tip.commit - keep) / PACK_INTERVAL) * PACK_INTERVAL;
    if (end > 0) await packJournal(session.records, live.snapshot.keys, end, 1);
  } else if (!side.busy) await packDeleted(side);
}

async function packDeleted(side: Side): Promise<void> {
  const { records } = side.session;
  let pages = MAX_PAGES;
  for await (const journals of deletedJournals(side)) {
    // One read tells which journals have any entry left to pack.
    const scans = journals.map((keys) => ({ ...journalFrom(keys), limit: 1, reverse: true }));
    const lasts = (await records.read([], scans)).scans;
    for (const [i, keys] of journals.entries()) {
      const [last] = await decodeEntries(records, lasts[i] ?? []);
      if (last?.keys) pages -= Math.max(1, await packJournal(records, keys, Infinity, pages));
      if (pages <= 0) return;
    }
  }
}

/** Applies the saver's own retention to a thread that has just arrived. */
export async function pruneIfDue({ internals: { session, retention } }: ThreadStore, threadId: string): Promise<void> {
  if (retention) await applyRetention(session, threadId, retention);
}
