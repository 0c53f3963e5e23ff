import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { hashOf, resolvePending } from "../codec/data.js";
import type { SaverCore } from "../langgraph/core.js";
import { loadTuple } from "../langgraph/tuples.js";
import { readRun, type RunChange, type RunNote, type StoredRun } from "../runs/record.js";
import type { Head } from "../threads/index.js";
import { type Answer, finishedTasks, type Interrupt, questionsOf } from "./answers.js";
import { atBreakpoint, type BreakpointState } from "./breakpoints.js";
import { type Graph, tasksAfter } from "./graph.js";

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
  /** The questions that wait for an answer. */
  readonly interrupts: readonly Interrupt[];
  /** Why the run has `failed`. */
  readonly error?: { readonly name: string; readonly message: string };
}

/** A graph on one thread of its saver. */
export interface RunContext extends SaverCore {
  readonly graph: Graph;
  readonly saver: BaseCheckpointSaver;
  readonly threadId: string;
}

/** What a run was asked to do, stored before it starts. */
export interface Intent extends BreakpointState {
  /** New input, which counts as taken once the thread's last checkpoint is no longer `after`. */
  readonly start?: { readonly input: unknown; readonly from: object; readonly after: string | undefined } | undefined;
  readonly answers: readonly Answer[];
}

/** How a call leaves the thread. Without an intent, the stored one stays. */
export interface Outcome {
  readonly intent?: Intent | undefined;
  readonly note?: RunNote | undefined;
}

export async function encodeOutcome({ values }: RunContext, { intent, note }: Outcome): Promise<RunChange> {
  if (!intent) return { note };
  const empty = !intent.start && !intent.breakpoints && !intent.passed && intent.answers.length === 0;
  return { note, intent: empty ? null : await resolvePending(values.dump(intent, "input")) };
}

/** Everything that is known of a thread at one moment. */
export interface RunState {
  readonly status: ThreadStatus;
  readonly head: Head | undefined;
  readonly note: RunNote;
  /** What is left to do of the stored intent. */
  readonly intent: Intent;
  /** Changes whenever a step or a task ends. */
  readonly progress: number;
}

export async function readRunState(
  context: RunContext,
  self?: { locked?: boolean; token?: string },
): Promise<RunState> {
  return runStateOf(context, await readRun(context.threads, context.threadId, self));
}

export async function runStateOf(context: RunContext, run: StoredRun | undefined): Promise<RunState> {
  const { values, threadId } = context;
  if (!run || run.busy) {
    const status = { state: run ? "running" : "empty", interrupts: [] } as const;
    return { status, head: run?.head, note: {}, intent: { answers: [] }, progress: 0 };
  }
  const { head, note } = run;
  const tuple = run.tuple && (await loadTuple(values, threadId, run.tuple));
  const [stored] = (await values.load([run.intent])) as [Intent | undefined];
  const writes = tuple?.pendingWrites ?? [];
  const finished = finishedTasks(writes);
  const questions = questionsOf(writes);
  const intent: Intent = {
    ...stored,
    start: stored?.start?.after === head.history.latest ? stored?.start : undefined,
    answers: stored?.answers.filter(({ id }) => questions.some(({ question }) => question.id === id)) ?? [],
  };
  // Input that is yet to be taken abandons the questions.
  const open = intent.start
    ? []
    : questions.filter(({ question }) => intent.answers.every(({ id }) => id !== question.id));
  const interrupts = [...new Map(open.map(({ question }) => [question.id, question])).values()];
  const tasks = tuple ? await tasksAfter(context.graph, tuple) : [];
  const unfinished = tasks.filter(({ id }) => !finished.has(id));

  const stateOf = async (): Promise<Pick<ThreadStatus, "state" | "error">> => {
    if (!intent.start && tasks.length === 0) return { state: tuple ? "idle" : "empty" };
    if (head.lease?.token !== undefined) {
      // A run that died after asking had nothing left to do.
      const onlyWaits =
        intent.answers.length === 0 && unfinished.every(({ id }) => open.some(({ taskId }) => taskId === id));
      if (interrupts.length > 0 && onlyWaits) return { state: "interrupted" };
      return { state: !intent.start && (await atBreakpoint(context, intent)) ? "paused" : "crashed" };
    }
    if (note.outcome && note.at === head.history.latest)
      return { state: note.outcome, ...(note.error && { error: note.error }) };
    if (interrupts.length > 0) return { state: "interrupted" };
    // With no note, the thread was last run without durableThread, or is a copy. An old error may be all there is.
    const error = head.lease ? undefined : (unfinished.find((task) => task.error)?.error as ThreadStatus["error"]);
    return error ? { state: "failed", error } : { state: "paused" };
  };
  const progress = hashOf(`${head.history.topRank?.anchor} ${head.history.topRank?.offset} ${finished.size}`) >>> 0;
  return { status: { ...(await stateOf()), interrupts }, head, note, intent, progress };
}
