import { START } from "@langchain/langgraph/web";
import type { Checkpoint, PendingWrite } from "@langchain/langgraph-checkpoint";
import { now } from "../../base/clock.js";
import { hasCode, isStoreFailure } from "../../base/errors.js";
import type { Data } from "../../codec/data.js";
import { loadTuple } from "../../langgraph/tuples.js";
import { asCallerWrites, hasUniqueInterruptIds, inputWrites, isAtEnd, stateOf } from "../../pregel/index.js";
import {
  changeRuns,
  noteOf,
  readPlan,
  readRun,
  returnEvents,
  type Cancel,
  isRefusedContent,
  schemaErrorIn,
  type Outcome,
  type Run,
  type RunChange,
  type RunError,
} from "../../runs/index.js";
import { rollBack, type Transaction } from "../../threads/index.js";
import { dump, load, type RunContext, type ThreadContext } from "../context.js";
import { stoppedReply, type Words } from "../events/drafts.js";
import type { Ending } from "../events/live.js";
import { lastingPart, type RunRequest } from "../request.js";
import { runErrorOf } from "../results.js";
import { refuseRepeatedIds, untaken } from "../state/answers.js";
import { checkWrites, planCallerWrites } from "../state/caller-writes.js";
import { chatAwaitingReply, listsOf } from "../state/conversation.js";
import {
  type CallerWrites,
  dumpPlan,
  forksOf,
  leftoverOf,
  loadPlan,
  NO_PLAN,
  type Plan,
  planStep,
} from "../state/plan.js";
import { type GraphState, MISSING_NODE, onlyWaits, openInterrupts, openPauses } from "../state/status.js";
import { currentSteps, type Interrupt, type Step } from "../state/steps.js";
import { dueOf, isTimed } from "../state/waits.js";
import { type Execution, ownState } from "./attempts.js";
import { closeEarlierWork, closeWork } from "./close.js";

// How a run that has had the thread ends: its outcome, and what it leaves on the thread.

export interface End {
  /** With `waiting`, it does not end, but lets go of the thread. */
  readonly outcome: Outcome | "waiting";
  /** Set if time or an event can answer an interrupt: when the first is due, and whether any waits for an event. */
  readonly timed?: { readonly due: number | undefined; readonly listens: boolean } | undefined;
  readonly error?: RunError | undefined;
  readonly interrupts?: readonly Interrupt[];
  /** The strongest cancel that this ending satisfies. Default: `stop`. */
  readonly completes?: Cancel;
  /** What is left for a later run, and the writes by the caller that go with it. */
  readonly plan: Plan;
  readonly writes?: CallerWrites | undefined;
  /** How the thread then reads, if the graph has work left. With `unchanged`, the run has left no trace. */
  readonly leaves?: "stopped" | "failed" | "unchanged" | undefined;
}

/** Gives the step that ends a run. The step returns nothing if a cancel must be completed first. */
export async function endStep(
  context: RunContext,
  run: Run,
  end: End,
): Promise<(change: RunChange) => Ending | undefined> {
  const interrupts = end.interrupts?.length ? await dump(context, end.interrupts, "interrupts") : undefined;
  const head = forksOf(end.plan).length > 0 ? await context.threads.readHead(context.threadId) : undefined;
  const again = end.timed && end.outcome !== "waiting" ? await takenOverFrom(context, run) : end.plan.again;
  const storePlan = await planStep(context, { ...end.plan, again, leftAt: head?.history.latest }, [end.writes]);
  return (change) => {
    const ending = applyEnd(change, run, end, interrupts);
    if (ending) storePlan(change);
    return ending;
  };
}

async function takenOverFrom(context: RunContext, { number }: Run): Promise<Plan["again"]> {
  const found = await readRun(context.threads, context.threadId, number);
  const request = (await load<RunRequest>(context, found?.request)) ?? {};
  const { extra } = (context.values.revive(found?.stored?.details) ?? {}) as { extra?: object };
  return { request: lastingPart({ ...request, onUnfinished: "reject" }), extra };
}

function applyEnd(change: RunChange, run: Run, end: Omit<End, "plan">, interrupts?: Data): Ending | undefined {
  const { outcome, error, completes = "stop", leaves } = end;
  const { head } = change.tx;
  const at = head.history.latest;
  // An event may be there already. Whoever finds the wait due looks for it.
  const timed = end.timed && { due: end.timed.listens && change.note.inbox?.count ? now() : end.timed.due };
  if (outcome === "waiting") {
    const waiting = change.apply(run, { type: "wait", due: timed?.due });
    return waiting.phase === "waiting" ? { run: waiting, head } : undefined;
  }
  const ended = change.apply(
    run,
    { type: "end", outcome, error, checkpoint: at, until: head.commits, completes },
    interrupts,
  );
  if (ended.phase !== "ended") return undefined;
  if (leaves !== "unchanged") {
    change.note = { ...change.note, left: { at, graph: run.graph, state: leaves, error: leaves && error, timed } };
  }
  return { run: ended, interrupts, head };
}

/**
 * Ends a stopped run that has lost its holder, if it has shown no words. That needs neither the graph nor the state,
 * which spares a distant caller six round trips. Resolves to whether the run has ended.
 */
export function endSilentStop(thread: ThreadContext, id: string): Promise<boolean> {
  return thread.threads.mutate(thread.threadId, (tx) =>
    changeRuns(tx, async (change) => {
      const { current: run } = change;
      const { lease } = tx.head;
      if (!tx.snapshot || run?.id !== id || run.cancel !== "stop" || run.output !== "value" || lease?.token) {
        tx.abandon();
        return false;
      }
      const stored = change.note.hasPlan ? await readPlan(tx.snapshot, tx.snapshot.head.commits) : undefined;
      const left = leftoverOf(await loadPlan(thread, stored));
      const plan = await dumpPlan(thread, {
        ...left,
        leftAt: lease?.forks?.length ? tx.head.history.latest : undefined,
      });
      applyEnd(change, run, STOPPED);
      change.setPlan(plan, lease?.pendingInput, lease?.forks);
      return true;
    }),
  );
}

const STOPPED = { outcome: "cancelled", leaves: "stopped" } as const;
export const FINISHED: End = { outcome: "finished", completes: "close", plan: NO_PLAN };

/** The end of a run whose graph has stopped by itself: at its end, at an interrupt or at a breakpoint. */
function endAtRest({ root, plan }: GraphState): End {
  if (!root?.tasks.length) return FINISHED;
  // An interrupt still shows after its answer if a subgraph has since stopped at a breakpoint. It must stay answered.
  const left = { answers: plan.answers };
  const interrupts = openInterrupts(root, left);
  const pauses = openPauses(root, left).filter(isTimed);
  const timed = pauses[0] && {
    due: dueOf(pauses),
    listens: pauses.some(({ wait }) => wait?.some(({ event }) => event)),
  };
  if (timed && interrupts.length === 0) {
    const { prior, breakpoints, sent } = plan;
    return { outcome: "waiting", timed, plan: { ...left, prior, breakpoints, sent } };
  }
  return { outcome: interrupts.length > 0 ? "interrupted" : "paused", interrupts, timed, plan: left };
}

export function endOfStopped({ plan }: GraphState): End {
  return { ...STOPPED, plan: leftoverOf(plan) };
}

/** The end of a crashed run that is not continued. `error` says why, unless another run takes its place. */
export function endOfCrashed(state: GraphState, error?: RunError): End {
  const { status } = state;
  const plan = leftoverOf(state.plan);
  // The thread must not stay failed once the node is back.
  if (status.error?.name === MISSING_NODE) return { outcome: "failed", error: status.error, plan };
  if (status.state !== "crashed") return endAtRest(state);
  return error ? { outcome: "failed", error, plan, leaves: "failed" } : endOfStopped(state);
}

/** `last` is the last root checkpoint that the run has stored. If no task follows it, the end takes no read. */
export async function endOfSuccess(run: Execution, { answers }: Plan, last: Checkpoint | undefined): Promise<End> {
  const { context } = run;
  if (last && last.id === run.hold.head.history.latest && isAtEnd(context.graph, last.channel_values)) return FINISHED;
  const state = await ownState(run);
  if (answers.length > 0 && !hasUniqueInterruptIds()) {
    refuseRepeatedIds(await currentSteps(context, state.root), state.plan.answers);
  }
  return endAtRest(state);
}

/** Whether the run failed because the graph refuses its input, so that it always would. */
async function refusesInput({ context }: Execution, { root, plan }: GraphState, error: unknown): Promise<boolean> {
  if (plan.start) return true;
  if (!plan.checkpointed || !root?.tasks.some(({ name }) => name === START)) return false;
  if (hasCode(error, "unsupported_value", "limit_exceeded")) return true;
  try {
    await checkWrites(context, root.stored, inputWrites(context.graph, root.tuple?.checkpoint.channel_values[START]));
    return false;
  } catch {
    return true;
  }
}

/**
 * The write that shows a failed run's words in its state, and the one that takes it back. The step stays open, so that
 * the run can be resumed. A reducer may append to its list or replace it, so both are tried.
 */
async function showWords(context: RunContext, root: Step, { drafts }: Words): Promise<[CallerWrites?, CallerWrites?]> {
  const { graph, saver, values, threadId } = context;
  const chat =
    root.tuple && root.interrupts.length === 0 ? chatAwaitingReply(await listsOf(context, root.tuple)) : undefined;
  const reply = chat ? stoppedReply(chat.list, drafts) : [];
  if (!chat || reply.length === 0) return [];
  const lengthWith = async (writes: PendingWrite[]): Promise<number> => {
    const tuple = await loadTuple(values, threadId, root.stored);
    const pendingWrites = [...(tuple.pendingWrites ?? []), ...asCallerWrites(writes)];
    return (await stateOf(graph, threadId, { ...tuple, pendingWrites }, saver)).values[chat.name]?.length;
  };
  const wanted = (await lengthWith([])) + reply.length;
  for (const value of [reply, [...chat.list, ...reply]]) {
    if ((await lengthWith([[chat.name, value]])) === wanted)
      return planCallerWrites(context, root, [[chat.name, value]]);
  }
  return [];
}

/** What a schema says of a client's own input or answer is meant for that client. */
export function refusalErrorOf({ hold }: Execution, error: unknown): RunError {
  const refusal = hold.run.served && schemaErrorIn(error);
  return refusal ? { ...runErrorOf(refusal), code: "invalid_argument" } : runErrorOf(error);
}

/**
 * The end of a run that threw, or `undefined` if all that it brought was refused, and it is to be rolled back. `found`
 * is the state that it started from.
 */
export async function endOfFailure(
  run: Execution,
  found: GraphState,
  error: unknown,
  streamed: (at: string | undefined) => Words | undefined,
): Promise<End | undefined> {
  const { context } = run;
  const state = await ownState(run);
  const { root, plan } = state;
  const words = streamed(root?.stored.id) ?? plan.words;
  const failed = { outcome: "failed", error: runErrorOf(error) } as const;
  const left = { ...leftoverOf(plan), words, refused: plan.behind?.length ? plan.refused : isRefusedContent(error) };
  if (isStoreFailure(error) || plan.behind?.length) return { ...failed, plan: left, leaves: "failed" };
  if (await refusesInput(run, state, error)) return undefined;

  // An answer that did not fit its schema leaves no trace either: its interrupt is open again.
  const refused = schemaErrorIn(error) ? await untaken(context, plan.answers) : [];
  if (refused.length > 0) {
    const isAllRefused = plan.answered?.every((id) => refused.some((answer) => answer.id === id));
    if (isAllRefused && onlyWaits(found.root, found.plan) && found.progress === state.progress) return undefined;
    const { undo } = plan;
    const undoes = undo?.answerIds.every((id) => refused.some((answer) => answer.id === id));
    const answers = plan.answers.filter((each) => !refused.includes(each));
    return { ...failed, error: refusalErrorOf(run, error), plan: { answers }, writes: undoes ? undo : undefined };
  }
  // If a reducer will not have the words now, closing the work still keeps them.
  const [writes, shown] =
    root && words?.at === root.stored.id ? await showWords(context, root, words).catch(() => []) : [];
  return { ...failed, plan: { ...left, shown }, writes, leaves: "failed" };
}

/** Carries out the held run's cancel, and resolves to the end that follows. */
export async function endOfCancel(
  run: Execution,
  streamed: (at: string | undefined) => Words | undefined,
): Promise<End> {
  const { context, hold } = run;
  const { cancel, since, error } = hold.run;
  let state = await ownState(run);
  const { prior = NO_PLAN } = state.plan;
  if (cancel === "rollback" && since !== undefined) {
    // Input that was refused must not come back, even if an earlier run brought it.
    const plan = error && state.plan.passed ? { ...prior, start: undefined, checkpointed: undefined } : prior;
    const keepPrior = await planStep(context, { ...NO_PLAN, prior: plan });
    const release = (tx: Transaction): Promise<number[]> =>
      changeRuns(tx, (change) => (keepPrior(change), change.note.chunks.map(([, position]) => position)));
    if (await rollBack(context.threads.internals.session, context.threadId, hold.token, since, release)) {
      let hasEvents = noteOf(context.threadId, hold.head).inbox !== undefined;
      while (hasEvents) hasEvents = await hold.change((change) => returnEvents(change, context.records, hold.run.id));
      return { outcome: error ? "failed" : "rolledBack", error, completes: cancel, plan, leaves: "unchanged" };
    }
  }
  const wordsIn = ({ head, plan }: GraphState): Words | undefined => streamed(head?.history.latest) ?? plan.words;
  if (cancel === "stop") return { ...STOPPED, plan: { ...leftoverOf(state.plan), words: wordsIn(state) } };
  if (state.plan.behind?.length) state = await closeEarlierWork(run);
  await closeWork(run, state, wordsIn(state));
  return { outcome: "cancelled", completes: cancel, plan: NO_PLAN };
}
