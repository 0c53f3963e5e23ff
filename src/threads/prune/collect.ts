import { StaleError } from "../../base/conflict.js";
import type { Tick } from "../../base/progress.js";
import type { BlobTable } from "../blobs/table.js";
import type { StoredHead } from "../schema/head.js";
import type { Session } from "../session/session.js";
import { Snapshot } from "../session/snapshot.js";
import { findGarbage, sumBytes, unmarkedRanges } from "./garbage.js";
import { foldJournal } from "./journal.js";
import { Marks, markThread } from "./mark.js";
import { trimBlobs } from "./trim.js";

/**
 * Deletes the blobs that nothing needs, and trims those that are needed only in part. The commit of `head` must have
 * changed the epoch, and `known` is the cache from before. With `onProgress`, it resolves to the size of the garbage.
 */
export async function collectGarbage(
  session: Session,
  threadId: string,
  head: StoredHead,
  known: BlobTable,
  onProgress?: Tick,
): Promise<number> {
  const { records } = session;
  const tick = onProgress ?? ((): void => {});
  // A later writer can refer only to blobs that are reachable or that it wrote itself. So an older blob that is
  // unreachable stays so, and can be deleted without a compare-and-swap.
  const after = new Snapshot(records, session.cache.of(threadId), head);
  // Sync is the exception: it may bring back such a blob, and then changes the epoch and the fence.
  const key = after.keys.sync("v");
  const expect = records.format?.role ? [{ key, value: (await after.read([key])).values[0] }] : [];
  const marks = await markThread(after, new Marks(known, head.blobs.next), tick);
  after.epochCache.blobs.inherit(known, marks.blobs);
  const garbage = onProgress && (await findGarbage(after, marks, tick));
  const ranges = garbage ?? unmarkedRanges(after, marks);
  const { batchRows } = records.backend.limits;
  for (let i = 0; i < ranges.length; i += batchRows) {
    if (!(await records.commitInFormat({ expect, deleteRanges: ranges.slice(i, i + batchRows) })))
      throw new StaleError();
  }
  await trimBlobs(session, threadId, head, marks, tick);
  if (records.format?.role) await foldJournal(records, head, marks.records);
  return sumBytes(garbage ?? []);
}
