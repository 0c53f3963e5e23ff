import { prefixRange } from "../backend/keys.js";
import { StaleError } from "../base/conflict.js";
import { DamageError, MISSING } from "../base/errors.js";
import type { Data } from "../codec/data.js";
import { fromWire, toWire } from "../codec/wire.js";
import { type Decoded, decodeEach } from "../storage/chunks.js";
import { rowsOf } from "../storage/rows.js";
import { type Head, type Snapshot, type Transaction } from "../threads/index.js";

// The intent and attachments are records that come and go without a change of epoch. They refer to no blobs.

export type Attachment = Decoded<Data>;

/** Reads such a record. It must exist if a head names it, which may be older than the snapshot's by now. */
export async function readRecord(snapshot: Snapshot, key: string, namedBy?: Head): Promise<Attachment | undefined> {
  const { commits } = namedBy ?? snapshot.head;
  const rows = rowsOf([key], (await snapshot.read([key])).values);
  try {
    if (namedBy && rows.length === 0) throw new DamageError(key, MISSING);
    for await (const [record] of decodeEach(snapshot, rows, (wire) => fromWire(wire))) return record;
    return undefined;
  } catch (error) {
    // If the thread has changed meanwhile, what is missing may just have been removed.
    throw snapshot.head.commits === commits ? error : new StaleError();
  }
}

export async function readAttachment(snapshot: Snapshot | undefined, name: string): Promise<Attachment | undefined> {
  return snapshot && readRecord(snapshot, snapshot.keys.attachment(name));
}

/** Replaces an attachment as it was read in this state of the thread, or without `data` removes it. */
export function writeAttachment(tx: Transaction, name: string, old: Attachment | undefined, data?: Data): void {
  if (old?.chunks !== undefined) tx.deleteRange(prefixRange(tx.keys.chunks(old.chunks)));
  if (data === undefined) tx.delete(tx.keys.attachment(name));
  else tx.put(tx.keys.attachment(name), toWire(data));
}
