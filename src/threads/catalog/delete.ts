import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { equalBytes } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { type CheckpointError, hasCode } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { countPerCommit } from "../../storage/budget.js";
import { PAGE_ROWS, pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { discardUpload } from "../../storage/staging.js";
import { verifyThread } from "../integrity/verify.js";
import { changedKey, linkKey } from "../schema/journal.js";
import { headKey, RECENCY, recencyKey } from "../schema/keys.js";
import { isRunning } from "../schema/lease.js";
import { decodeRecency } from "../schema/recency.js";
import { stagingScan, THREAD_STAGING } from "../schema/staging.js";
import type { Session } from "../session/session.js";
import { DELETION_ROWS, storedThread } from "../session/swap.js";
import { findRecencyEntry, type ListedHead, listedHead } from "./catalog.js";
import { discardLeftovers } from "./leftovers.js";

const PAGE_THREADS = 100;
/** About how many rows one commit may remove, unless a single thread has more. */
const STEP_ROWS = 50_000;

export function deleteThread(session: Session, threadId: string): Promise<void> {
  return session.hold(threadId, async () => {
    let hasUploads = true;
    let isDamaged: boolean | undefined;
    try {
      await session.transact(threadId, async (tx) => {
        const found = await discardUploads(session.records, threadId);
        // A copy may have published since the head was found absent.
        if (found.head && !tx.snapshot) throw new StaleError();
        ({ hasUploads } = found);
        if (tx.snapshot && session.records.format?.role)
          isDamaged ??= !(await verifyThread(session, threadId, () => {})).ok;
        tx.isDamaged = isDamaged;
        tx.deleteThread();
      });
    } catch (error) {
      if (!hasCode(error, "damaged")) throw error;
      await deleteDamagedThread(session, threadId);
    }
    if (hasUploads) await discardLeftovers(session.records);
  });
}

/**
 * Removes the unfinished copies and imports to this id. Resolves to the head that was stored beside them, if any,
 * and to whether the store had uploads to any id.
 */
async function discardUploads(
  records: RecordStore,
  threadId: string,
): Promise<{ head: Uint8Array | undefined; hasUploads: boolean }> {
  const anyUpload = { ...THREAD_STAGING.markers, limit: 1 };
  const { values, scans } = await records.read([headKey(threadId)], [stagingScan(threadId), anyUpload]);
  const markers = scans[0] ?? [];
  for (const marker of markers) if (!(await discardUpload(records, THREAD_STAGING, marker))) throw new StaleError();
  // A full page may not be the last.
  if (markers.length === PAGE_ROWS) throw new StaleError();
  return { head: values[0], hasUploads: Boolean(scans[1]?.length) };
}

/** A damaged or lost head stops every listing of threads, so such a thread must still be deletable. */
function deleteDamagedThread(session: Session, threadId: string): Promise<unknown> {
  return session.retrying(threadId, async () => {
    const { head } = await discardUploads(session.records, threadId);
    const entry = await findRecencyEntry(session.records, threadId);
    const from = { head, incarnation: entry?.incarnation, recencyKey: entry?.key };
    return session.commit([{ threadId, from, to: null, isDamaged: true }]);
  });
}

export interface Expiry {
  /** The ids of the threads that were deleted. */
  readonly deleted: string[];
  /** False if it stopped at its limit, and should be called again. */
  readonly done: boolean;
  /** Present if damage hid whether some threads are idle: the error for each. Those threads stay. */
  readonly damaged?: CheckpointError[];
}

/**
 * The heads that a page of recency entries points at, but on a device only those of threads that are level with the hub.
 * Damage goes to `damaged`, so that it stops no other thread.
 */
async function readHeads(
  records: RecordStore,
  page: readonly Row[],
  damaged: CheckpointError[],
): Promise<ListedHead[]> {
  const skip = (error: unknown): [] => {
    if (!hasCode(error, "damaged")) throw error;
    damaged.push(error);
    return [];
  };
  const entries = (await Promise.all(page.map((row) => decodeRecency(records, row).catch(skip)))).flat();
  const isDevice = (records.format?.role ?? "hub") !== "hub";
  const keysOf = ({ threadId, key }: (typeof entries)[number]): string[] => [
    headKey(threadId),
    key,
    ...(isDevice ? [changedKey(threadId), linkKey(threadId)] : []),
  ];
  const values = [...(await records.read(entries.flatMap(keysOf))).values];
  const heads = entries.map(async (entry) => {
    const [head, row, changed, link] = values.splice(0, isDevice ? 4 : 2);
    return isDevice && (changed || !link) ? [] : listedHead(records, entry, head, row).catch(skip);
  });
  return (await Promise.all(heads)).flatMap((head) => head ?? []);
}

/** Groups threads into commits. */
export function* stepsOf({ records }: Session, threads: readonly ListedHead[]): Generator<ListedHead[]> {
  const maxThreads = countPerCommit(records.backend.limits, DELETION_ROWS);
  let step: ListedHead[] = [];
  let rows = 0;
  for (const thread of threads) {
    // A commit adds at most a checkpoint and a writes record, as a rule.
    const own = 2 * thread.head.commits + thread.head.blobs.next;
    if (step.length > 0 && (step.length === maxThreads || rows + own > STEP_ROWS)) {
      yield step;
      [step, rows] = [[], 0];
    }
    step.push(thread);
    rows += own;
  }
  if (step.length > 0) yield step;
}

/** Resolves to the threads that are gone. One that was used after it was read stays. */
export async function deleteUnchanged(
  session: Session,
  threads: readonly ListedHead[],
  isExpiry = false,
): Promise<readonly ListedHead[]> {
  const { format } = session.records;
  try {
    await session.commit(
      threads.map(({ threadId, head }) => ({
        threadId,
        from: storedThread(head),
        to: null,
        local: true,
        expires: isExpiry ? reachOf(head) : undefined,
      })),
    );
    return threads;
  } catch (error) {
    if (!(error instanceof StaleError)) throw error;
    const { values } = await session.records.read(threads.map(({ threadId }) => headKey(threadId)));
    const gone = threads.filter((_, i) => !values[i]);
    const unchanged = threads.filter(({ head }, i) => equalBytes(values[i], head.bytes));
    const retry = unchanged.length > 0 && (unchanged.length < threads.length || session.records.format !== format);
    return retry ? [...gone, ...(await deleteUnchanged(session, unchanged, isExpiry))] : gone;
  }
}

/** Another store's claim counts as a further commit, since that store may have gone on. */
function reachOf({ claim, incarnation, commits, sent, journaled }: ListedHead["head"]): number {
  return claim && claim.by !== incarnation ? commits : Math.max(sent, journaled);
}

export async function deleteIdleThreads(session: Session, idleMs: number, limit: number, tick: Tick): Promise<Expiry> {
  const expiry = await expire(session, idleMs, limit, tick);
  await discardLeftovers(session.records);
  return expiry;
}

async function expire(session: Session, idleMs: number, limit: number, tick: Tick): Promise<Expiry> {
  const { records } = session;
  const { locks } = records.backend;
  const cutoff = Math.floor(now() - idleMs);
  const deleted: string[] = [];
  const damaged: CheckpointError[] = [];
  const result = (done: boolean): Expiry => ({ deleted, done, ...(damaged.length > 0 && { damaged }) });
  if (cutoff < 0) return result(true);
  const range = { start: RECENCY.start, end: prefixRange(recencyKey(cutoff)).end };
  for await (const page of pagesOf(records, range, { limit: PAGE_THREADS })) {
    const idle: ListedHead[] = [];
    for (const thread of await readHeads(records, page, damaged)) {
      const { threadId, head } = thread;
      if (head.activity.updatedAt <= cutoff && !head.lease?.due && !(await isRunning(locks, threadId, head)))
        idle.push(thread);
    }
    const room = limit - deleted.length;
    for (const step of stepsOf(session, idle.slice(0, room))) {
      const gone = await deleteUnchanged(session, step, true);
      deleted.push(...gone.map(({ threadId }) => threadId));
      tick(gone.length);
    }
    if (idle.length > room) return result(false);
  }
  return result(true);
}
