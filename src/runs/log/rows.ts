import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { concatBytes } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { DamageError, MISSING } from "../../base/errors.js";
import { asBytes, asCount, asList, asText, decodeCbor, encodeCbor, optional, type Wire } from "../../codec/cbor.js";
import { countPerCommit } from "../../storage/budget.js";
import { ENVELOPE_BYTES } from "../../storage/envelope.js";
import { parseRecord, plainRow } from "../../storage/rows.js";
import { type Head, renewLease, requireLease, ThreadStore, type Transaction } from "../../threads/index.js";

// A log is a series of batches. Each is CBOR that is cut into rows of `[more, bytes]`, numbered from 0.

/** No larger than a thread's other rows, so that a page over the whole thread stays in bounds. */
const ROW_BYTES = 8000;
/** What a row's CBOR adds to its bytes. */
const FRAME_BYTES = 8;
const PAGE_LOG_ROWS = 256;

/** The events of one flush. */
export interface Batch {
  /** Each process that continues a run writes a segment of its own, numbered by its commit. */
  readonly segment: number;
  /** The root checkpoint that the segment's differences start from. */
  readonly base: string | undefined;
  /** The number of the batch's first event in its segment. */
  readonly first: number;
  readonly events: readonly Wire[];
}

/** A log, and the hold under which it is written. */
export interface LogTarget {
  readonly log: number;
  readonly holder: { readonly token: string; observe(head: Head): void };
}

/** Appends a batch at row `next`, and resolves to the row after it. Throws if the run has lost the thread. */
export async function appendBatch(
  threads: ThreadStore,
  threadId: string,
  { log, holder }: LogTarget,
  next: number,
  { segment, base, first, events }: Batch,
): Promise<number> {
  const { limits } = threads.backend;
  const bytes = encodeCbor([segment, base, first, events]);
  const step = Math.min(ROW_BYTES, limits.valueBytes - ENVELOPE_BYTES - FRAME_BYTES);
  const count = Math.ceil(bytes.length / step);
  const perCommit = Math.max(1, Math.min(countPerCommit(limits, 1), Math.floor(limits.batchBytes / (2 * step))));
  for (let start = 0; start < count; start += perCommit) {
    await threads.mutate(threadId, (tx) => {
      const { ttlMs, renewedAt } = requireLease(tx.head, holder.token);
      // Where there are no notices, this is how a run that only streams learns of a cancel.
      if (tx.snapshot) holder.observe(tx.snapshot.head);
      // A process that died while writing a large batch has left its first rows here.
      if (start === 0 && first === 0) {
        tx.deleteRange({ start: tx.keys.log(log, next), end: prefixRange(tx.keys.log(log)).end });
      }
      for (let i = start; i < Math.min(count, start + perCommit); i++) {
        tx.putRow(plainRow(tx.keys.log(log, next + i), [i + 1 < count, bytes.subarray(i * step, (i + 1) * step)]));
      }
      // A renewal that is nearly due would cost a round trip of its own.
      if (ttlMs > 0 && Math.abs(now() - renewedAt) >= ttlMs / 8) renewLease(tx.head, holder.token);
      else tx.keepHead();
    });
  }
  return next + count;
}

export interface LogPage {
  readonly head: Head;
  readonly batches: readonly Batch[];
  /** The row after the last complete batch. */
  readonly next: number;
  /** Whether there may be more batches already. */
  readonly more: boolean;
}

/** Reads the complete batches from row `from` on, a page at a time, with the head as of the same moment. */
export function readBatches(
  threads: ThreadStore,
  threadId: string,
  log: number,
  from: number,
): Promise<LogPage | undefined> {
  return threads.read(threadId, async (snapshot) => {
    const { keys, records } = snapshot;
    const batches: Batch[] = [];
    let parts: Uint8Array[] = [];
    for (let next = from; ; ) {
      const scan = {
        start: keys.log(log, next + parts.length),
        end: prefixRange(keys.log(log)).end,
        limit: PAGE_LOG_ROWS,
      };
      const { scans } = await snapshot.read([], [scan]);
      const rows = scans[0] ?? [];
      for (const [i, body] of (await records.open(rows)).entries()) {
        const { key } = rows[i] as Row;
        if (key !== keys.log(log, next + parts.length))
          throw new DamageError(keys.log(log, next + parts.length), MISSING);
        parseRecord(key, () => {
          const [more, bytes] = asList(decodeCbor(body));
          parts.push(asBytes(bytes));
          if (more) return;
          batches.push(parseBatch(decodeCbor(concatBytes(parts))));
          next += parts.length;
          parts = [];
        });
      }
      const more = rows.length === PAGE_LOG_ROWS;
      if (!more || batches.length > 0) return { head: snapshot.head, batches, next, more };
    }
  });
}

function parseBatch(wire: Wire): Batch {
  const [segment, base, first, events] = asList(wire);
  return { segment: asCount(segment), base: optional(base, asText), first: asCount(first), events: asList(events) };
}

/** Deletes the logs with numbers from `first` up to `end`. */
export function deleteLogs(tx: Transaction, first: number, end: number): void {
  tx.deleteRange({ start: tx.keys.log(first), end: tx.keys.log(end) });
}
