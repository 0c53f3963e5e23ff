import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import type { Wire } from "../../codec/cbor.js";
import { decodeAll } from "../../storage/chunks.js";
import { rowsOf } from "../../storage/rows.js";
import { checkpointToWire, parseCheckpoint } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";
import type { Transaction } from "../session/transaction.js";
import type { Outline } from "./keep.js";
import type { Victim } from "./plan.js";

/** Records are rewritten this many at a time, which fits any backend's commit. */
export const REWRITE_ROWS: number = 2;
/** A checkpoint, its order record and the range of its writes. */
export const ROWS_PER_VICTIM: number = 3;

/**
 * Lets these checkpoints start the history, so that their parent's absence is not taken for damage. Resolves to the
 * new records, by key. `known` are current rows, which may spare it a read.
 */
export async function detachFromParent(
  tx: Transaction,
  snapshot: Snapshot,
  orphans: readonly Outline[],
  known: readonly Row[] = [],
): Promise<Map<string, Wire>> {
  const keyOf = ({ ns, rank }: Pick<Outline, "ns" | "rank">): string => tx.keys.checkpoint(ns, rank);
  const keys = orphans.map(keyOf);
  let rows = known.filter(({ key }) => keys.includes(key));
  if (rows.length < keys.length) rows = rowsOf(keys, (await snapshot.read(keys)).values);
  const detached = new Map<string, Wire>();
  for (const record of await decodeAll(snapshot, rows, parseCheckpoint)) {
    detached.set(keyOf(record), checkpointToWire({ ...record, parentStored: false, sources: [] }));
  }
  for (const [key, wire] of detached) tx.put(key, wire);
  return detached;
}

export function deleteRecords(tx: Transaction, victims: readonly Victim[]): void {
  for (const { ns, id, checkpoint } of victims) {
    tx.deleteRange(prefixRange(tx.keys.writes(ns, id)));
    if (!checkpoint) continue;
    tx.delete(tx.keys.checkpoint(ns, checkpoint.rank));
    if (checkpoint.rank.offset > 0) tx.delete(tx.keys.order(id, ns));
  }
}
