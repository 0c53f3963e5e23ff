import { hashOf } from "../../codec/data.js";
import type { RunNote } from "../../runs/note.js";
import { readRun, type ReadRunOptions, type StoredRun } from "../../runs/record.js";
import type { StoredHead } from "../../threads/index.js";
import type { RunContext } from "../graph.js";
import { atBreakpoint } from "./breakpoints.js";
import { decodeIntent, type Intent } from "./intent.js";
import { type Interrupt, type Step, stepOf } from "./steps.js";

/**
 * - `empty`: it has no checkpoint.
 * - `idle`: its last run came to an end.
 * - `running`: a run holds it, here or elsewhere.
 * - `crashed`: its run died. `recover()` continues it.
 * - `interrupted`: it waits for `answer()`.
 * - `paused`: it stands at a breakpoint, or was left unfinished by other means. `resume()` continues it.
 * - `stopped`, `failed`: its run was aborted, or threw. `resume()` continues it.
 */
export type ThreadState = "empty" | "idle" | "running" | "crashed" | "interrupted" | "paused" | "stopped" | "failed";

export interface ThreadStatus {
  readonly state: ThreadState;
  /** The interrupts that wait for an answer. */
  readonly interrupts: readonly Interrupt[];
  /** Why the run has `failed`. */
  readonly error?: { readonly name: string; readonly message: string };
}

/** Everything that is known of a thread at one moment. */
export interface RunState {
  readonly status: ThreadStatus;
  /** The state of the run itself, leaving aside any input that is queued behind it. */
  readonly ownState: ThreadState;
  readonly head: StoredHead | undefined;
  readonly root: Step | undefined;
  readonly note: RunNote;
  /** What is left to do of the stored intent. */
  readonly intent: Intent;
  /** Changes whenever a step or a task ends. */
  readonly progress: number;
}

export async function readRunState(context: RunContext, options?: ReadRunOptions): Promise<RunState> {
  return runStateOf(context, await readRun(context.threads, context.threadId, options));
}

/** Whether every unfinished task of a step waits for an answer that has not been given. */
export function onlyWaits(root: Step | undefined, { start, answers }: Intent): boolean {
  if (!root || start || answers.length > 0 || root.interrupts.length === 0) return false;
  return root.tasks.every(({ id }) => root.finished.has(id) || root.interrupts.some(({ taskId }) => taskId === id));
}

export async function runStateOf(context: RunContext, run: StoredRun | undefined): Promise<RunState> {
  if (!run || run.busy) {
    const state = run ? "running" : "empty";
    const status = { state, interrupts: [] } as const;
    return {
      status,
      ownState: state,
      head: run?.head,
      root: undefined,
      note: {},
      intent: { answers: [] },
      progress: 0,
    };
  }
  const { head, note } = run;
  const root = run.tuple && (await stepOf(context, run.tuple, context.graph));
  const intent = await decodeIntent(context, run, root);
  // A run that is being closed has work left, even if its graph has none.
  const isQueued = intent.queued?.[0] !== undefined || intent.superseded === true;
  const isHeld = head.lease?.token !== undefined;
  // Input that has yet to be taken makes the interrupts obsolete.
  const raised = intent.start || isQueued ? [] : (root?.interrupts.map(({ interrupt }) => interrupt) ?? []);
  const open = raised.filter(({ id }) => intent.answers.every((answer) => answer.id !== id));
  const interrupts = [...new Map(open.map((interrupt) => [interrupt.id, interrupt])).values()];
  const recorded = note.outcome && { state: note.outcome, ...(note.error && { error: note.error }) };

  const ownStatus = async (): Promise<Pick<ThreadStatus, "state" | "error">> => {
    if (!intent.start && !root?.tasks.length) return { state: root ? "idle" : "empty" };
    if (isHeld) {
      // A run that died after its last task had raised an interrupt had nothing left to do.
      if (onlyWaits(root, intent)) return { state: "interrupted" };
      return { state: !intent.start && (await atBreakpoint(context, root, intent)) ? "paused" : "crashed" };
    }
    if (recorded && note.at === head.history.latest) return recorded;
    if (interrupts.length > 0) return { state: "interrupted" };
    // With no lease, the thread was last run without durableThread, or is a copy. A task's error may be all there is.
    const failed = head.lease ? undefined : root?.tasks.find(({ id, error }) => error && !root.finished.has(id));
    return failed ? { state: "failed", error: failed.error as ThreadStatus["error"] } : { state: "paused" };
  };
  const own = await ownStatus();
  const status = !isQueued
    ? own
    : isHeld
      ? ({ state: "crashed" } as const)
      : (recorded ?? ({ state: "paused" } as const));
  const { topRank } = head.history;
  const progress = hashOf(`${topRank?.anchor} ${topRank?.offset} ${root?.finished.size ?? 0}`) >>> 0;
  return { status: { ...status, interrupts }, ownState: own.state, head, root, note, intent, progress };
}
