import { type Revocation, revokeRun } from "../../runs/lock.js";
import type { ThreadStore } from "../../threads/index.js";
import { liveRunsOf } from "./live.js";

/** Revokes a thread's run. Its log is flushed first, since a run that has lost the thread cannot store its words. */
export async function flushAndRevoke(threads: ThreadStore, threadId: string, revocation: Revocation): Promise<boolean> {
  await liveRunsOf(threads)
    .log(threadId)
    ?.flush()
    .catch(() => {});
  return revokeRun(threads, threadId, revocation);
}
