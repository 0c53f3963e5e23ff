import type { KeyRange, Scan } from "../../src/backend/backend.js";

const PAGE_SIZE = 512;

/** An ordered set of keys. They lie in pages, never empty, so that an insert moves hundreds of keys and not millions. */
export class SortedKeys {
  readonly #pages: string[][] = [];

  /** Adds a key that the set does not hold. */
  add(key: string): void {
    const [pageIndex, offset] = this.#seek(key);
    const page = this.#pages[pageIndex];
    if (!page) return void this.#pages.push([key]);
    page.splice(offset, 0, key);
    if (page.length > PAGE_SIZE) this.#pages.splice(pageIndex + 1, 0, page.splice(PAGE_SIZE / 2));
  }

  scan(scan: Scan): string[] {
    const keys: string[] = [];
    for (const [page, from, to] of this.#spans(scan, scan.reverse)) {
      const count = Math.min(to - from, scan.limit - keys.length);
      keys.push(...(scan.reverse ? page.slice(to - count, to).reverse() : page.slice(from, from + count)));
      if (keys.length === scan.limit) break;
    }
    return keys;
  }

  /** Removes the keys of a range, and returns them. */
  remove(range: KeyRange): string[] {
    const removed: string[] = [];
    // Backwards, so that dropping a page does not move those still to come.
    for (const [page, from, to, pageIndex] of this.#spans(range, true)) {
      removed.push(...page.splice(from, to - from));
      if (page.length === 0) this.#pages.splice(pageIndex, 1);
    }
    return removed;
  }

  /** The part of each page that lies in a range. */
  *#spans(range: KeyRange, reverse = false): Generator<[page: string[], from: number, to: number, pageIndex: number]> {
    const [first, from] = this.#seek(range.start);
    const [last, to] = this.#seek(range.end);
    for (let step = 0; step <= last - first; step++) {
      const index = reverse ? last - step : first + step;
      const page = this.#pages[index];
      if (page) yield [page, index === first ? from : 0, index === last ? to : page.length, index];
    }
  }

  /** Where a key is, or would go. */
  #seek(key: string): [pageIndex: number, offset: number] {
    const pages = this.#pages;
    const pageIndex = bisect(pages.length - 1, (index) => pages[index]!.at(-1)! < key);
    const page = pages[pageIndex] ?? [];
    return [pageIndex, bisect(page.length, (index) => page[index]! < key)];
  }
}

/** The first index below `length` that is not before the target, or else `length`. */
function bisect(length: number, isBefore: (index: number) => boolean): number {
  let low = 0;
  for (let high = length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}
