import { isRunning, type ThreadStore } from "../../threads/index.js";
import type { Replica } from "../device/pass.js";
import { isReport } from "./tabs.js";
import { Timer } from "../timer.js";

/** How long the store must be quiet before its changes are sent, and the longest that a busy thread delays the others. */
const SETTLE_MS = 250;
const MAX_DELAY_MS = 5000;

export interface ChangeHooks {
  /** Whether a pass is under way. Most changes are then its own, so they are looked at when it has ended. */
  readonly isBusy: () => boolean;
  /** Whether that pass has found work. Until then it may hang for a minute, and the status must show new changes. */
  readonly isMoving: () => boolean;
  /** Whether the last pass failed on this thread. What a pass wrote to such a thread must not start the next one. */
  readonly hasFailed: (threadId: string) => boolean;
  readonly onCount: (waiting: number) => void;
  /** There is something to send. */
  readonly onReady: () => void;
}

/** Watches a store for changes that the hub lacks. Returns the function that stops it. */
export function watchChanges(threads: ThreadStore, replica: Replica, hooks: ChangeHooks): () => void {
  const { notices, locks } = threads.backend;
  /** For each changed thread, whether it changed only during passes. */
  const changed = new Map<string, boolean>();
  let isStopped = false;

  const count = async (): Promise<number> => {
    const waiting = await replica.countWaiting();
    if (!isStopped && !hooks.isMoving()) hooks.onCount(waiting);
    return waiting;
  };
  const anyIsFree = async (threadIds: string[]): Promise<boolean> => {
    for (const threadId of threadIds) {
      const head = await threads.readHead(threadId);
      if (!head || !(await isRunning(locks, threadId, head))) return true;
    }
    return false;
  };
  const look = (): void => {
    deadline.clear();
    if (hooks.isBusy()) return settled.set(SETTLE_MS);
    settled.clear();
    const threadIds = [...changed].flatMap(([id, inPass]) => (inPass && hooks.hasFailed(id) ? [] : id));
    changed.clear();
    void count()
      .then((waiting) => waiting > 0 && anyIsFree(threadIds))
      // A store that cannot be read is left to a pass, which reports the error.
      .catch(() => true)
      .then((isReady) => isReady && !isStopped && hooks.onReady());
  };
  const [settled, deadline] = [new Timer(look), new Timer(look)];

  const onChange = (threadId: string): void => {
    if (threadId === "" || isReport(threadId)) return;
    // The first change is counted at once, so that the status does not say "synced" while the store settles.
    if (!settled.isSet && !hooks.isMoving()) void count().catch(() => {});
    changed.set(threadId, hooks.isBusy() && changed.get(threadId) !== false);
    settled.set(SETTLE_MS);
    if (!deadline.isSet) deadline.set(MAX_DELAY_MS);
  };
  const unlisten = notices ? notices.listen(onChange) : threads.onCommit(onChange);
  void count().catch(() => {});
  return () => {
    isStopped = true;
    unlisten();
    settled.clear();
    deadline.clear();
  };
}
