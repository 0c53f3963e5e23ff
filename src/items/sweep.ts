import { now } from "../base/clock.js";
import type { Tick } from "../base/progress.js";
import { pagesOf } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { discardDeadUploads } from "../storage/staging.js";
import type { ItemCache } from "./cache.js";
import type { Change } from "./changes.js";
import { expiredRange, ITEM_STAGING, pathOfExpiryKey } from "./keys.js";
import { applyChanges } from "./write.js";

/** What one commit takes on D1. */
const PAGE_EXPIRED = 120;

/** What a sweep has done. */
export interface Swept {
  /** How many items it deleted. */
  readonly deleted: number;
  /** False if it stopped at its limit, and should be called again. */
  readonly done: boolean;
}

/** Deletes expired items, longest expired first. One that is put again or refreshed meanwhile stays. */
export async function sweep(records: RecordStore, cache: ItemCache, limit: number, tick: Tick): Promise<Swept> {
  await discardDeadUploads(records, ITEM_STAGING);
  let deleted = 0;
  let room = limit;
  for await (const page of pagesOf(records, expiredRange(now()), { limit: PAGE_EXPIRED })) {
    const changes = page.slice(0, room).map(({ key }): Change => ({ kind: "expire", path: pathOfExpiryKey(key), key }));
    const removed = await applyChanges(records, cache, changes);
    deleted += removed;
    tick(removed);
    if (page.length > room) return { deleted, done: false };
    room -= page.length;
  }
  return { deleted, done: true };
}
