import { now } from "../base/clock.js";
import { logTiming, noteOf, readRun, type Run } from "../runs/index.js";
import { type Head, isRunning } from "../threads/index.js";
import { allowanceOf } from "./allowance.js";
import type { Host } from "./host.js";

// Whose turn it is on a thread that nobody holds.

/** Where the store has locks, a caller holds this one while its run waits, to show that it is alive. */
export function waitingLock(runId: string): string {
  return `waiting for run ${runId}`;
}

const READER = "reader ";
/** Longer than the request that has left a run waits for a reader, before it starts that run itself. */
const READER_RESERVES_MS = 20_000;

/** The owner of a run that is left for a reader. Its request's server may hold its client's credentials, so not any will do. */
export function readerOf(host: Host): string {
  return READER + (allowanceOf(host.thread("").threads).client ?? "");
}

export function isLeftForReader({ phase, owner }: Run): boolean {
  return phase === "queued" && owner?.startsWith(READER) === true;
}

function waitedMs({ lease }: Head): number {
  return Math.abs(now() - (lease?.renewedAt ?? 0));
}

/**
 * Whether the first run of the queue is left to its owner, who has the config that it was sent with. That lasts for a
 * lease. A served run needs no owner, so it is reserved only against an engine that does not serve.
 */
export async function isReserved(host: Host, threadId: string, head: Head, first: Run): Promise<boolean> {
  const { locks } = host.thread(threadId).threads.backend;
  if (isLeftForReader(first) && !first.cancel && host.serving) {
    const isForAny = [first.owner, readerOf(host)].includes(READER);
    return !isForAny && first.owner !== readerOf(host) && waitedMs(head) < READER_RESERVES_MS;
  }
  if (first.owner === undefined || first.cancel || waitedMs(head) >= host.leaseMs) return false;
  if (first.served) return !host.serving;
  return locks ? locks.isHeld(waitingLock(first.id)) : true;
}

/** Whether a live process holds the thread, or is about to. `first` is the first queued run, if the caller has it. */
export async function isAttended(host: Host, threadId: string, head: Head, first?: Run): Promise<boolean> {
  const { threads } = host.thread(threadId);
  if (head.lease?.token !== undefined) return isRunning(threads.backend.locks, threadId, head);
  const { run, queue } = noteOf(threadId, head);
  if (run?.phase === "waiting") return true;
  const next =
    run ?? first ?? (queue[0] === undefined ? undefined : (await readRun(threads, threadId, queue[0]))?.stored?.run);
  // Whoever has just cancelled a run, or has just ended the one before it, goes on with it.
  if (next?.cancel || (next?.served && host.serving)) return waitedMs(head) < logTiming(threads).graceMs;
  return next !== undefined && isReserved(host, threadId, head, next);
}
