import type { KeyRange, Row, Scan } from "../backend/backend.js";
import { PAGE_BYTES, PAGE_ROWS, type Reader, restOf, rowsPerPage } from "../storage/paging.js";
import { sizeOfRows } from "../storage/rows.js";

/** Pages aim for this size, going by the rows so far. Only the size that rows can have at most is a firm bound. */
const TARGET_BYTES = 2 * 1024 * 1024;
const MAX_SCANS = 256;

/** A range that is being read. */
export interface Cursor {
  /** What is left of it. A caller that has seen enough sets it to `undefined`. */
  range: KeyRange | undefined;
  /** How many rows it is thought to have left. A wrong number costs only time. */
  count: number;
  /** The most bytes that one of its rows takes, if that is known. */
  readonly largest?: number | undefined;
}

export type Page<C> = readonly { readonly cursor: C; readonly rows: readonly Row[] }[];

/**
 * The rows of many ranges in order, one round trip at a time, so that a thousand small namespaces do not take a
 * thousand reads. Pages grow from `firstRows` as far as the size of their rows allows.
 */
export async function* scanEach<C extends Cursor>(
  reader: Reader,
  cursors: readonly C[],
  firstRows = 128,
): AsyncGenerator<Page<C>, void> {
  let pageRows = Math.min(firstRows, PAGE_ROWS);
  for (let first = 0; ; ) {
    while (first < cursors.length && !cursors[first]?.range) first++;
    const wanted: { cursor: C; scan: Scan }[] = [];
    let bytes = PAGE_BYTES;
    for (let at = first, room = pageRows; at < cursors.length && room > 0 && wanted.length < MAX_SCANS; at++) {
      const cursor = cursors[at] as C;
      if (!cursor.range) continue;
      const rowBytes = cursor.largest || PAGE_BYTES / rowsPerPage(cursor.range.start);
      if (rowBytes > bytes && wanted.length > 0) break;
      // One row more than is expected shows that the range has ended.
      const limit = Math.min(cursor.count < 0 ? room : cursor.count + 1, room, Math.ceil(bytes / rowBytes));
      wanted.push({ cursor, scan: { ...cursor.range, limit } });
      room -= limit;
      bytes -= limit * rowBytes;
    }
    if (wanted.length === 0) return;

    const requests = wanted.map(({ scan }) => scan);
    const { scans } = await reader.read([], requests);
    const page: Page<C>[number][] = [];
    for (const [i, { cursor, scan }] of wanted.entries()) {
      const rows = scans[i] ?? [];
      cursor.range = restOf(scan, rows);
      cursor.count -= rows.length;
      page.push({ cursor, rows });
      // What follows an unfinished range would come out of order.
      if (cursor.range) break;
    }
    yield page;
    const all = scans.flat();
    const fitting = Math.ceil((TARGET_BYTES * (all.length + 1)) / (sizeOfRows(all) + 1));
    pageRows = Math.min(PAGE_ROWS, pageRows * 8, fitting);
  }
}
