import { sleep } from "../../base/backoff.js";
import type { ThreadStore } from "../../threads/index.js";
import { isPerRequest, thriftOf } from "../nearby.js";
import { deleteLogs } from "./rows.js";

export interface LogTiming {
  /** How long an event may wait in memory before it is stored. */
  readonly flushMs: number;
  /** How often a reader in another process looks for more. */
  readonly pollMs: number;
  /**
   * How long a log outlasts its run, so that such a reader gets its last events. A holder on another saver has as long to
   * answer a cancel.
   */
  readonly graceMs: number;
}

/** The longest grace period of any store. */
export const MAX_GRACE_MS: number = 3000;

const LOCAL: LogTiming = { flushMs: 100, pollMs: 100, graceMs: 1500 };
const REMOTE: LogTiming = { flushMs: 1250, pollMs: 500, graceMs: MAX_GRACE_MS };
/** A flush is also how a run learns of a cancel, so it stays within the grace period while queries last. */
const SLOW: LogTiming = { ...REMOTE, flushMs: 2500, pollMs: 2000 };
const SLOW_AFTER_MS = 5000;

/**
 * A store without notices is a remote one, where each round trip is slow. `ageMs` is how long a run has been streaming, or
 * a reader reading. Where a request has only so many queries, a long one spends them more slowly.
 */
export function logTiming(threads: ThreadStore, ageMs: number = 0): LogTiming {
  const { notices, shared } = threads.backend;
  if (notices) return shared.billsWrites ? { ...LOCAL, flushMs: REMOTE.flushMs } : LOCAL;
  if (!isPerRequest(threads) || ageMs < SLOW_AFTER_MS) return REMOTE;
  return { ...SLOW, flushMs: SLOW.flushMs * thriftOf(threads) };
}

/** The notice by which a reader on another saver asks for a flush, where flushes are otherwise rare. */
export function flushNotice(threadId: string): string {
  return `flush ${threadId}`;
}

/** Deletes a finished run's log, and any older one, after the grace period or when the saver closes. It never rejects. */
export function deleteLogLater(
  threads: ThreadStore,
  threadId: string,
  incarnation: string,
  log: number,
): Promise<void> {
  const wait = new AbortController();
  const remove = async (): Promise<void> => {
    await sleep(logTiming(threads).graceMs, wait.signal).catch(() => {});
    // If this fails, a later run deletes the log.
    await threads
      .mutate(threadId, (tx) => {
        if (tx.head.incarnation !== incarnation) return tx.abandon();
        deleteLogs(tx, 0, log + 1);
        tx.keepHead();
      })
      .catch(() => {});
    threads.beforeClose.delete(hurry);
  };
  const hurry = (): Promise<void> => {
    wait.abort();
    return removed;
  };
  threads.beforeClose.add(hurry);
  const removed = remove();
  return removed;
}
