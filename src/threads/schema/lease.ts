import { now } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import type { Records } from "../../storage/storage.js";
import type { Head } from "./head.js";

/** Refuses a run that no longer holds the thread. One that does renews its lease with the same commit. */
export function renewLease(head: Pick<Head, "lease">, token: string): void {
  if (head.lease?.token !== token) {
    const message = "This run was stopped or taken over, or the thread was deleted, so it may no longer write.";
    throw new CheckpointError("lease_lost", message);
  }
  head.lease = { ...head.lease, renewedAt: now() };
}

/** How long a stored lease has left. One that a lock backs has none. */
export function leaseLeftMs({ lease }: Head): number {
  if (lease?.token === undefined) return 0;
  const age = now() - lease.renewedAt;
  // One from far in the future predates a clock that was set back. Had its holder lived, it would have renewed it.
  return Math.abs(age) >= lease.ttlMs ? 0 : lease.ttlMs - age;
}

/** Whether a run holds the thread, and is alive. */
export async function isRunning({ backend }: Records, threadId: string, head: Head): Promise<boolean> {
  if (head.lease?.token === undefined) return false;
  return head.lease.ttlMs === 0 ? ((await backend.locks?.isHeld(threadId)) ?? false) : leaseLeftMs(head) > 0;
}
