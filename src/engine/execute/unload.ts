import { ToolMessage } from "@langchain/core/messages";
import { ERROR, type PendingWrite } from "@langchain/langgraph-checkpoint";
import { untilAborted } from "../../base/backoff.js";
import { CheckpointError } from "../../base/errors.js";
import { isToolError } from "../../pregel/index.js";
import type { Hold } from "../../runs/index.js";

/** A step may itself start a download and then fail, and must not be repeated for ever. */
export const MAX_REPEATS: number = 3;

/** Whether a task has thrown, or has done nothing but call tools that failed. One that succeeded must not run again. */
function showsFailure([channel, value]: PendingWrite): boolean {
  const results = [value].flat();
  return (
    channel === ERROR ||
    (results.length > 0 && results.every((each) => ToolMessage.isInstance(each) && isToolError(each)))
  );
}

/**
 * A browser may fail the requests of a page that is being left, long before the next page arrives. An agent would hand
 * such an error to its model as a tool's result. So an attempt that fails then stores no more, and is made again.
 */
export class UnloadGuard {
  /** Whether the attempt has met a failure that may be the browser's doing. */
  #isTripped = false;
  readonly #hold: Hold;

  constructor(hold: Hold) {
    this.#hold = hold;
  }

  /** Throws for what must not be stored. It is given a task's writes, or nothing for a checkpoint. */
  readonly check = (writes?: readonly PendingWrite[]): void => {
    if (!this.#isTripped && !this.#hold.unloading) return;
    // The work of a task that has succeeded is kept, so that it is not done twice.
    if (writes ? !writes.some(showsFailure) : !this.#isTripped) return;
    this.#isTripped = true;
    throw new CheckpointError("aborted", "A step failed while the page was being left.");
  };

  /** Whether the failed attempt should be made again. If the page goes meanwhile, the next one recovers the run. */
  async excusesFailure(signal: AbortSignal): Promise<boolean> {
    const { unloading } = this.#hold;
    if (unloading) await untilAborted(unloading, signal);
    return unloading !== undefined || this.#isTripped;
  }
}
