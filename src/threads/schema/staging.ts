import type { Row, Scan } from "../../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../../backend/keys.js";
import { PREFIX } from "../../storage/keyspace.js";
import { PAGE_ROWS, readAll } from "../../storage/paging.js";
import { RecordStore } from "../../storage/record-store.js";
import type { StagingArea } from "../../storage/staging.js";
import { ThreadKeys } from "./keys.js";

// A copy or an import is staged under an incarnation that no head names yet.

export const THREAD_STAGING: StagingArea = {
  markers: prefixRange(encodeKey(PREFIX.staging)),
  rangesOf: (markerKey) => new ThreadKeys(decodeKey(markerKey)[2] ?? "").ranges,
};

export function stagingKey(threadId: string, ...incarnation: [] | [string]): string {
  return encodeKey(PREFIX.staging, threadId, ...incarnation);
}

/** Finds the markers of unfinished uploads to this thread id. */
export function stagingScan(threadId: string): Scan {
  return { ...prefixRange(stagingKey(threadId)), limit: PAGE_ROWS };
}

export function readStagingMarkers(records: RecordStore, threadId: string): Promise<Row[]> {
  return readAll(records, [stagingScan(threadId)]);
}
