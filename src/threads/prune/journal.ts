import type { Row } from "../../backend/backend.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { Head } from "../schema/head.js";
import { absorb, decodeEntries, type JournalEntry, journalRow } from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";

/** What fits any commit. The entries that a prune has emptied lie side by side, so it seldom needs more than one. */
const MAX_FOLDS = 4;

/**
 * Folds each entry whose records are all gone into the next, so that the journal shrinks with the thread. `stored` has
 * the keys of the records that were found after `head`. The entries of the current run stay, for its rollback.
 */
export async function foldJournal(records: RecordStore, head: Head, stored: ReadonlySet<string>): Promise<void> {
  const threadKeys = new ThreadKeys(head.incarnation);
  const isSpent = ({ keys, undoes }: JournalEntry): boolean =>
    !undoes && keys?.every((key) => !stored.has(threadKeys.absolute(key))) === true;
  const range = { start: threadKeys.journal(1), end: threadKeys.journal(head.lease?.since ?? head.commits + 1) };
  for await (const page of pagesOf(records, range)) {
    const folds: { first: Row; last: Row; entry: JournalEntry }[] = [];
    for (const [i, entry] of (await decodeEntries(records, page)).entries()) {
      const [before, row] = [folds.at(-1), page[i] as Row];
      const joined = before && isSpent(before.entry) && absorb(before.entry, entry);
      if (joined) Object.assign(before, { last: row, entry: joined });
      else folds.push({ first: row, last: row, entry });
    }
    const due = folds.filter(({ first, last }) => first !== last).slice(0, MAX_FOLDS);
    if (due.length === 0) continue;
    // A fold that fails, as in a full store, is left to the next prune.
    await records
      .commitInFormat({
        // Another fold, or the packing of old entries, would have changed one end of the range.
        expect: due.flatMap(({ first, last }) => [first, last]),
        deleteRanges: due.map(({ first, last }) => ({ start: first.key, end: last.key })),
        puts: await records.seal(due.map(({ entry }) => journalRow(threadKeys, entry, records.backend.limits))),
      })
      .catch(() => {});
  }
}
