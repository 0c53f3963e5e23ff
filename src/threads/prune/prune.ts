import { backoffMs, sleep } from "../../base/backoff.js";
import { StaleError } from "../../base/conflict.js";
import { hasCode } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { countPerCommit } from "../../storage/budget.js";
import type { Head } from "../schema/head.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import type { Transaction } from "../session/transaction.js";
import { deleteSpareWrites, removeWithBlobs } from "./full-store.js";
import { collectGarbage, sumBytes } from "./garbage.js";
import { planPrune, type Victim } from "./plan.js";
import { deleteRecords, detachFromParent, REWRITE_ROWS, ROWS_PER_VICTIM } from "./remove.js";

/** A browser can judge a commit by a usage that it measured for another writer a moment before. */
const FULL_ATTEMPTS = 4;

/** What a prune removed. */
export interface Pruned {
  checkpoints: number;
  /** The size of the keys and values removed. */
  bytes: number;
}

/** Adds to a commit the removal of the first `count` of the victims that are left. */
type Step = (tx: Transaction, snapshot: Snapshot) => Promise<{ count: number; blobBytes?: number }>;

function countCheckpoints(victims: readonly Victim[]): number {
  return victims.filter(({ checkpoint }) => checkpoint).length;
}

/** A run's next step needs nothing that a plan removes. A fork may, and so may anything after another prune. */
function planHolds(planned: Head, now: Head): boolean {
  return (
    now.incarnation === planned.incarnation &&
    now.epoch === planned.epoch &&
    now.history.forks === planned.history.forks
  );
}

/**
 * Removes old checkpoints, and then the blobs that nothing needs. Each step leaves a thread that reads right, and
 * changes the epoch, so that no saver goes on trusting what it knew.
 */
export async function pruneThread(session: Session, threadId: string, keepLast: number, tick: Tick): Promise<Pruned> {
  const pruned: Pruned = { checkpoints: 0, bytes: 0 };
  const stepSize = countPerCommit(session.records.backend.limits, ROWS_PER_VICTIM, REWRITE_ROWS);
  await session.read(threadId, async (snapshot) => {
    const plan = await planPrune(snapshot, keepLast, tick);
    const victims = [...plan.victims];
    let orphans = plan.orphans;
    let head: Head = plan.head;

    const commit = async (step: Step): Promise<number> => {
      const done = await session.mutate(threadId, async (tx) => {
        if (!tx.snapshot || !planHolds(head, tx.head)) return tx.abandon();
        const { count, blobBytes = 0 } = await step(tx, tx.snapshot);
        const checkpoints = countCheckpoints(victims.slice(0, count));
        tx.head.history.count -= checkpoints;
        tx.head.history.pruned += checkpoints;
        // Until the last step, retention must still find the thread due.
        if (count === victims.length) tx.head.history.sincePrune = 0;
        tx.head.epoch++;
        return { head: tx.head, count, checkpoints, blobBytes };
      });
      if (!done) throw new StaleError();
      head = done.head;
      pruned.checkpoints += done.checkpoints;
      pruned.bytes += done.blobBytes + sumBytes(victims.splice(0, done.count));
      tick(done.count);
      return done.count;
    };

    const removeBatch = async (): Promise<void> => {
      const detaching = orphans.slice(0, REWRITE_ROWS);
      // No victim may go before all orphans are detached.
      const batch = orphans.length > REWRITE_ROWS ? [] : victims.slice(0, stepSize);
      await commit(async (tx, now) => {
        await detachFromParent(tx, now, detaching);
        deleteRecords(tx, batch);
        return { count: batch.length };
      });
      orphans = orphans.slice(REWRITE_ROWS);
    };

    const removeFromFullStore = async (refusal: unknown, attempt = 1): Promise<void> => {
      if (!hasCode(refusal, "storage_full") || attempt > FULL_ATTEMPTS) throw refusal;
      if (attempt > 1) {
        await deleteSpareWrites(snapshot, threadId, plan);
        await sleep(backoffMs(attempt, 50, 1000));
      }
      try {
        const count = await commit((tx, now) => removeWithBlobs(tx, now, { victims, orphans }, tick));
        if (count === 0 && victims.length > 0) throw refusal;
      } catch (error) {
        await removeFromFullStore(error, attempt + 1);
      }
    };

    do await removeBatch().catch(removeFromFullStore);
    while (victims.length > 0);
    pruned.bytes += await collectGarbage(session, threadId, head, tick);
  });
  return pruned;
}
