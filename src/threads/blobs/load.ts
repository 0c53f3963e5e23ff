import type { Row, Scan } from "../../backend/backend.js";
import { DamageError, MISSING } from "../../base/errors.js";
import { asCount, malformed, type Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { SLICE, TEXT } from "../../codec/tags.js";
import { fromWire, joinedLength, visitReferences } from "../../codec/wire.js";
import { decodeEach } from "../../storage/chunks.js";
import { PAGE_ROWS } from "../../storage/paging.js";
import { parseRecord, rowsOf } from "../../storage/rows.js";
import { positionOfKey } from "../schema/keys.js";
import type { Snapshot } from "../session/snapshot.js";
import { ALL_TEXT, type Span } from "./uses.js";

/** Fewer neighbours than this are read by key. */
const MIN_SCAN = 4;

/** Without a span, the reference takes the whole value. */
type Visit = (position: number, span?: Span) => void;

/** Visits the positions that wires refer to. Many checkpoints repeat one run, so it skips the part already visited. */
export class References {
  readonly #visit: Visit;
  readonly #longest = new Map<number, number>();

  /** `visit` may hear of a position more than once. */
  constructor(visit: Visit) {
    this.#visit = visit;
  }

  /** The wire is part of the record `key`, and may refer only to positions below `limit`. */
  add(key: string, wire: Wire, limit: number): void {
    parseRecord(key, () =>
      visitReferences(wire, limit, (start, count, [tag, , from, length]) => {
        if (tag === TEXT) return this.#visit(start, ALL_TEXT);
        if (tag === SLICE) return this.#visit(start, [asCount(from), asCount(from) + asCount(length)]);
        const seen = this.#longest.get(start) ?? 0;
        for (let i = seen; i < count; i++) this.#visit(start + i);
        if (count > seen) this.#longest.set(start, count);
      }),
    );
  }
}

/** Values on the wire, with the key of the record that holds them. */
export type Wanted = readonly [key: string, wires: readonly Wire[]];

/** Turns a wire that was asked for into its value. */
export type Build = (key: string, wire: Wire) => Data;

/** Brings every blob that these wires need into the snapshot's table: one round trip for each level of references. */
export async function loadBlobs(snapshot: Snapshot, wanted: readonly Wanted[]): Promise<Build> {
  const { blobs } = snapshot.epochCache;
  const { keys } = snapshot;
  const missing = new Set<number>();
  const wires = new Map<number, Wire>();
  const fetched = new Map<number, Row>();
  const references = new References((position) => {
    if (!blobs.has(position) && !wires.has(position)) missing.add(position);
  });
  for (const [key, values] of wanted) for (const wire of values) references.add(key, wire, snapshot.head.blobs.next);

  while (missing.size > 0) {
    const level = [...missing].sort((a, b) => a - b);
    missing.clear();
    for (const position of level) wires.set(position, undefined);
    for (const page of pagesOfPositions(level)) {
      const unread = page.filter((position) => !fetched.has(position));
      for (const row of await readBlobRows(snapshot, unread)) fetched.set(positionOfKey(row.key), row);
      const rows = page.map((position) => {
        const row = fetched.get(position);
        if (!row) throw new DamageError(keys.blob(position), MISSING);
        fetched.delete(position);
        return row;
      });
      for await (const group of decodeEach(snapshot, rows, (wire) => wire)) {
        for (const { key, value: wire, chunks } of group) {
          const position = positionOfKey(key);
          wires.set(position, wire);
          references.add(key, wire, position);
          if (chunks !== undefined) blobs.chunks.set(position, chunks);
        }
      }
    }
  }

  const { largestValue } = snapshot.head.blobs;
  // Each join is part of a wanted value. Without a limit on their sum, many forged ones could each fill the largest.
  let room = largestValue * wanted.reduce((count, [, values]) => count + values.length, 0);
  const build: Build = (key, wire) => {
    const data = parseRecord(key, () => {
      room -= joinedLength(wire);
      return room < 0 ? malformed() : fromWire(wire, blobs.at, largestValue);
    });
    snapshot.meter?.(wire, data);
    return data;
  };
  // A blob refers only to lower ones, so in this order each finds its parts built.
  for (const [position, wire] of [...wires].sort(([a], [b]) => a - b)) {
    if (!blobs.has(position)) blobs.add(position, build(keys.blob(position), wire), wire);
  }
  return build;
}

/** Splits ascending positions into pages. The gaps that `readBlobRows` reads across count too. */
function* pagesOfPositions(positions: readonly number[]): Generator<number[]> {
  let page: number[] = [];
  let rows = 0;
  for (const position of positions) {
    rows += position - 2 === page.at(-1) ? 2 : 1;
    page.push(position);
    if (rows < PAGE_ROWS && position !== positions.at(-1)) continue;
    yield page;
    [page, rows] = [[], 0];
  }
}

/** Reads neighbours as one range, across gaps of one blob: such a blob often holds the text that the next one refers to. */
async function readBlobRows(snapshot: Snapshot, positions: readonly number[]): Promise<Row[]> {
  if (positions.length === 0) return [];
  const keys: string[] = [];
  const scans: Scan[] = [];
  let first = 0;
  positions.forEach((position, i) => {
    if ((positions[i + 1] ?? Infinity) - position <= 2) return;
    const start = positions[first] as number;
    if (i + 1 - first < MIN_SCAN) keys.push(...positions.slice(first, i + 1).map((at) => snapshot.keys.blob(at)));
    else scans.push({ start: snapshot.keys.blob(start), end: snapshot.keys.blob(position + 1), limit: 2 * PAGE_ROWS });
    first = i + 1;
  });
  const result = await snapshot.read(keys, scans);
  return [...rowsOf(keys, result.values), ...result.scans.flat()];
}
