import type { Locks } from "../../backend/backend.js";
import { now } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import type { Head, Lease } from "./head.js";

/** Fencing: throws unless the run with this token still holds the thread. */
export function requireLease(head: Head | null, token: string): Lease {
  if (head?.lease?.token === token) return head.lease;
  const message = "This run was stopped or taken over, or the thread was deleted, so it may no longer write.";
  throw new CheckpointError("lease_lost", message);
}

/** The fencing token of a write that is no part of a run, and that must not come between the steps of one. */
export const NO_RUN: string = "none";

export function renewLease(head: Head, token: string): void {
  if (token !== NO_RUN) head.lease = { ...requireLease(head, token), renewedAt: now() };
  else if ((head.lease?.token ?? head.lease?.since) !== undefined)
    throw new CheckpointError("thread_busy", "A run holds it. Wait for that, or stop it.");
}

/** How long a stored lease has left. A lease that a lock backs has no time of its own. */
export function leaseLeftMs({ lease }: Head): number {
  if (lease?.token === undefined) return 0;
  const age = now() - lease.renewedAt;
  // A lease from far in the future predates a clock that was set back. A live holder would have renewed it since.
  return Math.abs(age) >= lease.ttlMs ? 0 : lease.ttlMs - age;
}

/** Whether a run holds the thread and is alive. */
export async function isRunning(locks: Locks | undefined, threadId: string, head: Head): Promise<boolean> {
  if (head.lease?.token === undefined) return false;
  return head.lease.ttlMs === 0 ? ((await locks?.isHeld(threadId)) ?? false) : leaseLeftMs(head) > 0;
}

/** Records that the lease's run has put a root checkpoint. Only the run's own commits can show that it took its input. */
export function advanceInput(head: Head, checkpointId: string, holdsInput: boolean): void {
  const { lease } = head;
  if (lease?.pendingInput === undefined || lease.pendingInput === checkpointId) return;
  head.lease = { ...lease, pendingInput: lease.pendingInput === true && holdsInput ? checkpointId : undefined };
}

/** Notes a change that a rollback of the current run would not take back by the short way. */
export function loseTrack(head: Head): void {
  head.lease &&= { ...head.lease, firstBlob: undefined };
}
