import type { Row } from "../../backend/backend.js";
import { decodeKey, encodeKey, ordinal, prefixRange } from "../../backend/keys.js";
import { now, uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { asCount, asList, asText, optional } from "../../codec/cbor.js";
import { batchesOf } from "../../storage/budget.js";
import type { Source } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { discardUpload } from "../../storage/staging.js";
import { type Head, newHead } from "../schema/head.js";
import type { ThreadKeys } from "../schema/keys.js";
import { parseRank, rankToWire } from "../schema/order.js";
import { readStagingMarkers, stagingKey, THREAD_STAGING } from "../schema/staging.js";
import { type Part, parseResume, type Resume, resumeToWire } from "./batch.js";
import { sameVersion } from "./journal.js";
import type { Side } from "./side.js";

/** Several devices may be uploading the same thread. */
const MAX_UPLOADS = 3;
/** The ranges of positions in one row. */
const ROW_RANGES = 256;

/** A whole thread on its way in, under an incarnation that no head names yet. Its marker says how far it has come. */
export interface Upload extends Resume {
  readonly key: string;
  readonly marker: Uint8Array | undefined;
  /** Names the thread that it is to replace. It is of no use once that has gone on, or been pruned. */
  readonly over: string | undefined;
  /** The last key that it has taken from that thread. */
  readonly grafted: string;
  /** The sender's `next` at the tip, and its count of checkpoints. */
  readonly next: number;
  readonly count: number;
  /** Counts what has been staged. */
  readonly head: Head;
}

/** Reads the rows of an upload, which no head names yet. */
export type Staged = Source & { readonly keys: ThreadKeys };

export function stagedSource(records: RecordStore, keys: ThreadKeys): Staged {
  return { records, keys, read: (wanted, scans) => records.read(wanted, scans) };
}

function overOf({ live }: Side): string | undefined {
  return live && `${live.tip.stamp} ${live.head.epoch}`;
}

function markerRow(upload: Upload): Row {
  const { blobs, history } = upload.head;
  const { topRank } = history;
  const counters = [blobs.next, history.count, history.sincePrune, history.latest, topRank && rankToWire(topRank)];
  return plainRow(upload.key, [
    now(),
    uniqueId(),
    resumeToWire(upload),
    upload.over,
    upload.next,
    upload.count,
    counters,
    upload.grafted,
    blobs.largestValue,
  ]);
}

/** Leaves out the markers of imports and copies, which do not parse. */
async function readUploads({ session: { records }, threadId }: Side): Promise<Upload[]> {
  const decode = ({ key, value }: Row): Promise<Upload> =>
    records.decode(key, value, (wire) => {
      const [, , resume, over, next, count, counters, grafted = "", largestValue = 0] = asList(wire);
      const [position, checkpoints, roots, latest, topRank] = asList(counters);
      const head = newHead(decodeKey(key)[2]);
      head.blobs = { next: asCount(position), largestValue: asCount(largestValue) };
      Object.assign(head.history, {
        count: asCount(checkpoints),
        sincePrune: asCount(roots),
        latest: optional(latest, asText),
        topRank: optional(topRank, parseRank),
      });
      const sender = { over: optional(over, asText), next: asCount(next), count: asCount(count) };
      return { ...parseResume(resume), ...sender, key, marker: value, head, grafted: asText(grafted) };
    });
  const markers = await readStagingMarkers(records, threadId);
  return (await Promise.all(markers.map((marker) => unlessDamaged(decode(marker))))).flatMap((each) => each ?? []);
}

/** Where a device's download of a thread was cut, if it was. */
export async function findResume(side: Side): Promise<Resume | undefined> {
  return (await readUploads(side)).find(({ over }) => over === overOf(side));
}

/** The upload that a part belongs to, or a new one. `stale` are those that the new one makes obsolete. */
export async function uploadFor(side: Side, part: Part): Promise<{ upload: Upload; stale: Upload[] }> {
  const { source, tip, next } = part;
  const over = overOf(side);
  const uploads = await readUploads(side);
  const found = uploads.find((each) => each.over === over && each.source === source && sameVersion(each.tip, tip));
  if (found) return { upload: found, stale: [] };
  const head = newHead();
  head.blobs.next = next;
  const key = stagingKey(side.threadId, head.incarnation);
  const upload = {
    key,
    marker: undefined,
    source,
    tip,
    after: "",
    grafted: "",
    over,
    next,
    count: part.header.count,
    head,
  };
  const senderOf = (each: Resume): string | undefined => each.source.split(" ")[0];
  const others = uploads.filter((each) => each.over === over && senderOf(each) !== senderOf(part));
  return { upload, stale: uploads.filter((each) => !others.slice(0, MAX_UPLOADS - 1).includes(each)) };
}

export async function discard(records: RecordStore, { key, marker }: Upload): Promise<void> {
  if (marker) await discardUpload(records, THREAD_STAGING, { key, value: marker });
}

/** Stores rows, and with the last of them moves the marker from `before` to `after`. Resolves to `after` as stored. */
export async function advance(
  records: RecordStore,
  before: Upload,
  after: Upload,
  rows: readonly Row[],
): Promise<Upload> {
  const { key } = before;
  const batches = batchesOf(rows, records.backend.limits, [markerRow(after)]);
  let marker = before.marker;
  do {
    const batch = batches.shift() ?? [];
    const puts = await records.seal([markerRow(batches.length > 0 ? before : after), ...batch]);
    if (!(await records.commitInFormat({ expect: [{ key, value: marker }], puts }))) throw new StaleError();
    marker = puts[0]?.value;
  } while (batches.length > 0);
  return { ...after, marker };
}

// Each part lists the positions of its blobs, so that later parts can be checked without reading the blobs again.

export function positionRows(keys: ThreadKeys, positions: readonly number[]): Row[] {
  const ranges: [start: number, count: number][] = [];
  for (const position of positions) {
    const last = ranges.at(-1);
    if (last && last[0] + last[1] === position) last[1]++;
    else ranges.push([position, 1]);
  }
  const rows: Row[] = [];
  for (let i = 0; i < ranges.length; i += ROW_RANGES) {
    const own = ranges.slice(i, i + ROW_RANGES);
    rows.push(plainRow(keys.sync("u") + encodeKey(ordinal(own[0]?.[0] ?? 0)), own));
  }
  return rows;
}

export async function readPositions(records: RecordStore, keys: ThreadKeys): Promise<Set<number>> {
  const positions = new Set<number>();
  for await (const page of pagesOf(records, prefixRange(keys.sync("u")))) {
    for (const { key, value } of page) {
      const ranges = await records.decode(key, value, (wire) =>
        asList(wire).map((range) => asList(range).map(asCount)),
      );
      for (const [start = 0, count = 0] of ranges) for (let i = 0; i < count; i++) positions.add(start + i);
    }
  }
  return positions;
}
