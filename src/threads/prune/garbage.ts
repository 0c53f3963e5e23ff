import type { KeyRange, Row } from "../../backend/backend.js";
import { keyAfter } from "../../backend/keys.js";
import type { Tick } from "../../base/progress.js";
import { pagesOfAll } from "../../storage/paging.js";
import { sizeOfRows } from "../../storage/rows.js";
import type { Span } from "../blobs/uses.js";
import { positionOfKey } from "../schema/keys.js";
import type { Snapshot } from "../session/snapshot.js";
import type { Marks } from "./mark.js";

/** A scan goes across this many live blobs between two gaps, so that many small gaps do not each take a scan. */
const MAX_BRIDGE = 16;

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

/** The ranges of positions up to `end` that are not live. Those with at most `bridge` positions between are joined. */
export function gapsOf(
  live: Iterable<number>,
  [from, end]: Span,
  keyOf: (at: number) => string,
  bridge = 0,
): KeyRange[] {
  const gaps: KeyRange[] = [];
  let lastEnd = -Infinity;
  for (const position of [...live, end].sort((a, b) => a - b)) {
    if (position > from && position <= end) {
      const start = (from - lastEnd <= bridge && gaps.pop()?.start) || keyOf(from);
      gaps.push({ start, end: keyOf(position) });
      lastEnd = position;
    }
    from = Math.max(from, position + 1);
  }
  return gaps;
}

/** The ranges that hold no marked blob or chunk. Some may be empty, since finding that out would take a read. */
export function unmarkedRanges({ keys }: Snapshot, { blobs, chunks, end }: Marks, bridge?: number): KeyRange[] {
  return [
    ...gapsOf(blobs, [0, end], (at) => keys.blob(at), bridge),
    ...gapsOf(chunks, [0, end], (at) => keys.chunks(at)),
  ];
}

/** The rows that are not marked, with their size. */
export async function findGarbage(snapshot: Snapshot, marks: Marks, tick: Tick): Promise<Garbage["ranges"]> {
  const garbage = new Garbage();
  for await (const page of pagesOfAll(snapshot, unmarkedRanges(snapshot, marks, MAX_BRIDGE))) {
    garbage.add(page, ({ key }) => !(snapshot.keys.isBlob(key) && marks.blobs.has(positionOfKey(key))));
    tick(page.length);
  }
  return garbage.ranges;
}
