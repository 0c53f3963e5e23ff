import { hasCode } from "../../base/errors.js";
import { migrate } from "../../langgraph/migrate.js";
import type { EdgeSaver } from "../../langgraph/saver.js";

export const CLASH: string =
  "The target has another history under this id, which was left as it is. Import into another file or scope.";

/** Adds what the target lacks of a thread. Resolves to `false` if the two have different histories. */
export async function deliver(
  scratch: EdgeSaver,
  target: EdgeSaver,
  threadId: string,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    await migrate(scratch, target, { threadIds: [threadId], signal });
    return true;
  } catch (error) {
    if (hasCode(error, "thread_exists")) return false;
    throw error;
  }
}
