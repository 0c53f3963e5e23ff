import { now } from "../base/clock.js";
import { hasCode } from "../base/errors.js";
import {
  hasUnfinished,
  Hold,
  isResting,
  localHolds,
  logTiming,
  type Note,
  noteOf,
  readRun,
  watchHead,
} from "../runs/index.js";
import { type Head, isRunning } from "../threads/index.js";
import { revoke } from "./cancel.js";
import { type Claim, claim } from "./claim.js";
import { execute, type Job, type Result } from "./execute/execute.js";
import type { Host } from "./host.js";
import type { Caller } from "./takeover.js";
import { isReserved } from "./turns.js";

// The one loop that moves a thread's runs on. Submitting, cancelling and recovering differ only in when they leave it.

/** Tries to take the thread. A job comes with its hold, which `runJob` lets go of. */
export async function tryClaim(host: Host, threadId: string, caller: Caller, seen?: Head): Promise<Claim> {
  const hold = new Hold(host.thread(threadId).threads, threadId, host.leaseMs);
  let claimed: Claim | undefined;
  try {
    return (claimed = await claim(host, threadId, caller, hold, seen));
  } finally {
    if (typeof claimed !== "object") await hold.close();
  }
}

export async function runJob(host: Host, job: Job, signal: AbortSignal | undefined): Promise<Result> {
  const { hold } = job;
  const abort = (): void => hold.abort(signal?.reason);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  host.onChange();
  const result = await execute(job);
  signal?.removeEventListener("abort", abort);
  await hold.close();
  host.onChange();
  if (result.thrown && result.ending?.run.outcome === "failed") host.serving?.onFailure(result.thrown.error);
  host.report(job.context.threadId);
  if (result.cleanup) host.serving?.keepAlive(result.cleanup);
  return result;
}

interface Goal {
  /** Whether the caller has what it came for. */
  readonly isDone: (note: Note, head: Head) => boolean;
  /** Whether it waits while another process has the thread, or leaves. */
  readonly waits: boolean;
  /** Called when the caller's own run has left the queue. */
  readonly onTurn?: (() => void) | undefined;
}

/** `ran` is the last run whose graph the caller has run. `isBusy` says that it left because another has the thread. */
export interface Worked {
  readonly ran?: Result | undefined;
  readonly isOwn?: boolean;
  readonly isBusy?: boolean;
  readonly isLeft?: boolean;
}

async function isFree(host: Host, threadId: string, head: Head, { own }: Caller): Promise<boolean> {
  const { threads } = host.thread(threadId);
  const { run, queue } = noteOf(threadId, head);
  if (head.lease?.token !== undefined) return !(await isRunning(threads.backend.locks, threadId, head));
  if (run || queue[0] === undefined || queue[0] === own?.run?.number) return true;
  const first = (await readRun(threads, threadId, queue[0]))?.stored?.run;
  return !first || !(await isReserved(host, threadId, head, first));
}

/** A holder on the same saver is only slow, not frozen, and a takeover would lose the words that it has streamed. */
const OWN_HOLDER_PATIENCE = 10;

/** Takes the thread from a holder that leaves a cancel unanswered, as a frozen tab or a dead isolate does. */
function cancelDeadline(host: Host, threadId: string): (head: Head) => Promise<void> {
  const thread = host.thread(threadId);
  let patienceMs = logTiming(thread.threads).graceMs;
  let seen: { readonly commits: number; readonly time: number } | undefined;
  return async ({ commits, lease }) => {
    if (seen?.commits !== commits) seen = { commits, time: now() };
    const isOwn = localHolds(thread.threads).get(threadId)?.token === lease?.token;
    if (Math.abs(now() - seen.time) < patienceMs * (isOwn ? OWN_HOLDER_PATIENCE : 1)) return;
    // Otherwise two callers on a slow store could take the thread from each other for ever.
    patienceMs *= 2;
    await revoke(thread, commits);
  };
}

/** Does the work that stands on a thread, whenever nobody else is doing it, until the goal is met. */
export async function work(host: Host, threadId: string, caller: Caller, goal: Goal): Promise<Worked> {
  const { threads } = host.thread(threadId);
  const { own, signal } = caller;
  const enforceCancel = cancelDeadline(host, threadId);
  let ran: Result | undefined;
  watching: for (;;) {
    for await (const head of watchHead(threads, threadId, signal)) {
      const note = noteOf(threadId, head);
      if (!head || !hasUnfinished(threadId, head) || goal.isDone(note, head)) return { ran };
      if (isResting(threadId, head)) {
        if (goal.waits && (!own?.run || note.queue.includes(own.run.number))) continue;
        return { ran };
      }
      if (own?.run && !note.queue.includes(own.run.number)) goal.onTurn?.();
      const claimed = (await isFree(host, threadId, head, caller))
        ? await tryClaim(host, threadId, caller, head)
        : "busy";
      if (claimed === "left") return { isLeft: true };
      if (typeof claimed === "object") {
        const isOwn = claimed.hold.run.id === own?.fields.id;
        if (isOwn) goal.onTurn?.();
        const isCancelled = claimed.hold.run.cancel !== undefined;
        const result = await runJob(host, claimed, signal);
        if (isOwn) return { ran: result, isOwn };
        if (!isCancelled) ran = result;
        // The run still has the thread if its end could not be stored, and taking it again would fail again.
        if (!result.ending && !result.isWaiting && !hasCode(result.thrown?.error, "lease_lost", "aborted")) {
          if (result.thrown) throw result.thrown.error;
          if (!goal.waits) return { ran };
        }
      }
      if (claimed !== "busy") continue watching;
      if (note.run?.cancel && head.lease?.token !== undefined) await enforceCancel(head);
      else if (!goal.waits) return { ran, isBusy: true };
    }
  }
}
