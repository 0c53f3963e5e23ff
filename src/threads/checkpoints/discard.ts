import { prefixRange } from "../../backend/keys.js";
import { decodeAll } from "../../storage/chunks.js";
import { parseCheckpoint } from "../schema/records.js";
import type { Transaction } from "../session/transaction.js";
import { lastOfNamespace, missingCheckpoint } from "./read.js";

/** Removes the thread's latest checkpoint and its writes, if it has this id. Its blobs are left for a prune to collect. */
export async function discardLatest(tx: Transaction, id: string): Promise<void> {
  const { snapshot, keys, head } = tx;
  if (!snapshot || head.history.latest !== id) return;
  const { scans } = await snapshot.read([], [{ ...lastOfNamespace(snapshot, ""), limit: 2 }]);
  const [latest, previous] = await decodeAll(snapshot, scans[0] ?? [], parseCheckpoint);
  if (latest?.id !== id) throw missingCheckpoint(snapshot, { ns: "", id });
  tx.delete(keys.checkpoint("", latest.rank));
  if (latest.rank.offset > 0) tx.delete(keys.order(id, ""));
  tx.deleteRange(prefixRange(keys.writes("", id)));
  head.history.latest = previous?.id;
  head.history.count--;
  head.epoch++;
  tx.undoes = latest.commit;
}
