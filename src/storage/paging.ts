import type { KeyRange, ReadResult, Row, Scan } from "../backend/backend.js";
import { keyAfter } from "../backend/keys.js";

/** The rows in one read. With the size of a row, this bounds the memory that a read takes. */
export const PAGE_ROWS: number = 1024;

const SCANS_PER_READ = 64;

export interface Reader {
  read(keys: readonly string[], scans?: readonly Scan[]): Promise<ReadResult>;
}

/** What is left of a scan after a page of its rows, if anything. */
export function restOf(scan: Scan, page: readonly Row[]): Scan | undefined {
  const last = page[scan.limit - 1]?.key;
  if (last === undefined) return undefined;
  const rest = scan.reverse ? { ...scan, end: last } : { ...scan, start: keyAfter(last) };
  return rest.start < rest.end ? rest : undefined;
}

/** A range, one round trip at a time. */
export async function* pagesOf(
  reader: Reader,
  range: KeyRange,
  options: { limit?: number; reverse?: boolean } = {},
): AsyncGenerator<readonly Row[]> {
  let scan: Scan | undefined = range.start < range.end ? { limit: PAGE_ROWS, ...range, ...options } : undefined;
  while (scan) {
    const page: readonly Row[] = (await reader.read([], [scan])).scans[0] ?? [];
    if (page.length > 0) yield page;
    scan = restOf(scan, page);
  }
}

/** The pages of some scans, which are read side by side. */
export async function* pagesOfAll(reader: Reader, scans: readonly Scan[]): AsyncGenerator<readonly Row[]> {
  for (const open = [...scans]; open.length > 0; ) {
    const batch = open.splice(0, SCANS_PER_READ);
    for (const [i, page] of (await reader.read([], batch)).scans.entries()) {
      const rest = restOf(batch[i] as Scan, page);
      if (rest) open.push(rest);
      yield page;
    }
  }
}

export async function readAll(reader: Reader, scans: readonly Scan[]): Promise<Row[]> {
  const rows: Row[] = [];
  for await (const page of pagesOfAll(reader, scans)) for (const row of page) rows.push(row);
  return rows;
}
