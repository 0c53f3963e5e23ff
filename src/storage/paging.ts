import type { KeyRange, ReadResult, Row, Scan } from "../backend/backend.js";
import { keyAfter } from "../backend/keys.js";
import { PREFIX } from "./keyspace.js";

/** About the most that one read may return. D1 sends it as hex, and refuses a reply of 50 MB. */
export const PAGE_BYTES: number = 8 * 1024 * 1024;
/** The rows that fill a page at 8 kB each, which is the most that a thread's records hold. */
export const PAGE_ROWS: number = 1024;

const SCANS_PER_READ = 64;

/**
 * The rows that fill a page from this key on, if each is as large as its kind allows. A backend cannot stop a scan at a
 * number of bytes, and the size of one page says nothing of the next.
 */
export function rowsPerPage(key: string): number {
  const [prefix] = key;
  if (prefix === PREFIX.chunk) return PAGE_ROWS / 8;
  // Items hold up to 32 kB. They sort before the rest of their store.
  if (key < `${PREFIX.item} j` && prefix === PREFIX.item) return PAGE_ROWS / 4;
  // Metadata holds up to 16 kB, and a head several ids.
  return prefix === PREFIX.metadata || prefix === PREFIX.head ? PAGE_ROWS / 2 : PAGE_ROWS;
}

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
export function pagesOf(
  reader: Reader,
  range: KeyRange,
  options: { limit?: number; reverse?: boolean } = {},
): AsyncGenerator<readonly Row[]> {
  return pagesOfAll(reader, range.start < range.end ? [{ ...range, ...options }] : []);
}

/** The pages of some ranges, none of them empty. Ranges are read side by side, and share the bytes of one read. */
export async function* pagesOfAll(
  reader: Reader,
  ranges: readonly (KeyRange & Partial<Scan>)[],
): AsyncGenerator<readonly Row[]> {
  for (const open = [...ranges]; open.length > 0; ) {
    const batch = open.splice(0, SCANS_PER_READ);
    const scans = batch.map((range) => ({
      ...range,
      limit: Math.min(range.limit ?? Infinity, Math.floor(rowsPerPage(range.start) / batch.length)),
    }));
    for (const [i, page] of (await reader.read([], scans)).scans.entries()) {
      const rest = restOf(scans[i] as Scan, page);
      if (rest) open.push({ ...rest, limit: batch[i]?.limit });
      if (page.length > 0) yield page;
    }
  }
}

export async function readAll(reader: Reader, scans: readonly Scan[]): Promise<Row[]> {
  const rows: Row[] = [];
  for await (const page of pagesOfAll(reader, scans)) for (const row of page) rows.push(row);
  return rows;
}
