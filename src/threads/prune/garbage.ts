import type { KeyRange, Row } from "../../backend/backend.js";
import { keyAfter, prefixRange } from "../../backend/keys.js";
import { StaleError } from "../../base/conflict.js";
import type { Tick } from "../../base/progress.js";
import { decodeEach, PAGE_CHUNKS } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { rowsOf, sizeOfRows } from "../../storage/rows.js";
import { type WalkOptions, walkThread } from "../integrity/walk.js";
import type { Head } from "../schema/head.js";
import { positionOfKey } from "../schema/keys.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";

/** Rows to delete, with neighbours joined into ranges. */
export class Garbage {
  readonly ranges: (KeyRange & { readonly bytes: number })[] = [];

  /** Takes a page of rows that lie side by side, lowest first. */
  add(page: readonly Row[], isDead: (row: Row) => boolean): void {
    let adjacent = false;
    for (const row of page) {
      const dead = isDead(row);
      if (dead) {
        const { start = row.key, bytes = 0 } = (adjacent && this.ranges.pop()) || {};
        this.ranges.push({ start, end: keyAfter(row.key), bytes: bytes + sizeOfRows([row]) });
      }
      adjacent = dead;
    }
  }
}

export function sumBytes(items: readonly { bytes: number }[]): number {
  return items.reduce((sum, { bytes }) => sum + bytes, 0);
}

/** The blobs and chunks that no record needs as of `head`, or will need once `overlay` is committed. */
export async function findGarbage(
  snapshot: Snapshot,
  head: Head,
  tick: Tick,
  overlay?: WalkOptions["overlay"],
): Promise<Garbage> {
  const { keys } = snapshot;
  const garbage = new Garbage();
  const chunked = new Set<number | undefined>();
  const onBlobs = (page: readonly Row[], needed: ReadonlySet<Row>): void =>
    garbage.add(page.toReversed(), (row) => !needed.has(row));
  for await (const group of walkThread(snapshot, head, { onBlobs, overlay })) {
    for (const { chunks } of group) chunked.add(chunks);
    tick(group.length);
  }
  const intent = rowsOf([keys.intent], (await snapshot.read([keys.intent])).values);
  for await (const group of decodeEach(snapshot, intent, () => undefined)) chunked.add(group[0]?.chunks);
  for await (const page of pagesOf(snapshot, prefixRange(keys.attachment()))) {
    for await (const group of decodeEach(snapshot, page, () => undefined))
      for (const { chunks } of group) chunked.add(chunks);
  }

  const range = { start: keys.chunks(0), end: keys.chunks(head.blobs.next) };
  for await (const page of pagesOf(snapshot, range, { limit: PAGE_CHUNKS })) {
    garbage.add(page, ({ key }) => !chunked.has(positionOfKey(key)));
    tick(page.length);
  }
  return garbage;
}

/**
 * Deletes the blobs and chunks that no record needs, and resolves to their size. `epochStart` is the head that began
 * the current epoch. A later writer can refer only to blobs that are reachable or that it wrote itself, so an older
 * blob that is unreachable stays so, and can be deleted without a compare-and-swap.
 */
export async function collectGarbage(
  session: Session,
  threadId: string,
  epochStart: Head,
  tick: Tick,
): Promise<number> {
  const garbage = await session.read(threadId, async (snapshot) => {
    await snapshot.read([]);
    const { incarnation, epoch } = snapshot.head;
    return incarnation === epochStart.incarnation && epoch === epochStart.epoch
      ? findGarbage(snapshot, epochStart, tick)
      : undefined;
  });
  if (!garbage) throw new StaleError();
  const { batchRows } = session.records.backend.limits;
  for (let i = 0; i < garbage.ranges.length; i += batchRows) {
    await session.records.commit({ deleteRanges: garbage.ranges.slice(i, i + batchRows) });
  }
  return sumBytes(garbage.ranges);
}
