import { ITEMS_NOTICE } from "../../items/index.js";
import { isRunning, type ThreadStore } from "../../threads/index.js";
import type { Replica } from "../device/pass.js";
import type { Status } from "./status.js";
import { isReport } from "./tabs.js";
import { Timer } from "../timer.js";

/** How long the store must be quiet before its changes are sent, and the longest that a busy thread delays the others. */
const SETTLE_MS = 250;
const MAX_DELAY_MS = 5000;

export interface ChangeHooks {
  /** Whether a pass is under way. Most changes are then its own, so they are looked at when it has ended. */
  readonly isBusy: () => boolean;
  /** There is something to send. */
  readonly onReady: () => void;
}

/** Watches a store for changes that the hub lacks, and counts them in the status. Returns the function that stops it. */
export function watchChanges(threads: ThreadStore, replica: Replica, status: Status, hooks: ChangeHooks): () => void {
  const { notices, locks } = threads.backend;
  /** For each changed thread, whether it changed only during passes. */
  const changed = new Map<string, boolean>();
  let isStopped = false;

  /** Whether a pass has found work. Until then it may hang for a minute, and the status must show new changes. */
  const isMoving = (): boolean => status.facts.progress !== undefined;
  /** What a pass wrote to a thread that it failed on must not start the next one. */
  const hasFailed = (threadId: string): boolean =>
    status.facts.failed.some((cause) => (cause.threadId ?? ITEMS_NOTICE) === threadId);
  const count = async (): Promise<number> => {
    const counted = status.facts.commits;
    const waiting = await replica.countWaiting();
    if (!isStopped && !isMoving() && counted >= status.facts.counted) status.update({ waiting, counted });
    return waiting;
  };
  const anyIsFree = async (threadIds: string[]): Promise<boolean> => {
    for (const threadId of threadIds) {
      const head = threadId === ITEMS_NOTICE ? null : await threads.readHead(threadId);
      if (!head || !(await isRunning(locks, threadId, head))) return true;
    }
    return false;
  };
  const look = (): void => {
    deadline.clear();
    if (hooks.isBusy()) return settled.set(SETTLE_MS);
    settled.clear();
    const threadIds = [...changed].flatMap(([id, inPass]) => (inPass && hasFailed(id) ? [] : id));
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
    // The status must not say "synced" while the store settles.
    if ((!settled.isSet || status.snapshot.waiting === 0) && !isMoving()) void count().catch(() => {});
    changed.set(threadId, hooks.isBusy() && changed.get(threadId) !== false);
    settled.set(SETTLE_MS);
    if (!deadline.isSet) deadline.set(MAX_DELAY_MS);
  };
  const unlisten = notices?.listen(onChange);
  const unhook = threads.onCommit((threadId) => {
    if (threadId !== "") status.update({ commits: status.facts.commits + 1 });
    onChange(threadId);
  });
  void count().catch(() => {});
  return () => {
    isStopped = true;
    unlisten?.();
    unhook();
    settled.clear();
    deadline.clear();
  };
}
