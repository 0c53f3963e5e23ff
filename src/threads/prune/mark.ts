// The mark phase of garbage collection. It follows references through the cache, and reads only the blobs that it lacks.

import { DamageError, MISSING } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import type { Wire } from "../../codec/cbor.js";
import { sizeOf } from "../../codec/data.js";
import { toWire } from "../../codec/wire.js";
import { decodeEach } from "../../storage/chunks.js";
import { PAGE_ROWS, pagesOf } from "../../storage/paging.js";
import { References } from "../blobs/load.js";
import { heldSpans } from "../blobs/remnant.js";
import type { BlobTable } from "../blobs/table.js";
import { coversSpans, type Span, Uses } from "../blobs/uses.js";
import { positionOfKey } from "../schema/keys.js";
import { parseCheckpoint, parseWrites, valuesOf, valuesOfWrites } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";

/** What a warm cache lacks is mostly among the newest blobs, so the first page is small. */
const FIRST_PAGE = 128;

/** The positions of the blobs and the chunks that are in use. Only those below `end` can be garbage. */
export class Marks {
  readonly end: number;
  readonly blobs: Set<number> = new Set();
  readonly chunks: Set<number> = new Set();
  /** The keys of the records that were marked. */
  readonly records: Set<string> = new Set();
  readonly uses: Uses = new Uses();
  /** The marked blobs whose references have not been followed. */
  readonly pending: Set<number> = new Set();
  /** Those that were not used whole when they were followed: their size, and their content if they hold no more. */
  readonly partial: Map<number, [size: number, held: readonly Span[] | undefined]> = new Map();
  readonly #known: BlobTable;
  readonly #references = new References((position, span) => {
    this.uses.add(position, span);
    if (this.blobs.has(position)) return;
    this.blobs.add(position);
    this.pending.add(position);
  });

  /** `known` may be of an earlier epoch, if only this prune has changed the epoch since. */
  constructor(known: BlobTable, end: number) {
    this.#known = known;
    this.end = end;
  }

  /** Marks a record's chunks, and the blobs that its values refer to. Those must lie below `limit`. */
  add(key: string, values: readonly Wire[], limit: number, chunks?: number): void {
    if (chunks !== undefined) this.chunks.add(chunks);
    for (const wire of values) this.#references.add(key, wire, limit);
  }

  /** As `add`, for a blob that was pending. */
  addBlob(key: string, position: number, wire: Wire, size: number, chunks: number | undefined): void {
    this.pending.delete(position);
    this.add(key, [wire], position, chunks);
    if (!this.uses.whole.has(position)) this.partial.set(position, [size, heldSpans(wire)]);
  }

  /** Follows references as far as the cache can tell. */
  follow(): this {
    const known = this.#known;
    // The loop also visits what it adds.
    for (const position of this.pending) {
      if (!known.has(position)) continue;
      const data = known.at(position);
      const wire = known.branches.get(position) ?? (this.uses.whole.has(position) ? undefined : toWire(data));
      this.addBlob("", position, wire, sizeOf(data), known.chunks.get(position));
    }
    return this;
  }

  /** The blobs that hold something which no value takes from them, with their sizes. */
  oversized(): [position: number, size: number][] {
    return [...this.partial].flatMap(([position, [size, held]]) =>
      this.uses.whole.has(position) || (held && coversSpans(this.uses.spansOf(position), held))
        ? []
        : [[position, size]],
    );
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
    for (const { key } of rows) marks.records.add(key);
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
      const rows = page.filter(({ key }) => pending.has(positionOfKey(key)));
      if (rows.length === 0) break;
      for await (const group of decodeEach(snapshot, rows, (wire) => wire)) {
        for (const { key, value, bytes, chunks } of group) marks.addBlob(key, positionOfKey(key), value, bytes, chunks);
      }
      marks.follow();
    }
    tick(page.length);
  }
  return marks;
}
