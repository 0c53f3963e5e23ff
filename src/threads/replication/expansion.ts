import type { KeyRange } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { visitReferences } from "../../codec/wire.js";
import { decodeAll, type Source } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { sizeOfRows } from "../../storage/rows.js";
import type { Head } from "../schema/head.js";
import { positionOfKey, type ThreadKeys } from "../schema/keys.js";
import { addressOf, parseCheckpoint, parseWrites } from "../schema/records.js";
import type { Session } from "../session/session.js";
import { MAX_EXPANSION, SizeCheck } from "../transfer/sizes.js";
import { type Batch, wiresOf } from "./batch.js";
import { decodeBlobs } from "./send.js";

/** A read takes at most about this many times the size of its values, if they are all tiny objects. */
const MAX_OVERHEAD = 8;
/** A thread with less than this is measured whole, if a batch uses blobs that no stored record has vouched for. */
const SMALL_THREAD = 128 * 1024;
/** Less than any checkpoint's row takes. The receiver has counted those itself, so a long thread needs no read. */
const CHECKPOINT_BYTES = 64;

type Stored = Source & { readonly keys: ThreadKeys };

/** The most values with references that one checkpoint and its writes have. */
function mostValues({ items }: Batch): number {
  const counts = new Map<string, number>();
  for (const item of items) {
    const address = addressOf(item.record.ns, item.record.id);
    for (const wire of wiresOf(item)) {
      let refers = 0;
      visitReferences(wire, Infinity, () => (refers = 1));
      counts.set(address, (counts.get(address) ?? 0) + refers);
    }
  }
  return Math.max(0, ...counts.values());
}

/** Reads no more of the thread than it takes to tell. */
async function holdsAtLeast(stored: Stored, bytes: number): Promise<boolean> {
  const [records, chunks] = stored.keys.ranges;
  const ranges: [KeyRange, number][] = [
    [chunks, Math.ceil(bytes / 60_000)],
    [records, Math.ceil(bytes / 256)],
  ];
  let left = bytes;
  for (const [range, limit] of ranges) {
    for await (const page of pagesOf(stored, range, { limit })) {
      left -= sizeOfRows(page);
      if (left <= 0) return true;
    }
  }
  return false;
}

/**
 * Refuses a batch that would let a read expand to far more than the thread holds. It reads nothing while the thread's
 * values are too small for that. `stored` is what the batch adds to, and `isVouched` says that the stored blobs which it
 * uses are those of checked records.
 */
export async function checkExpansion(
  { maxSize }: Session,
  { blobs: { largestValue }, history }: Head,
  batch: Batch,
  stored: Stored | undefined,
  isVouched: boolean,
): Promise<void> {
  const withBatch = (sizes: SizeCheck): SizeCheck => {
    for (const { position, wire } of batch.blobs) sizes.addBlob(position, wire);
    for (const { record } of batch.items) sizes.addRecord(record);
    return sizes;
  };
  // The header has said whether each value is within the limit.
  const alone = withBatch(new SizeCheck(maxSize, largestValue, Infinity));
  if (!stored) return alone.check();
  const worst = (mostValues(batch) * largestValue * MAX_OVERHEAD - maxSize) / MAX_EXPANSION;
  const floor = isVouched || batch.items.length === 0 ? 0 : SMALL_THREAD;
  const needed = Math.max(alone.bytesNeeded(), worst, floor) - alone.bytes;
  if (needed <= history.count * CHECKPOINT_BYTES || (await holdsAtLeast(stored, needed))) return;

  const whole = new SizeCheck(maxSize, largestValue, Infinity);
  const { keys } = stored;
  const end = batch.kind === "delta" ? batch.span[0] : batch.next;
  for await (const page of pagesOf(stored, { start: keys.blob(0), end: keys.blob(end) })) {
    for await (const { key, value } of decodeBlobs(stored, page)) whole.addBlob(positionOfKey(key), value);
  }
  for (const [prefix, parse] of [
    [keys.checkpoint(), parseCheckpoint],
    [keys.writes(), parseWrites],
  ] as const) {
    for await (const page of pagesOf(stored, prefixRange(prefix))) {
      await decodeAll(stored, page, (wire, key) => whole.addRecord(parse(wire, key)));
    }
  }
  withBatch(whole).check();
}
