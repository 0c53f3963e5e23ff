import type { StateSnapshot } from "@langchain/langgraph/web";
import { hashOf } from "../../codec/data.js";
import { loadTuple } from "../../langgraph/tuples.js";
import { missingNodeMessage, stateOf } from "../../pregel/index.js";
import { leftOf, type Note, type ReadOptions, readThread, type RunError, type StoredThread } from "../../runs/index.js";
import type { StoredHead } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import { atBreakpoint } from "./breakpoints.js";
import { NO_PLAN, type Plan, remainingPlan } from "./plan.js";
import { type Interrupt, missingNodesOf, type Step, stepOf } from "./steps.js";
import { isWait, type Pause } from "./waits.js";

/**
 * - `empty`: it has no checkpoint.
 * - `idle`: its last run came to an end.
 * - `running`: a run holds it, here or elsewhere.
 * - `waiting`: its run waits for a time or an event, and goes on by itself.
 * - `crashed`: its run died. `recover()` continues it.
 * - `interrupted`: it waits for `answer()`.
 * - `paused`: it stands at a breakpoint, or was left unfinished by other means. `resume()` continues it.
 * - `stopped`, `failed`: its run was aborted, or threw. `resume()` continues it.
 */
export type ThreadState =
  "empty" | "idle" | "running" | "waiting" | "crashed" | "interrupted" | "paused" | "stopped" | "failed";

export interface ThreadStatus {
  readonly state: ThreadState;
  /** The interrupts that wait for an answer. */
  readonly interrupts: readonly Interrupt[];
  /** Present if the graph stands at `sleep` or `waitForEvent`: the time at which each wait ends, and the event that ends it. */
  readonly waitingFor?: readonly { readonly until?: Date; readonly event?: string }[];
  /** Why the run has `failed`. */
  readonly error?: { readonly name: string; readonly message: string };
}

/** Everything that is known of a thread's graph at one moment. */
export interface GraphState {
  /** It leaves aside the runs that are queued, and any cancel. */
  readonly status: ThreadStatus;
  readonly head: StoredHead | undefined;
  readonly root: Step | undefined;
  /** What is left to do of the stored plan. */
  readonly plan: Plan;
  /** Changes whenever a step or a task ends. */
  readonly progress: number;
}

export const MISSING_NODE = "MissingNode";
export const CRASH_LOOP = "CrashLoop";

export function statusOf(state: ThreadState, error?: RunError): ThreadStatus {
  if (!error) return { state, interrupts: [] };
  // The code is for the server, which tells this package's errors from a node's by it. It is no part of the public shape.
  const shown = Object.defineProperty({ name: error.name, message: error.message }, "code", { value: error.code });
  return { state, interrupts: [], error: shown };
}

/** A run that starts by the clock never supersedes what a person, or another store, is yet to go on with. */
export function holdsSchedules({ state, interrupts }: ThreadStatus, note: Note | undefined): boolean {
  // A thread that has only been given messages by `updateState` reads as paused too.
  return interrupts.length > 0 || state === "waiting" || (state === "paused" && Boolean(note?.count));
}

/** The errors whose messages are this package's own, although they have no code. */
export function isOwnErrorName(name: unknown): boolean {
  return name === MISSING_NODE || name === CRASH_LOOP;
}

export async function readGraphState(context: RunContext, options?: ReadOptions): Promise<GraphState> {
  return graphStateOf(context, await readThread(context.threads, context.threadId, options));
}

/** Whether every unfinished task of a step waits for an answer that has not been given. */
export function onlyWaits(root: Step | undefined, { start, answers }: Plan): boolean {
  if (!root || start || answers.length > 0 || root.interrupts.length === 0) return false;
  return root.tasks.every(({ id }) => root.finished.has(id) || root.interrupts.some(({ taskId }) => taskId === id));
}

export function openInterrupts(root: Step | undefined, plan: Plan): Interrupt[] {
  return openPauses(root, plan).filter((pause) => !isWait(pause));
}

/** The interrupts that have no answer yet, with the waits among them. */
export function openPauses(root: Step | undefined, { start, behind, answers }: Plan): Pause[] {
  // Input that has yet to be taken makes the interrupts obsolete.
  const raised = start || behind?.length ? [] : (root?.interrupts.map(({ interrupt }) => interrupt) ?? []);
  const open = raised.filter(({ id }) => answers.every((answer) => answer.id !== id));
  return [...new Map(open.map((interrupt) => [interrupt.id, interrupt])).values()];
}

async function statusAt(
  context: RunContext,
  stored: StoredThread,
  root: Step | undefined,
  plan: Plan,
): Promise<ThreadStatus> {
  const { head, note } = stored;
  const hasInput = plan.start !== undefined || Boolean(plan.behind?.length);
  const [missing] = root && !hasInput ? await missingNodesOf(context, root) : [];
  if (missing !== undefined) {
    return statusOf("failed", { name: MISSING_NODE, message: missingNodeMessage(missing) });
  }
  const interrupts = openInterrupts(root, plan);
  const waitingFor = openPauses(root, plan)
    .flatMap(({ wait }) => wait ?? [])
    .map(({ until, event }) => ({ ...(until !== undefined && { until: new Date(until) }), ...(event && { event }) }));
  const isWaiting = waitingFor.length > 0 && interrupts.length === 0;
  const status = (state: ThreadState, error?: RunError): ThreadStatus => ({
    ...statusOf(state, error),
    interrupts,
    ...(waitingFor.length > 0 && { waitingFor }),
  });
  if (!hasInput && !root?.tasks.length) return status(root ? "idle" : "empty");
  if (note.run) {
    if (hasInput) return status("crashed");
    if (isWaiting && (note.run.phase === "waiting" || onlyWaits(root, plan))) return status("waiting");
    // A run that died after its last task had raised an interrupt had nothing left to do.
    if (onlyWaits(root, plan)) return status("interrupted");
    return status((await atBreakpoint(context, root, plan)) ? "paused" : "crashed");
  }
  const left = leftOf(context.threadId, head);
  if (left?.state) return status(left.state, left.error);
  if (interrupts.length > 0) return status("interrupted");
  // Its run is in another store, or this is a copy.
  if (isWaiting) return status("waiting");
  // With no lease, the thread was last run without durableThread, or is a copy. A task's error may be all there is.
  const failed = head.lease ? undefined : root?.tasks.find(({ id, error }) => error && !root.finished.has(id));
  return failed ? status("failed", failed.error as RunError) : status("paused");
}

/** A current run counts as crashed here, unless `stored` says that it is busy. */
export async function graphStateOf(context: RunContext, stored: StoredThread | undefined): Promise<GraphState> {
  if (!stored || stored.busy) {
    return {
      status: statusOf(stored ? "running" : "empty"),
      head: stored?.head,
      root: undefined,
      plan: NO_PLAN,
      progress: 0,
    };
  }
  const { head } = stored;
  const root = stored.tuple && (await stepOf(context, stored.tuple, context.graph));
  const plan = await remainingPlan(context, stored, root);
  const { topRank } = head.history;
  const progress = hashOf(`${topRank?.anchor} ${topRank?.offset} ${root?.finished.size ?? 0}`) >>> 0;
  return { status: await statusAt(context, stored, root, plan), head, root, plan, progress };
}

/** The graph's own snapshot of a state. It is handed the checkpoint, so that the two agree and that is read once. */
export async function snapshotOf(
  context: RunContext,
  { status, root }: GraphState,
  subgraphs: boolean,
): Promise<StateSnapshot> {
  const { graph, saver, values, threadId } = context;
  const tuple =
    status.state === "running"
      ? await saver.getTuple({ configurable: { thread_id: threadId } })
      : root && (root.tuple ?? (await loadTuple(values, threadId, root.stored)));
  return stateOf(graph, threadId, tuple, saver, subgraphs);
}
