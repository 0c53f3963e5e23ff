// The mark phase of garbage collection. It follows references through the cache, and reads only the blobs that it lacks.

import { DamageError, MISSING } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import type { Wire } from "../../codec/cbor.js";
import { decodeEach } from "../../storage/chunks.js";
import { PAGE_ROWS, pagesOf } from "../../storage/paging.js";
import { References } from "../blobs/load.js";
import type { BlobTable } from "../blobs/table.js";
import { positionOfKey } from "../schema/keys.js";
import { parseCheckpoint, parseWrites, valuesOf, valuesOfWrites } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";

/** What a warm cache lacks is mostly among the newest blobs, so the first page is small. */
const FIRST_PAGE = 128;

/** The positions of the blobs and the chunks that are in use, among those below `end`. */
export class Marks {
  readonly end: number;
  readonly blobs: Set<number> = new Set();
  readonly chunks: Set<number> = new Set();
  /** The marked blobs whose references have not been followed. */
  readonly pending: Set<number> = new Set();
  readonly #known: BlobTable;
  readonly #references = new References((position) => {
    if (position >= this.end || this.blobs.has(position)) return;
    this.blobs.add(position);
    this.pending.add(position);
  });

  /** `known` may be of an earlier epoch, since a position never gets another blob. */
  constructor(known: BlobTable, end: number) {
    this.#known = known;
    this.end = end;
  }

  /** Marks a record's chunks, and the blobs that its values refer to. Those must lie below `limit`. */
  add(key: string, values: readonly Wire[], limit: number, chunks?: number): void {
    if (chunks !== undefined) this.chunks.add(chunks);
    for (const wire of values) this.#references.add(key, wire, limit);
  }

  /** Follows references as far as the cache can tell. */
  follow(): this {
    const known = this.#known;
    // The loop also visits what it adds.
    for (const position of this.pending) {
      if (!known.has(position)) continue;
      this.pending.delete(position);
      this.add("", [known.branches.get(position)], position, known.chunks.get(position));
    }
    return this;
  }
}

/** Changes to records that are not committed yet: the new record by key, or `undefined` if it is deleted. */
export type Overlay = ReadonlyMap<string, Wire>;

/** Marks all that the thread's records need, or will need once `overlay` is committed. */
export async function markThread(snapshot: Snapshot, marks: Marks, tick: Tick, overlay?: Overlay): Promise<Marks> {
  const { keys } = snapshot;
  const valuesIn = (stored: Wire, key: string): Wire[] => {
    const wire = overlay?.get(key) ?? stored;
    if (key.startsWith(keys.checkpoint())) return valuesOf(parseCheckpoint(wire, key));
    if (key === keys.intent) return [wire];
    return key.startsWith(keys.writes()) ? valuesOfWrites(parseWrites(wire, key)) : [];
  };
  const isKept = (key: string): boolean => !overlay?.has(key) || overlay.get(key) !== undefined;
  // Every record that can have chunks or references sorts from the intent up to the journal.
  for await (const page of pagesOf(snapshot, { start: keys.intent, end: keys.journal(0) })) {
    const rows = page.filter(({ key }) => isKept(key) && !key.startsWith(keys.order()));
    for await (const group of decodeEach(snapshot, rows, valuesIn)) {
      for (const { key, value, chunks } of group) marks.add(key, value, snapshot.head.blobs.next, chunks);
    }
    tick(page.length);
  }

  const { pending } = marks.follow();
  for (let limit = FIRST_PAGE; pending.size > 0; limit = PAGE_ROWS) {
    const top = [...pending].reduce((a, b) => Math.max(a, b));
    const scan = { start: keys.blob(0), end: keys.blob(top + 1), limit, reverse: true };
    const [page = []] = (await snapshot.read([], [scan])).scans;
    if (page[0]?.key !== keys.blob(top)) throw new DamageError(keys.blob(top), MISSING);
    // A blob can need others on its own page, so repeat until no more turn up.
    for (;;) {
      const rows = page.filter(({ key }) => pending.delete(positionOfKey(key)));
      if (rows.length === 0) break;
      for await (const group of decodeEach(snapshot, rows, (wire) => wire)) {
        for (const { key, value, chunks } of group) marks.add(key, [value], positionOfKey(key), chunks);
      }
      marks.follow();
    }
    tick(page.length);
  }
  return marks;
}
