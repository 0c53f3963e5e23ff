import { prefixRange } from "../../backend/keys.js";
import { StaleError } from "../../base/conflict.js";
import type { Tick } from "../../base/progress.js";
import type { Wire } from "../../codec/cbor.js";
import { BLOB, JOINED_TEXT } from "../../codec/tags.js";
import { contentOf } from "../../codec/wire.js";
import { countPerCommit } from "../../storage/budget.js";
import { loadBlobs } from "../blobs/load.js";
import { remnantOf } from "../blobs/remnant.js";
import { BlobTable } from "../blobs/table.js";
import type { Head } from "../schema/head.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import { HEAD_ROWS } from "../session/swap.js";
import type { Transaction } from "../session/transaction.js";
import { type Marks, markThread } from "./mark.js";

/** A blob's row, and the range of its old chunks. */
const ROWS_PER_BLOB = 2;

/** The join in a wire that makes a text of this length. A blob joins only its content. */
function joinIn(wire: Wire, length: number): Wire {
  if (!Array.isArray(wire)) return undefined;
  if (wire[0] === JOINED_TEXT && wire[1] === length) return wire;
  return (wire as Wire[]).reduce((found: Wire, part) => found ?? joinIn(part, length), undefined);
}

/** Replaces as many of the blobs as fit one commit by their remnants. */
async function planTrim(tx: Transaction, snapshot: Snapshot, marks: Marks, remnants: BlobTable): Promise<void> {
  const { head, keys } = tx;
  const { limits } = snapshot.records.backend;
  let room = limits.batchBytes / 8;
  const positions = marks
    .oversized()
    .slice(0, countPerCommit(limits, ROWS_PER_BLOB, HEAD_ROWS))
    .flatMap(([position, size], i) => ((room -= size) > 0 || i === 0 ? position : []));
  // The marks may have been made at a later head than this one.
  if (positions.some((position) => position >= head.blobs.next)) throw new StaleError();
  await loadBlobs(snapshot, [["", positions.map((position) => [BLOB, position])]]);
  const { blobs } = snapshot.epochCache;
  for (const position of positions) {
    const remnant = remnantOf(blobs.at(position), marks.uses.spansOf(position));
    const inline = tx.inline(remnant) as Wire[];
    // A text that was stored as an edit stays one, or each of its versions would become a copy.
    const wire = inline.with(-1, joinIn(blobs.branches.get(position), contentOf(remnant).length) ?? inline.at(-1));
    const [chunks, next] = [blobs.chunks.get(position), head.blobs.next];
    if (chunks !== undefined) tx.deleteRange(prefixRange(keys.chunks(chunks)));
    tx.put(keys.blob(position), wire);
    remnants.add(position, remnant, wire);
    if (head.blobs.next > next) remnants.chunks.set(position, next);
  }
}

/** Erases what no value takes from the blobs that are needed only in part. `marks` were made at `head` or later. */
export async function trimBlobs(
  session: Session,
  threadId: string,
  head: Head,
  marks: Marks,
  tick: Tick,
): Promise<void> {
  while (marks.oversized().length > 0) {
    const next = await session.mutate(threadId, async (tx) => {
      const { snapshot } = tx;
      if (snapshot?.head.incarnation !== head.incarnation || tx.head.epoch !== head.epoch) return tx.abandon();
      // Until the epoch changes, any writer may take more of such a blob.
      if (snapshot.head.commits !== head.commits) await markThread(snapshot.unpinned(), marks, tick);
      const remnants = new BlobTable();
      await planTrim(tx, snapshot, marks, remnants);
      tx.head.epoch++;
      tx.local = true;
      tx.afterCommit(() => {
        const { blobs } = session.cache.of(threadId).epochOf(tx.head);
        blobs.inherit(remnants, remnants.positions());
        blobs.inherit(tx.epochCache.blobs, marks.blobs);
        for (const position of remnants.positions()) marks.partial.delete(position);
      });
      return tx.head;
    });
    if (!next) throw new StaleError();
    head = next;
    tick(1);
  }
}
