import { backoffMs, sleep } from "../../base/backoff.js";
import { StaleError } from "../../base/conflict.js";
import { hasCode } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { countPerCommit } from "../../storage/budget.js";
import { discardLeftovers } from "../catalog/leftovers.js";
import type { Head, StoredHead } from "../schema/head.js";
import { loseTrack } from "../schema/lease.js";
import { valuesOf } from "../schema/records.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";
import type { Transaction } from "../session/transaction.js";
import { collectGarbage } from "./collect.js";
import { deleteSpareWrites, removeWithBlobs } from "./full-store.js";
import { findGarbage, sumBytes } from "./garbage.js";
import { Marks, markThread } from "./mark.js";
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
    now.history.forks === planned.history.forks &&
    (now.lease?.forks ?? []).every((id) => planned.lease?.forks?.includes(id))
  );
}

/**
 * Removes old checkpoints, and then all that only they held: in runs, blobs and uploads. Each step leaves a thread that reads right, and
 * changes the epoch, so that no saver goes on trusting what it knew. This saver's cache keeps what is still stored.
 *
 * Retention passes no `onProgress`. It has no use for the size of the garbage, and so does not read it.
 */
export async function pruneThread(
  session: Session,
  threadId: string,
  keepLast: number,
  onProgress?: Tick,
): Promise<Pruned> {
  const tick = onProgress ?? ((): void => {});
  const pruned: Pruned = { checkpoints: 0, bytes: 0 };
  const stepSize = countPerCommit(session.records.backend.limits, ROWS_PER_VICTIM, REWRITE_ROWS);
  await session.read(threadId, async (snapshot) => {
    const plan = await planPrune(snapshot, keepLast, tick, session.findCarriers);
    const victims = [...plan.victims];
    let orphans = plan.orphans;
    let head: Head = plan.head;
    const known = snapshot.epochCache.blobs;
    const current = new Marks(known, head.blobs.next);
    const { latest } = plan;
    if (latest) current.add(snapshot.keys.checkpoint("", latest.rank), valuesOf(latest), snapshot.head.blobs.next);
    current.follow();

    const commit = async (step: Step): Promise<number> => {
      const done = await session.mutate(threadId, async (tx) => {
        if (!tx.snapshot || !planHolds(head, tx.head)) return tx.abandon();
        const { count, blobBytes = 0 } = await step(tx, tx.snapshot);
        if (tx.abandoned) return { head, count, checkpoints: 0, blobBytes };
        const checkpoints = countCheckpoints(victims.slice(0, count));
        tx.head.history.count -= checkpoints;
        tx.head.history.pruned += checkpoints;
        // Until the last step, retention must still find the thread due.
        if (count === victims.length) tx.head.history.sincePrune = 0;
        tx.head.epoch++;
        loseTrack(tx.head);
        tx.local = true;
        // At once, since a put may follow before the garbage is known, and would read the whole state again.
        tx.afterCommit(() => session.cache.of(threadId).epochOf(tx.head).blobs.inherit(known, current.blobs));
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
        await detachFromParent(tx, now, detaching, head === plan.head ? plan.lastRows : []);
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

    const forget = async (): Promise<void> => {
      let isDone = !head.lease;
      while (!isDone) {
        await commit(async (tx, now) => {
          isDone = await session.forgetRuns(tx, now);
          return { count: 0 };
        });
      }
    };

    while (victims.length > 0) await removeBatch().catch(removeFromFullStore);
    await forget().catch((error: unknown) => removeFromFullStore(error).then(forget));
    if (head === plan.head) {
      // A crash or a failed put can leave garbage too. If there is none, the epoch stays, and so does every cache.
      const marks = await markThread(snapshot, new Marks(known, head.blobs.next), tick);
      if (marks.oversized().length + (await findGarbage(snapshot, marks, tick)).length > 0)
        await removeBatch().catch(removeFromFullStore);
    }
    if (head === plan.head) await resetPruneCount(session, threadId);
    else pruned.bytes += await collectGarbage(session, threadId, head as StoredHead, known, onProgress);
    await discardLeftovers(session.records, threadId);
  });
  return pruned;
}

/** Starts retention's count again. It is kept in the head, since a Worker makes a new saver for each request. */
export function resetPruneCount(session: Session, threadId: string): Promise<void> {
  return session.mutate(threadId, (tx) => {
    if (tx.head.history.sincePrune > 0) tx.head.history.sincePrune = 0;
    else tx.abandon();
  });
}
