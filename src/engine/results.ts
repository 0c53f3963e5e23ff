import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { retryIfStale } from "../base/conflict.js";
import { CheckpointError, describeError } from "../base/errors.js";
import { loadTuple } from "../langgraph/tuples.js";
import { stateOf } from "../pregel/index.js";
import { type Outcome, readRun, type RunError } from "../runs/index.js";
import { readTuple } from "../threads/index.js";
import { load, type RunContext, type ThreadContext } from "./context.js";
import type { Ending } from "./events/live.js";
import { statusOf, type ThreadState, type ThreadStatus } from "./state/status.js";
import type { Interrupt } from "./state/steps.js";

// What a run that has ended gives its callers and readers. All of it comes from the run's own record.

const STATES: Record<Outcome, ThreadState> = {
  finished: "idle",
  interrupted: "interrupted",
  paused: "paused",
  failed: "failed",
  cancelled: "stopped",
  rolledBack: "stopped",
};

export const DELETED: RunError = {
  name: "CheckpointError",
  message: "The thread was deleted before the run had ended.",
  code: "thread_not_found",
};

/** Why a server would not start a run, in words that are meant for its client. */
export class Refusal extends Error {}

export function runErrorOf(error: unknown): RunError {
  const code = error instanceof CheckpointError ? error.code : error instanceof Refusal ? "refused" : undefined;
  return { ...describeError(error), ...(code && { code }) };
}

/** An error as a caller gets it whose run failed in another process. */
export function errorFrom({ name, message, code }: RunError, threadId?: string): Error {
  if (!code) return Object.assign(new Error(message), { name });
  return Object.assign(new CheckpointError(code, message, { threadId }), { message });
}

/** The record of a run that has ended, or `undefined` if its thread is deleted. */
export async function readEnding(
  { threads, threadId }: ThreadContext,
  { number, incarnation }: { readonly number: number; readonly incarnation: string | undefined },
): Promise<Ending | undefined> {
  const found = await readRun(threads, threadId, number);
  if (!found || found.head.incarnation !== incarnation) return undefined;
  if (found.stored) return { ...found.stored, head: found.head };
  throw new CheckpointError("conflict", "So many runs have followed this one that its record is no longer kept.", {
    threadId,
  });
}

export async function endStatusOf(context: ThreadContext, { run, interrupts }: Ending): Promise<ThreadStatus> {
  const status = statusOf(STATES[run.outcome as Outcome], run.error);
  return { ...status, interrupts: (await load<Interrupt[]>(context, interrupts)) ?? [] };
}

/** The state at a checkpoint, with its pending writes. */
function valuesAt(
  { graph, saver, threadId }: RunContext,
  tuple: CheckpointTuple | undefined,
): Promise<{ values: unknown }> {
  return stateOf(graph, threadId, tuple, saver).catch((error: unknown) => {
    // Writes that a reducer refuses are why a run fails, and are left out.
    if (!tuple?.pendingWrites?.length) throw error;
    return stateOf(graph, threadId, { ...tuple, pendingWrites: [] }, saver);
  });
}

export async function valuesNow(context: RunContext): Promise<unknown> {
  const latest = { configurable: { thread_id: context.threadId } };
  return (await retryIfStale(async () => valuesAt(context, await context.saver.getTuple(latest)))).values;
}

/** The state that a run left. There is none if it never started, or if a prune has taken its checkpoint. */
export async function valuesOf(context: RunContext, { run }: Ending): Promise<{ values: unknown } | undefined> {
  const { threads, values, threadId } = context;
  if (run.since === undefined) return undefined;
  if (run.checkpoint === undefined) return valuesAt(context, undefined);
  return retryIfStale(async () => {
    const stored = await threads.read(threadId, (snapshot) => readTuple(snapshot, "", run.checkpoint, run.until));
    return stored && valuesAt(context, await loadTuple(values, threadId, stored));
  });
}

/** As `valuesOf`, for a caller who wants the run's own result, and must not take another state for it. */
export async function resultOf(context: RunContext, ending: Ending): Promise<{ values: unknown }> {
  const { outcome, cancel, since } = ending.run;
  if (since === undefined && outcome === "finished" && ending.run.served) throw lostResult(context);
  if (since === undefined || cancel === "rollback" || outcome === "failed") return { values: {} };
  const result = await valuesOf(context, ending);
  if (!result) throw lostResult(context);
  return result;
}

function lostResult({ threadId }: ThreadContext): CheckpointError {
  const message = "This run's result is not kept: its checkpoint has been pruned, or it is from an earlier release.";
  return new CheckpointError("conflict", message, { threadId });
}
