import type { Row } from "../../backend/backend.js";
import { asList, asText } from "../../codec/cbor.js";
import { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import type { Head } from "./head.js";
import { recencyKey } from "./keys.js";

// Each thread has one recency entry, keyed by the time of its last use. The list of threads is a scan of these.

export interface RecencyEntry {
  readonly key: string;
  readonly threadId: string;
  readonly incarnation: string;
}

export function recencyKeyOf({ activity }: Head): string {
  return recencyKey(activity.usedAt, activity.usedTie);
}

export function recencyRow(threadId: string, head: Head): Row {
  return plainRow(recencyKeyOf(head), [threadId, head.incarnation]);
}

export function decodeRecency(records: RecordStore, { key, value }: Row): Promise<RecencyEntry> {
  return records.decode(key, value, (wire) => {
    const [threadId, incarnation] = asList(wire);
    return { key, threadId: asText(threadId), incarnation: asText(incarnation) };
  });
}
