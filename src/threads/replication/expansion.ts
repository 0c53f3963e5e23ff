import type { KeyRange } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { visitReferences } from "../../codec/wire.js";
import { decodeAll } from "../../storage/chunks.js";
import { pagesOf, pagesOfAll } from "../../storage/paging.js";
import { sizeOfRows } from "../../storage/rows.js";
import type { Head } from "../schema/head.js";
import { positionOfKey } from "../schema/keys.js";
import { parseCheckpoint, parseWrites } from "../schema/records.js";
import type { Session } from "../session/session.js";
import { MAX_EXPANSION, SizeCheck } from "../transfer/sizes.js";
import { type Batch, type RecordItem, wiresOf } from "./batch.js";
import { decodeBlobs } from "./send.js";
import type { Staged } from "./upload.js";

/** A read takes at most about this many times the size of its values, if they are all tiny objects. */
const MAX_OVERHEAD = 32;
/** A thread with less than this is measured whole, if a batch uses blobs that no stored record has vouched for. */
const SMALL_THREAD = 128 * 1024;
/** Less than any checkpoint's row takes. The receiver has counted those itself, so a long thread needs no read. */
const CHECKPOINT_BYTES = 64;
/**
 * What a checkpoint counts for against the estimate, which takes every value for the largest and made of tiny objects.
 * With less, each turn of a long chat would read hundreds of rows.
 */
const ESTIMATE_CREDIT = 4 * CHECKPOINT_BYTES;

/**
 * The most values with references that one checkpoint and its writes have. Writes can be added to a checkpoint in any
 * number of batches, so those that are stored count too, unless even one in each commit would be harmless.
 */
async function mostValues(stored: Staged, { items }: Batch, commits: number, harmless: number): Promise<number> {
  const counts = new Map<string, number>();
  const add = (record: RecordItem["record"]): void => {
    const address = stored.keys.writes(record.ns, record.id);
    for (const wire of wiresOf({ record })) {
      let refers = 0;
      visitReferences(wire, Infinity, () => (refers = 1));
      counts.set(address, (counts.get(address) ?? 0) + refers);
    }
  };
  for (const { record } of items) add(record);
  const most = (): number => Math.max(0, ...counts.values());
  if (most() * commits <= harmless) return most();
  for await (const page of pagesOfAll(stored, [...counts.keys()].map(prefixRange))) {
    for (const record of await decodeAll(stored, page, parseWrites)) add(record);
  }
  return most();
}

/** Reads no more of the thread than it takes to tell. */
async function holdsAtLeast(stored: Staged, bytes: number): Promise<boolean> {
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
  { blobs: { largestValue }, history, commits }: Head,
  batch: Batch,
  stored: Staged | undefined,
  isVouched: boolean,
): Promise<void> {
  const withBatch = (sizes: SizeCheck): SizeCheck => {
    for (const { position, wire } of batch.blobs) sizes.addBlob(position, wire);
    for (const { record } of batch.items) sizes.addRecord(record);
    return sizes;
  };
  // The header tells of the largest value that the sender has ever held. Only a measurement shows whether it still does.
  const mayBeTooLarge = batch.header.maxSize > maxSize;
  const newCheck = (): SizeCheck => new SizeCheck(maxSize, largestValue, mayBeTooLarge ? maxSize : Infinity);
  const alone = withBatch(newCheck());
  if (!stored) return alone.check();
  const perValue = largestValue * MAX_OVERHEAD;
  const count = await mostValues(stored, batch, batch.kind === "delta" ? commits : 0, maxSize / perValue);
  const estimate = (count * perValue - maxSize) / MAX_EXPANSION;
  const worst = estimate <= history.count * ESTIMATE_CREDIT ? 0 : estimate;
  const floor = isVouched || batch.items.length === 0 ? 0 : SMALL_THREAD;
  const needed = Math.max(alone.bytesNeeded(), worst, floor) - alone.bytes;
  const mustMeasure = mayBeTooLarge && batch.items.length > 0;
  if (!mustMeasure && (needed <= history.count * CHECKPOINT_BYTES || (await holdsAtLeast(stored, needed)))) return;

  const whole = newCheck();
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
