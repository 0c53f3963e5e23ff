import type { Row } from "../backend/backend.js";
import { DamageError, unlessDamaged } from "../base/errors.js";
import { asCount, asList, optional } from "../codec/cbor.js";
import { pagesOf } from "../storage/paging.js";
import type { RecordStore } from "../storage/record-store.js";
import { type Entry, parseEntries, UNKNOWN_EXPIRY } from "./items.js";
import { orderRange, parseOrderKey, spaceOf, tailOf } from "./keys.js";
import { type Namespace, newNamespace, parseNamespaces } from "./namespaces.js";

// Damage must not make an item impossible to replace or delete. A writer gets what it needs from the order entries.

async function* placesIn(records: RecordStore, space: string): AsyncGenerator<Row & { path: string; serial: number }> {
  for await (const page of pagesOf(records, orderRange(space))) {
    for (const row of page) yield { ...row, ...parseOrderKey(row.key) };
  }
}

export async function namespaceToChange(records: RecordStore, row: Row): Promise<Namespace> {
  try {
    return (await parseNamespaces(records, [row]))[0] as Namespace;
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    const space = tailOf(row.key);
    let [count, next] = [0, 0];
    for await (const { serial } of placesIn(records, space)) [count, next] = [count + 1, serial + 1];
    return { ...newNamespace(space), count, next, largest: undefined };
  }
}

export async function entryToReplace(records: RecordStore, row: Row): Promise<Entry> {
  try {
    return (await parseEntries(records, [row]))[0] as Entry;
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    for await (const { key, value, path, serial } of placesIn(records, spaceOf(tailOf(row.key)))) {
      if (path !== tailOf(row.key)) continue;
      const position = await unlessDamaged(records.decode(key, value, (wire) => optional(asList(wire)[0], asCount)));
      return { path, serial, createdAt: 0, updatedAt: 0, expiry: UNKNOWN_EXPIRY, body: position ?? row.value };
    }
    throw error;
  }
}
