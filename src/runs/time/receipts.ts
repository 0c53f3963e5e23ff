import { decodeKey, encodeKey, ordinal } from "../../backend/keys.js";
import { crc32OfText } from "../../base/bytes.js";
import { asList, asText } from "../../codec/cbor.js";
import type { RecordStore } from "../../storage/record-store.js";
import { pendingKey, type Transaction } from "../../threads/index.js";
import { boundedRow } from "./rows.js";

// The idempotency keys of a thread's events. They outlast the events, since a webhook can come again days later.

export function isReceipt(key: string): boolean {
  return decodeKey(key)[2] === "k";
}

/** Notes a key in the commit that stores its event. Resolves to `false` if an event of that name has had it before. */
export async function addReceipt(tx: Transaction, records: RecordStore, name: string, key: string): Promise<boolean> {
  const id = JSON.stringify([name, key]);
  // A row's key is not encrypted, so it has only a hash. Its value lists the ids that have this hash.
  const row = pendingKey(tx.threadId) + encodeKey("k", ordinal(crc32OfText(id) >>> 0));
  const [stored] = (await records.read([row])).values;
  const ids = stored ? await records.decode(row, stored, (wire) => asList(wire).map(asText)) : [];
  if (ids.includes(id)) return false;
  tx.putRow(boundedRow(records, row, [...ids, id], "An event's key"));
  return true;
}
