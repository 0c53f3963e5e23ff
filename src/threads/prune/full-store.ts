// Pruning a store that is full. Every step of a prune must put the head, since a new epoch is what stops other savers
// from reusing a deleted blob. A full store takes that put only if the same commit frees enough, and Chromium can be
// well over its quota. So here one commit removes the checkpoints and their blobs together.

import type { KeyRange } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import type { Tick } from "../../base/progress.js";
import type { Wire } from "../../codec/cbor.js";
import { pagesOf } from "../../storage/paging.js";
import { headKey, pathOfKey } from "../schema/keys.js";
import { addressOf } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";
import type { Transaction } from "../session/transaction.js";
import { findGarbage, Garbage, sumBytes } from "./garbage.js";
import type { Outline } from "./keep.js";
import { Marks, markThread } from "./mark.js";
import type { Plan, Victim } from "./plan.js";
import { detachFromParent, REWRITE_ROWS } from "./remove.js";

/** The room that a commit leaves for each record that it rewrites, chunks included. */
const REWRITE = { rows: 8, bytes: 32_768 };

/** What it takes to remove some victims. */
interface Removal {
  readonly orphans: readonly Outline[];
  readonly ranges: readonly KeyRange[];
  /** The keys in those ranges. */
  readonly keys: readonly string[];
}

async function removalOf(
  snapshot: Snapshot,
  victims: readonly Victim[],
  orphans: readonly Outline[],
): Promise<Removal> {
  const { keys } = snapshot;
  const addresses = new Set(victims.map(({ ns, id }) => addressOf(ns, id)));
  const records = new Set(
    victims.flatMap(({ ns, id, checkpoint }) =>
      checkpoint ? [keys.checkpoint(ns, checkpoint.rank), keys.order(id, ns)] : [],
    ),
  );
  const isVictim = (key: string): boolean => {
    if (!key.startsWith(keys.writes())) return records.has(key);
    const [ns = "", id = ""] = pathOfKey(key);
    return addresses.has(addressOf(ns, id));
  };
  const garbage = new Garbage();
  const found: string[] = [];
  for (const prefix of [keys.checkpoint(), keys.writes(), keys.order()]) {
    for await (const page of pagesOf(snapshot, prefixRange(prefix))) {
      garbage.add(page, ({ key }) => isVictim(key));
      found.push(...page.map(({ key }) => key).filter(isVictim));
    }
  }
  return {
    orphans: orphans.filter(({ ns, parent = "" }) => addresses.has(addressOf(ns, parent))),
    ranges: garbage.ranges,
    keys: found,
  };
}

/**
 * Adds to the transaction the removal of as many victims as one commit takes, which is nearly always all of them,
 * and of the blobs that only they need. `snapshot` must be pinned, or a put could reuse such a blob meanwhile.
 * Resolves to the number of victims and the size of the blobs.
 */
export async function removeWithBlobs(
  tx: Transaction,
  snapshot: Snapshot,
  { victims, orphans }: Pick<Plan, "victims" | "orphans">,
  tick: Tick,
): Promise<{ count: number; blobBytes: number }> {
  const { batchRows, batchBytes } = snapshot.records.backend.limits;
  const maxOrphans = Math.max(REWRITE_ROWS, Math.min(batchRows / REWRITE.rows, batchBytes / REWRITE.bytes));
  let count = victims.length;
  let removal = await removalOf(snapshot, victims, orphans);
  while (removal.orphans.length > maxOrphans || removal.ranges.length > batchRows / 4) {
    count >>= 1;
    removal = await removalOf(snapshot, victims.slice(0, count), orphans);
  }

  const overlay: Map<string, Wire> = await detachFromParent(tx, snapshot, removal.orphans);
  for (const key of removal.keys) overlay.set(key, undefined);
  const marks = new Marks(snapshot.epochCache.blobs, snapshot.head.blobs.next);
  const garbage = await findGarbage(snapshot, await markThread(snapshot, marks, tick, overlay), tick);
  // What does not fit is left to the collection that ends the prune.
  const largest = garbage.toSorted((a, b) => b.bytes - a.bytes).slice(0, batchRows / 2 - removal.ranges.length);
  for (const { start, end } of [...removal.ranges, ...largest]) tx.deleteRange({ start, end });
  return { count, blobBytes: sumBytes(largest) };
}

/**
 * The last resort, for a store that refuses every put until a commit without one has made room. The writes of
 * victims can go with no new epoch, unless a child is rebuilt from them.
 */
export async function deleteSpareWrites({ records, keys }: Snapshot, threadId: string, plan: Plan): Promise<void> {
  const needed = new Set(
    plan.victims.map(({ ns, checkpoint }) => checkpoint?.needsParent && addressOf(ns, checkpoint.parent ?? "")),
  );
  const spare = plan.victims.filter(({ ns, id }) => !needed.has(addressOf(ns, id)));
  const { batchRows } = records.backend.limits;
  for (let i = 0; i < spare.length; i += batchRows) {
    const deleteRanges = spare.slice(i, i + batchRows).map(({ ns, id }) => prefixRange(keys.writes(ns, id)));
    await records.commit({ expect: [{ key: headKey(threadId), value: plan.head.bytes }], deleteRanges });
  }
}
