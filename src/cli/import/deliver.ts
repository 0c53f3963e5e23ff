import { hasCode } from "../../base/errors.js";
import { coreOf } from "../../langgraph/core.js";
import { migrate } from "../../langgraph/migrate.js";
import type { EdgeSaver } from "../../langgraph/saver.js";

export const CLASH: string =
  "The target has another history under this id, which was left as it is. Import into another file or scope.";

/** The number of a thread's checkpoints, if the saver has that thread. */
export async function checkpointsIn(saver: EdgeSaver, threadId: string): Promise<number | undefined> {
  return (await coreOf(saver, "The saver").threads.getThread(threadId))?.head.history.count;
}

/**
 * Adds what the target lacks of a thread. One that it has deleted comes back only with `restores`. Resolves to `false` if
 * the two have different histories.
 */
export async function deliver(
  scratch: EdgeSaver,
  target: EdgeSaver,
  threadId: string,
  { signal, restores }: { signal: AbortSignal; restores: boolean },
): Promise<boolean> {
  try {
    await migrate(scratch, target, { threadIds: [threadId], signal });
    if (restores && !(await target.getThread(threadId)))
      await target.importThread(scratch.exportThread(threadId), { signal });
    return true;
  } catch (error) {
    if (hasCode(error, "thread_exists")) return false;
    throw error;
  }
}
