import { StaleError } from "../../base/conflict.js";
import { plainRow } from "../../storage/rows.js";
import { FOREIGN, foreignTag, journalFrom, linkKey, tombstoneKey } from "../schema/journal.js";
import { ThreadKeys } from "../schema/keys.js";
import type { Side } from "./side.js";

/**
 * Whether the thread was changed while the device was at another hub, given the tag and the row of its link. If such a
 * thread has been deleted since, this takes its tombstone away, so that the hub's version comes back.
 */
export async function isForeign(side: Side, tag: string, link: Uint8Array | undefined): Promise<boolean> {
  if (!tag.startsWith(FOREIGN) || tag === FOREIGN) return false;
  if (tag === foreignTag(side.head)) return true;
  const { records } = side.session;
  const [key, incarnation] = [linkKey(side.threadId), tag.slice(FOREIGN.length)];
  await records.commitInFormat({
    expect: [{ key, value: link }],
    deletes: [tombstoneKey(side.threadId, incarnation)],
    deleteRanges: [journalFrom(new ThreadKeys(incarnation), 0)],
    puts: await records.seal([plainRow(key, [FOREIGN])]),
  });
  throw new StaleError();
}
