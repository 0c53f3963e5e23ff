import { CheckpointError } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { visitReferences } from "../../codec/wire.js";
import { PAGE_ROWS } from "../../storage/paging.js";
import { rowsOf } from "../../storage/rows.js";
import { References } from "../blobs/load.js";
import { isIntact, keptSpans } from "../blobs/remnant.js";
import { ALL_TEXT, coversSpans, type Span, Uses } from "../blobs/uses.js";
import { positionOfKey } from "../schema/keys.js";
import type { Snapshot } from "../session/snapshot.js";
import { type BlobItem, MAX_NEEDED } from "./batch.js";
import { decodeBlobs } from "./send.js";
import type { Staged } from "./upload.js";

/** A few bytes can refer to thousands of blobs, so these bound the time and the memory that one batch takes. */
const MAX_VISITS = 20_000_000;
const MAX_POSITIONS = 1_000_000;
/** So many of the stored blobs are always worth reading, if that may spare following the others. */
const CHEAP_ROWS = 64;

/** The positions that some wires refer to. */
export class Positions {
  readonly all: Set<number> = new Set();
  readonly uses: Uses = new Uses();
  #visits = 0;
  readonly #references = new References((position, span) => {
    this.all.add(position);
    this.uses.add(position, span);
    this.#count(1);
  });

  /** Whether a wire refers only to these positions. It adds none. */
  within(wire: Wire, present: ReadonlySet<number>): boolean {
    let holds = true;
    visitReferences(wire, Infinity, (start, count) => {
      this.#count(count);
      for (let i = 0; holds && i < count; i++) holds = present.has(start + i);
    });
    return holds;
  }

  #count(visits: number): void {
    this.#visits += visits;
    if (this.#visits <= MAX_VISITS && this.all.size <= MAX_POSITIONS) return;
    throw new CheckpointError("limit_exceeded", "One of its batches refers to too many values.");
  }

  add(wires: readonly Wire[]): this {
    for (const wire of wires) this.#references.add("", wire, Infinity);
    return this;
  }
}

/** Resolves to those of these blobs that are stored, each remnant with its wire, and adds what they refer to. */
export async function readBlobs(
  snapshot: Snapshot | Staged,
  positions: readonly number[],
  into: Positions,
): Promise<Map<number, Wire>> {
  const keys = positions.map((position) => snapshot.keys.blob(position));
  const found = new Map<number, Wire>();
  if (keys.length === 0) return found;
  for await (const { key, value } of decodeBlobs(snapshot, rowsOf(keys, (await snapshot.read(keys)).values))) {
    found.set(positionOfKey(key), keptSpans(value) && value);
    into.add([value]);
  }
  return found;
}

/**
 * Checks that the store has every old blob that new records need, without reading the thread: whatever a stored
 * checkpoint refers to is there. `anchors` are the values of such checkpoints, and `from` is the first new position.
 * `revives` says whether any needed blob might be garbage until now.
 */
export async function findMissing(
  snapshot: Snapshot,
  anchors: readonly Wire[],
  wires: readonly Wire[],
  blobs: readonly BlobItem[],
  from: number,
): Promise<{ missing: number[]; revives: boolean }> {
  const known = new Positions().add(anchors);
  const wanted = new Positions().add(wires);
  const incoming = new Map(blobs.map(({ position, wire }) => [position, wire]));
  const [settled, explored] = [new Set<number>(), new Set<number>()];
  const missing: number[] = [];
  const stored = new Map<number, Wire>();
  let revives = false;
  while (missing.length <= MAX_NEEDED) {
    const open: number[] = [];
    // The loop also visits what it adds.
    for (const position of wanted.all) {
      if (known.all.has(position) || settled.has(position)) continue;
      if (incoming.has(position)) wanted.add([incoming.get(position)]);
      else if (position >= from) missing.push(position);
      else {
        open.push(position);
        continue;
      }
      settled.add(position);
    }
    if (open.length === 0) break;

    // What the anchors have and the new records lack is, as a rule, the few groups that those have rewritten.
    const replaced = [...known.all].filter((position) => !wanted.all.has(position) && !explored.has(position));
    if (replaced.length > 0 && replaced.length <= Math.max(CHEAP_ROWS, open.length)) {
      const page = replaced.slice(0, PAGE_ROWS);
      await readBlobs(snapshot, page, known);
      for (const position of page) explored.add(position);
      continue;
    }
    const page = open.slice(0, PAGE_ROWS);
    const found = await readBlobs(snapshot, page, wanted);
    for (const position of page) {
      settled.add(position);
      if (found.has(position)) stored.set(position, found.get(position));
      else missing.push(position);
    }
    revives = true;
  }
  if (missing.length > 0) return { missing, revives };

  // A blob that the anchors use only in part may be a remnant, which lacks what the new records take from it.
  const lacks = (position: number, spans: readonly Span[]): boolean =>
    wanted.uses.whole.has(position) || !coversSpans(spans, wanted.uses.spansOf(position));
  const doubtful = [...wanted.all].filter(
    (position) =>
      !incoming.has(position) && !known.uses.whole.has(position) && lacks(position, known.uses.spansOf(position)),
  );
  for (const unread = doubtful.filter((position) => !stored.has(position)); unread.length > 0; ) {
    for (const [position, wire] of await readBlobs(snapshot, unread.splice(0, PAGE_ROWS), new Positions()))
      stored.set(position, wire);
  }
  const isShort = (position: number): boolean => {
    const wire = stored.get(position);
    const kept = keptSpans(wire);
    return kept !== undefined && lacks(position, isIntact(wire) ? [ALL_TEXT] : kept);
  };
  return { missing: doubtful.filter(isShort), revives };
}
