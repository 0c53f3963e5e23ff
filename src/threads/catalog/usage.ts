import type { KeyRange } from "../../backend/backend.js";
import type { Tick } from "../../base/progress.js";
import { PREFIX, rangesExcept } from "../../storage/keyspace.js";
import { pagesOf, type Reader } from "../../storage/paging.js";
import { RecordStore } from "../../storage/record-store.js";
import { rowsOf, sizeOfRows } from "../../storage/rows.js";
import { activeRunKey, headKey, isCheckpointKey, metadataKey } from "../schema/keys.js";
import { recencyKeyOf } from "../schema/recency.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";

/** What a thread or a store holds. */
export interface Usage {
  /** The size of its keys and values. The file on disk is larger. */
  bytes: number;
  /** In all namespaces. */
  checkpoints: number;
}

async function measure(reader: Reader, ranges: readonly KeyRange[], tick: Tick): Promise<Usage> {
  const usage: Usage = { bytes: 0, checkpoints: 0 };
  for (const range of ranges) {
    for await (const page of pagesOf(reader, range)) {
      usage.bytes += sizeOfRows(page);
      usage.checkpoints += page.filter(({ key }) => isCheckpointKey(key)).length;
      tick(page.length);
    }
  }
  return usage;
}

/** All but the format record, so that a store whose threads were all deleted measures zero. */
export async function storeUsage(records: RecordStore, tick: Tick): Promise<Usage> {
  const ranges = rangesExcept(PREFIX.format);
  // Most kinds of record are absent, and one round trip finds which.
  const { scans } = await records.read(
    [],
    ranges.map((range) => ({ ...range, limit: 1 })),
  );
  return measure(
    records,
    ranges.filter((_, i) => scans[i]?.length),
    tick,
  );
}

/** The size of a thread's rows outside its incarnation. */
export async function catalogBytes(snapshot: Snapshot, threadId: string): Promise<number> {
  const keys = [headKey(threadId), metadataKey(threadId), activeRunKey(threadId), recencyKeyOf(snapshot.head)];
  return sizeOfRows(rowsOf(keys, (await snapshot.read(keys)).values));
}

export async function threadUsage(session: Session, threadId: string, tick: Tick): Promise<Usage> {
  const usage = await session.read(threadId, async (snapshot) => {
    const inner = await measure(snapshot, snapshot.keys.ranges, tick);
    return { ...inner, bytes: inner.bytes + (await catalogBytes(snapshot, threadId)) };
  });
  return usage ?? { bytes: 0, checkpoints: 0 };
}
