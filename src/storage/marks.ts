import { encodeKey } from "../backend/keys.js";
import type { Wire } from "../codec/cbor.js";
import { PREFIX } from "./keyspace.js";
import type { RecordStore } from "./record-store.js";

// A migration leaves a mark in its target for each thread and item that it has brought. A deletion leaves the mark,
// so the next migration can tell what was deleted from what never came.

export function markKey(...parts: string[]): string {
  return encodeKey(PREFIX.migrated, ...parts);
}

export async function readMarks<T>(
  records: RecordStore,
  keys: readonly string[],
  parse: (wire: Wire) => T,
): Promise<(T | undefined)[]> {
  const { values } = await records.read(keys);
  return Promise.all(values.map(async (value, i) => value && records.decode(keys[i] as string, value, parse)));
}
