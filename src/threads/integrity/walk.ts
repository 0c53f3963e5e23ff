import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { DamageError, MISSING } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { type Decoded, decodeEach, decodeSound } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import type { Head } from "../schema/head.js";
import { positionOfKey } from "../schema/keys.js";
import { Snapshot } from "../session/snapshot.js";
import { Ledger, type LedgerEntry } from "./ledger.js";

export interface WalkedRecord extends LedgerEntry {
  readonly wire: Wire;
}

/**
 * Every record that a thread needed as of `head`, in the ledger's order and in groups. Others may append meanwhile.
 * `onDamage` gets each damaged or missing record, in place of an error that would end the walk.
 */
export async function* walkThread(
  snapshot: Snapshot,
  head: Head,
  onDamage?: (recordKey: string, error: DamageError) => void,
): AsyncGenerator<Decoded<WalkedRecord>[]> {
  const { keys } = snapshot;
  const ledger = new Ledger(keys, head);
  const add = (wire: Wire, key: string): WalkedRecord => ({ wire, ...ledger.add(key, wire) });
  const addUnlessNewer = (wire: Wire, key: string): WalkedRecord | undefined =>
    ledger.isNewer(key, wire) ? undefined : add(wire, key);
  const decode = <T>(rows: readonly Row[], parse: (wire: Wire, key: string) => T): AsyncGenerator<Decoded<T>[]> =>
    onDamage ? decodeSound(snapshot, rows, parse, onDamage) : decodeEach(snapshot, rows, parse);

  for (const compartment of [keys.checkpoint(), keys.writes()]) {
    for await (const page of pagesOf(snapshot, prefixRange(compartment))) {
      for await (const group of decode(page, addUnlessNewer)) {
        yield group.filter((record): record is Decoded<WalkedRecord> => record.value !== undefined);
      }
    }
  }

  const blobs = { start: keys.blob(0), end: keys.blob(head.blobs.next) };
  for await (const page of pagesOf(snapshot, blobs, { reverse: true })) {
    const needed = new Set<Row>();
    // A blob can need others on its own page, so repeat until no more turn up.
    for (;;) {
      const rows = page.filter((row) => !needed.has(row) && ledger.needsBlob(positionOfKey(row.key)));
      if (rows.length === 0) break;
      for (const row of rows) needed.add(row);
      yield* decode(rows, add);
    }
  }

  for (const key of ledger.missing()) {
    if (!onDamage) throw new DamageError(key, MISSING);
    onDamage(key, new DamageError(key, MISSING));
  }
}
