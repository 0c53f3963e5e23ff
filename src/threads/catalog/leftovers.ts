import { unlessDamaged } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import type { RecordStore } from "../../storage/record-store.js";
import { discardDeadUploads } from "../../storage/staging.js";
import { decodeHead, type Head } from "../schema/head.js";
import { headKey, threadOfKey } from "../schema/keys.js";
import { THREAD_STAGING } from "../schema/staging.js";

/** The thread that a copy is made from. The rest of it changes when anything is removed from that thread. */
export type Origin = readonly [threadId: string, incarnation: string, epoch: number];

export function originOf(threadId: string, { incarnation, epoch }: Head): Origin {
  return [threadId, incarnation, epoch];
}

/** Whether an upload with this label is a copy that may hold something which its source no longer has. */
export async function isOutdated(
  records: RecordStore,
  [threadId, incarnation, epoch]: readonly Wire[] = [],
): Promise<boolean> {
  if (typeof threadId !== "string") return false;
  const [bytes] = (await records.read([headKey(threadId)])).values;
  const head = bytes && (await unlessDamaged(decodeHead(records, threadId, bytes)));
  return !head || head.incarnation !== incarnation || head.epoch !== epoch;
}

/** Removes the unfinished uploads that are dead, that are outdated copies, or that were to replace this thread. */
export function discardLeftovers(records: RecordStore, threadId?: string): Promise<void> {
  return discardDeadUploads(
    records,
    THREAD_STAGING,
    async (key, label) => threadOfKey(key) === threadId || isOutdated(records, label),
  );
}
