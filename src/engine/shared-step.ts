import { claimStep, stepAfter } from "../langgraph/shared-step.js";
import type { ClaimOutcome } from "../threads/index.js";
import type { RunContext } from "./context.js";
import type { GraphState } from "./state/status.js";

/** Claims the unfinished work of a thread, which other stores may have too. The caller has the thread's lock, if any. */
export async function claimWork(
  context: RunContext,
  { head, root, plan }: GraphState,
  signal: AbortSignal | undefined,
): Promise<ClaimOutcome> {
  const { threadId, threads, records } = context;
  // Input that no step has taken replaces the work before it.
  const input = plan.behind?.at(-1) ?? plan.start;
  if (!records.format?.role || !head || !(input ?? root?.tasks.length)) return "granted";
  const commit = input?.commit ?? 0;
  const step =
    root && !input
      ? await stepAfter(context, threadId, root.stored, root.tuple)
      : { threadId, step: `input ${commit}`, commit };
  return claimStep(context, head, { ...step, signal, isLocked: threads.backend.locks !== undefined });
}
