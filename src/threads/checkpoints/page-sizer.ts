import { type Data, Node } from "../../codec/data.js";
import { joinedLength } from "../../codec/wire.js";
import { PAGE_BYTES } from "../../storage/paging.js";
import { weigh } from "../blobs/table.js";
import type { Snapshot } from "../session/snapshot.js";

/** Pages start small, since most callers want only the newest few, and grow to spare round trips. */
const FIRST_PAGE = 16;
const LAST_PAGE = 128;

class PageFull extends Error {}

/** About the items of the lists in a value. Their blobs may be cached, but each version has an array of its own. */
function slotsOf(data: Data): number {
  if (!(data instanceof Node)) return 0;
  const { keys, values } = data;
  return keys ? values.reduce((sum: number, value) => sum + slotsOf(value), values.length) : values.length;
}

/**
 * Keeps each page of a listing within `PAGE_BYTES` of heap, unless one checkpoint is larger. Nothing stored tells what
 * a checkpoint adds to those before it, so a page is metered as it is read, and read again smaller if it overflows.
 */
export class PageSizer {
  #size: number | undefined;

  async read<T>(snapshot: Snapshot, readPage: (size: number) => Promise<T>): Promise<T> {
    let isFirst = this.#size === undefined;
    let size = this.#size ?? (snapshot.head.blobs.largestValue > PAGE_BYTES / 4 ? 1 : FIRST_PAGE);
    for (; ; size = Math.ceil(size / 4), isFirst = false) {
      let bytes = 0;
      snapshot.meter = (wire, built) => {
        bytes += built === undefined ? weigh(wire, 160) : joinedLength(wire) + 8 * slotsOf(built);
        if (bytes > PAGE_BYTES && size > 1) throw new PageFull();
      };
      try {
        const page = await readPage(size);
        // The first page also pays for all that later checkpoints share with it.
        const fitting = isFirst ? 2 * FIRST_PAGE : Math.min(2 * size, Math.floor((0.75 * PAGE_BYTES * size) / bytes));
        this.#size = Math.max(1, Math.min(LAST_PAGE, fitting));
        return page;
      } catch (error) {
        if (!(error instanceof PageFull)) throw error;
      }
    }
  }
}
