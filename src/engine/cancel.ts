import { type Cancel, changeRuns, localHolds, type Run, type RunChange } from "../runs/index.js";
import type { ThreadContext } from "./context.js";
import { isLeftForReader } from "./turns.js";

// A cancel is one stored request. The run's holder completes it, or else whoever takes the thread next.

/** `byNewRun` says that another run's strategy cancels it, and not a caller who names it. */
export function applyCancel(
  { threads }: ThreadContext,
  change: RunChange,
  run: Run,
  cancel: Cancel,
  byNewRun: boolean,
): Run {
  // Enqueued input is dropped if its run is cancelled by name, or is in a server's queue, which its client can see.
  // To its user, any other message has been sent, so it stays in the history.
  // That includes one which only waits for its reader's request to start it.
  const keepsInput = run.strategy !== "enqueue" || isLeftForReader(run) || (byNewRun && !run.served);
  const cancelled = change.apply(run, { type: "cancel", cancel, keepsInput });
  // The thread is taken at once from a holder that gets no notice of the cancel, unless it has streamed words to save.
  const token = change.tx.head.lease?.token ?? "";
  const wouldHear =
    threads.backend.notices !== undefined || localHolds(threads).get(change.tx.threadId)?.token === token;
  if (run.phase === "running" && run.output === "value" && !wouldHear) change.holder = null;
  return cancelled;
}

/** Stores the cancel of the unfinished runs that `picks` chooses, and resolves to their records. */
export function storeCancel(thread: ThreadContext, picks: (run: Run) => boolean, cancel: Cancel): Promise<Run[]> {
  return thread.threads.mutate(thread.threadId, (tx) =>
    changeRuns(tx, (change) => {
      const chosen = change.unfinished.filter(picks);
      const cancelled = chosen.map((run) => applyCancel(thread, change, run, cancel, false));
      if (cancelled.every((run, i) => run === chosen[i])) tx.abandon();
      return cancelled;
    }),
  );
}

/** Takes the thread from a holder that has not answered a cancel, unless the thread has changed since. */
export function revoke({ threads, threadId }: ThreadContext, commits: number): Promise<void> {
  return threads.mutate(threadId, (tx) =>
    changeRuns(tx, (change) => {
      change.holder = null;
      if (tx.snapshot?.head.commits !== commits) tx.abandon();
    }),
  );
}
