import { prefixRange } from "../../backend/keys.js";
import { StaleError } from "../../base/conflict.js";
import { plainRow } from "../../storage/rows.js";
import { FOREIGN, foreignTag, journalFrom, linkKey, tombstoneKey } from "../schema/journal.js";
import { headKey } from "../schema/keys.js";
import { deletedJournals, type Side } from "./side.js";

/** Gives the thread's link a foreign tag, and takes back the deletions of its id, so that the hub's version can return. */
async function relink(side: Side, tag: string): Promise<void> {
  const { session, threadId, head } = side;
  const deleteRanges = [prefixRange(tombstoneKey(threadId))];
  for await (const journals of deletedJournals(side))
    deleteRanges.push(...journals.map((keys) => journalFrom(keys, 0)));
  const expect = [{ key: headKey(threadId), value: head?.bytes }];
  const puts = await session.records.seal([plainRow(linkKey(threadId), [tag])]);
  if (!(await session.records.commitInFormat({ expect, deleteRanges, puts }))) throw new StaleError();
}

export function markForeign(side: Side): Promise<void> {
  return relink(side, foreignTag(side.head));
}

/** Whether a link's tag marks this thread as foreign. If it marks one that has been deleted since, this undoes that. */
export async function isForeign(side: Side, tag: string): Promise<boolean> {
  if (!tag.startsWith(FOREIGN) || tag === FOREIGN) return false;
  if (tag === foreignTag(side.head)) return true;
  await relink(side, FOREIGN);
  throw new StaleError();
}
