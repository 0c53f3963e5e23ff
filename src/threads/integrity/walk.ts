import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { type Decoded, decodeEach } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/storage.js";
import type { Head } from "../schema/head.js";
import { positionOfKey } from "../schema/keys.js";
import type { Snapshot } from "../session/snapshot.js";
import { Ledger } from "./ledger.js";

/**
 * Every record that a thread needed as of `head`, in a ledger's order and a page at a time. Others may append
 * meanwhile. `onBlobs` hears of each page of blobs, highest first, and of which among them are needed.
 */
export async function* walkThread(
  snapshot: Snapshot,
  head: Head,
  onBlobs?: (page: readonly Row[], needed: ReadonlySet<Row>) => void,
): AsyncGenerator<Decoded<Wire>[]> {
  const { keys } = snapshot;
  const ledger = new Ledger(keys, head);
  const enter = (group: Decoded<Wire>[]): Decoded<Wire>[] => {
    for (const { key, value } of group) ledger.add(key, value);
    return group;
  };

  for (const compartment of [keys.checkpoint(), keys.writes()]) {
    for await (const page of pagesOf(snapshot, prefixRange(compartment))) {
      const parse = (wire: Wire, key: string): Wire => (ledger.isNewer(key, wire) ? undefined : wire);
      for await (const group of decodeEach(snapshot, page, parse)) yield enter(group.filter(({ value }) => value));
    }
  }

  for await (const page of pagesOf(snapshot, { start: keys.blob(0), end: keys.blob(head.next) }, { reverse: true })) {
    const needed = new Set<Row>();
    // A blob can need others on its own page, so the page is gone through until nothing more turns up.
    for (;;) {
      const rows = page.filter(({ key }) => ledger.needs(positionOfKey(key)));
      if (rows.length === 0) break;
      for (const row of rows) needed.add(row);
      for await (const group of decodeEach(snapshot, rows, (wire) => wire)) yield enter(group);
    }
    onBlobs?.(page, needed);
  }
  ledger.close();
}
