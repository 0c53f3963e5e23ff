// Stores that sync can all show one unfinished step. Only the one that claims it may continue it, so its tools run once.
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { CheckpointError, type CheckpointErrorCode } from "../base/errors.js";
import { hasWorkLeft } from "../pregel/index.js";
import type { ClaimOutcome, Footing, Head, StepRequest, Tuple } from "../threads/index.js";
import { pausesIn } from "./approvals/recall.js";
import type { SaverCore } from "./core.js";
import { loadTuple } from "./tuples.js";

export function continuedElsewhere(code: CheckpointErrorCode): CheckpointError {
  return new CheckpointError(
    code,
    "It was answered or continued elsewhere. Sync brings the result. If none comes, send a new message.",
  );
}

/** The step that follows a root checkpoint. An `updateState` makes no new step, unless it forks or the step had ended. */
export async function stepAfter(
  core: Pick<SaverCore, "threads" | "values">,
  threadId: string,
  stored: Tuple,
  loaded?: CheckpointTuple,
): Promise<StepRequest> {
  const tuple = loaded ?? (await loadTuple(core.values, threadId, stored));
  const { id, parent, commit } = stored;
  if (parent && tuple.metadata?.source === "update" && pausesIn(tuple).length === 0) {
    const query = { ns: "", id: undefined, before: id, limit: 1, filter: undefined };
    const { value: previous } = await core.threads.listCheckpoints(threadId, query).next();
    // The parent has been pruned, so it may be as old as the thread.
    if (!previous || previous.id < parent) return { threadId, step: parent, commit: 1 };
    const before = await loadTuple(core.values, threadId, previous);
    if (previous.id === parent && hasWorkLeft(before)) return stepAfter(core, threadId, previous, before);
  }
  return { threadId, step: id, commit };
}

/** A grant holds only for a commit that expects `head`. */
export async function claimStep(
  { threads, records }: SaverCore,
  head: Head,
  request: StepRequest,
): Promise<ClaimOutcome> {
  const { claim, incarnation, sent } = head;
  if (records.format?.role === "hub")
    return claim?.step === request.step && claim.by !== incarnation ? "taken" : "granted";
  if (request.commit > sent) return "granted";
  if (threads.claimAtHub) return threads.claimAtHub({ ...request, seen: head.history });
  throw new CheckpointError(
    "offline",
    "Other devices have this step. Create a syncClient for this saver, to claim it.",
  );
}

/**
 * Claims the step that a plain run starts at, and notes that in the head, since such a run has no lease. Resolves to
 * `false` if the run must read the thread again, and throws if it may not continue the step.
 */
export async function claimForPlainRun(
  core: SaverCore,
  footing: Footing,
  stored: Tuple,
  start: CheckpointTuple,
): Promise<boolean> {
  const { threadId, seen: head, signal } = footing;
  if (!core.records.format?.role || stored.id !== head?.history.latest || !hasWorkLeft(start)) return true;
  const request = await stepAfter(core, threadId, stored, start);
  if ((await claimStep(core, head, { ...request, signal })) !== "granted") throw continuedElsewhere("conflict");
  return core.threads.keepClaim(footing, request.step);
}
