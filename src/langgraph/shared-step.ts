// Stores that sync can all show one unfinished step. Only the one that claims it may continue it, so its tools run once.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { CheckpointError, type CheckpointErrorCode } from "../base/errors.js";
import { hasWorkLeft } from "../pregel/index.js";
import type { ClaimOutcome, Head, StepRequest, Tuple } from "../threads/index.js";
import { beforeUpdates } from "./approvals/recall.js";
import type { SaverCore } from "./core.js";
import { checkpointIdOf, loadTuple } from "./tuples.js";

export function continuedElsewhere(code: CheckpointErrorCode): CheckpointError {
  return new CheckpointError(code, "It was answered or continued elsewhere. Sync brings the result.");
}

/** The step that follows a root checkpoint. It stays the same across an `updateState` that leaves its tasks. */
export async function stepAfter(
  { threads, values }: SaverCore,
  threadId: string,
  stored: Tuple,
  loaded?: CheckpointTuple,
): Promise<StepRequest> {
  const commits = new Map([[stored.id, stored.commit]]);
  const getTuple = async (config: RunnableConfig): Promise<CheckpointTuple | undefined> => {
    const parent = await threads.getCheckpoint(threadId, "", checkpointIdOf(config));
    if (parent) commits.set(parent.id, parent.commit);
    return parent && loadTuple(values, threadId, parent);
  };
  const { id } = (await beforeUpdates({ getTuple }, loaded ?? (await loadTuple(values, threadId, stored)))).checkpoint;
  return { threadId, step: id, commit: commits.get(id) as number };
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
  if (threads.claimAtHub) return threads.claimAtHub(request);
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
  threadId: string,
  [head, stored, start]: readonly [Head | undefined, Tuple, CheckpointTuple],
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (!core.records.format?.role || stored.id !== head?.history.latest || !hasWorkLeft(start)) return true;
  const request = await stepAfter(core, threadId, stored, start);
  if ((await claimStep(core, head, { ...request, signal })) !== "granted") throw continuedElsewhere("conflict");
  return core.threads.mutate(threadId, (tx) => {
    const { incarnation: by, commits: commit } = tx.head;
    const isSame = by === head.incarnation && commit === head.commits + 1;
    tx.head.claim = { by, step: request.step, commit };
    if (!isSame) tx.abandon();
    return isSame;
  });
}
