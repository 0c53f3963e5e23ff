import type { RunnableConfig } from "@langchain/core/runnables";
import { isCommand } from "@langchain/langgraph/web";
import type { PendingWrite } from "@langchain/langgraph-checkpoint";
import { CheckpointError, invalidArgument, quote } from "../../base/errors.js";
import { resolvePending } from "../../codec/data.js";
import { checkpointIdOf, configOf, namespaceOf } from "../../langgraph/tuples.js";
import type { StreamOptions } from "../background/events.js";
import { channelType, type RunContext } from "../graph.js";
import { addressAnswers } from "../state/answers.js";
import { breakpointsIn } from "../state/breakpoints.js";
import type { Intent, Outcome, QueuedInput } from "../state/intent.js";
import type { RunState, ThreadState } from "../state/run-state.js";
import { currentSteps, type Step } from "../state/steps.js";
import { checkInput } from "./check-input.js";
import { checkWrites, planChange, type StateChange } from "./state-change.js";

// What each method of a durable thread makes of the state that it finds, once it could take the thread.

export interface Decision extends Outcome {
  readonly intent: Intent;
  /** Only records the outcome, and starts no run. */
  readonly ends?: boolean;
  /** The fields of the input that are not stored. */
  readonly untracked?: object | undefined;
}

/** `interrupted` says that this call has stopped a live run to get the thread. */
export type Decide = (state: RunState, interrupted: boolean) => Promise<Decision | undefined>;

export interface StartPolicy {
  readonly onUnfinished: "reject" | "abandon" | "supersede";
  readonly maxRecoveries: number;
}

const NEXT_STEP: Partial<Record<ThreadState, string>> = {
  crashed: "recover()",
  interrupted: "answer()",
  paused: "resume()",
  stopped: "resume()",
  failed: "resume()",
};

/** Copies a value now, since the call may wait long for its turn. It throws at once if the value cannot be stored. */
function copyOf<T>({ values }: RunContext, value: T, name: string): Promise<T[]> {
  const copy = resolvePending(values.dump(value, name)).then((data) => values.load([data]));
  // The call may be refused before anything awaits this.
  copy.catch(() => {});
  return copy as Promise<T[]>;
}

/** Separates the fields of an input that go to an `UntrackedValue`, which may be a live handle. */
function splitUntracked({ graph }: RunContext, input: unknown): [tracked: unknown, untracked: object | undefined] {
  const entries = typeof input === "object" && input !== null && !isCommand(input) ? Object.entries(input) : [];
  const untracked = entries.filter(([key]) => channelType(graph, key) === "UntrackedValue");
  if (untracked.length === 0) return [input, undefined];
  return [Object.fromEntries(entries.filter((entry) => !untracked.includes(entry))), Object.fromEntries(untracked)];
}

/** Counts the crashes of a run in one step, this one included. */
function crashesOf({ note, progress }: RunState): number {
  return note.progress === progress ? (note.crashes ?? 0) + 1 : 1;
}

/** Continues from where the thread stands, past any breakpoint there, with these answers added. */
async function continuation(
  context: RunContext,
  { root, intent }: RunState,
  config: RunnableConfig,
  values: [string, unknown][] = [],
): Promise<Intent> {
  const steps = await currentSteps(context, root);
  const answers = [...intent.answers, ...addressAnswers(steps, values)];
  // To its readers the earlier run has ended, so what continues it is a new run.
  return {
    ...intent,
    run: undefined,
    answers,
    passed: steps.map(({ stored }) => stored.id),
    breakpoints: breakpointsIn(config),
  };
}

/** Queues new input behind the unfinished run. Only a crashed run is finished first: nobody chose to end it. */
function supersede(state: RunState, next: QueuedInput, maxRecoveries: number): Decision {
  const { intent, status, progress } = state;
  const crashes = crashesOf(state);
  const finishes = status.state === "crashed" && crashes <= maxRecoveries;
  const queued = (intent.queued ?? []).map((each) => (finishes ? each : { ...each, superseded: true }));
  return {
    intent: { ...intent, superseded: intent.superseded || !finishes, queued: [...queued, next] },
    note: finishes ? { crashes, progress } : {},
  };
}

export function toStart(context: RunContext, given: unknown, config: RunnableConfig, policy: StartPolicy): Decide {
  if (isCommand(given) && given.resume !== undefined) {
    throw invalidArgument("Answer with answer({ [id]: value }), which stores the answer and uses it only once.");
  }
  const [tracked, untracked] = splitUntracked(context, given ?? null);
  const copy = copyOf(context, tracked, "input");
  const id = checkpointIdOf(config);
  const { checkpoint_ns, checkpoint_map } = config.configurable ?? {};
  const breakpoints = breakpointsIn(config);

  return async (state, interrupted) => {
    const { status, head, root, intent } = state;
    const [input] = await copy;
    const forks = id !== undefined && id !== head?.history.latest;
    if (forks && !(await context.saver.getTuple(configOf(context.threadId, namespaceOf(config), id)))) {
      throw invalidArgument(`It has no checkpoint ${quote(id)} to start from. It may have been pruned.`);
    }
    // After updateState, this is how LangGraph is told to continue.
    if (id !== undefined && !forks && input === null) return { intent: await continuation(context, state, config) };
    // LangGraph would store a Command's update before it tries the reducers, and then fail on every later read.
    if (isCommand(input)) await checkWrites(context, root, input._updateAsTuples() as PendingWrite[]);

    const from = forks ? { checkpoint_id: id, checkpoint_ns, checkpoint_map } : {};
    const onUnfinished = input === null && !forks ? "reject" : interrupted ? "supersede" : policy.onUnfinished;
    const nextStep = NEXT_STEP[status.state];
    if (onUnfinished === "supersede" && (nextStep || forks || root?.stored.writes.length)) {
      // Closing cannot be undone, so it must not happen for input that is then refused.
      if (input !== null && !isCommand(input))
        await checkInput(context, untracked ? { ...input, ...untracked } : input);
      return { ...supersede(state, { input, from, breakpoints }, policy.maxRecoveries), untracked };
    }
    if (nextStep && !forks && onUnfinished === "reject") {
      const message = `Its last run is ${status.state}. Call ${nextStep} first, or use onUnfinished: "supersede".`;
      throw new CheckpointError("unfinished_run", message);
    }
    // Old answers lapse once the input is taken. If it is refused, their interrupts must not open again.
    const start = { input, from, after: head?.history.latest };
    return { intent: { start, answers: intent.answers, breakpoints }, untracked };
  };
}

export function toAnswer(
  context: RunContext,
  answers: Record<string, unknown>,
  change: StateChange,
  config: RunnableConfig,
): Decide {
  if (typeof answers !== "object" || answers === null || Object.keys(answers).length === 0) {
    throw invalidArgument("answer takes { [interruptId]: value }, with the ids that status() gives.");
  }
  const copy = copyOf(context, { ...answers }, "answers");
  const changeCopy = copyOf(context, { update: change.update, goto: change.goto }, "answer");
  return async (state) => {
    const values = Object.entries((await copy)[0] as object);
    for (const [id] of values) {
      if (state.status.interrupts.some((open) => open.id === id)) continue;
      const message = `No open interrupt has the id ${quote(id)}: it was answered, abandoned or never raised. See status().`;
      throw new CheckpointError("unknown_interrupt", message);
    }
    const intent = await continuation(context, state, config, values);
    const [writes, undo] = await planChange(context, state.root as Step, (await changeCopy)[0] as StateChange);
    return { intent: { ...intent, undo: undo && { ...undo, answerIds: values.map(([id]) => id) } }, writes };
  };
}

export function toRecover(maxRecoveries: number): Decide {
  return async (state) => {
    const { status, head, intent, progress } = state;
    if (head?.lease?.token === undefined) return undefined;
    // It died with nothing left to do.
    if (status.state !== "crashed") return { intent: { ...intent, checkpointed: undefined }, ends: true, note: {} };
    const crashes = crashesOf(state);
    if (crashes <= maxRecoveries) return { intent, note: { crashes, progress } };
    const message = `The run crashed ${crashes} times in one step, and recover() gave up. resume() tries it again.`;
    return { intent, ends: true, note: { outcome: "failed", error: { name: "CrashLoop", message } } };
  };
}

/** Closes a run that was stopped, and any input that was queued behind it. With `rollsBack`, they leave nothing. */
export function toClose(rollsBack: boolean): Decide {
  return async ({ head, note, intent }) => {
    if (note.outcome !== "stopped" || note.at !== head?.history.latest) return undefined;
    const closing = { superseded: true, rollsBack };
    const queued = intent.queued?.map((each) => ({ ...each, ...closing }));
    return { intent: { ...intent, ...closing, rollsBack: rollsBack && !queued?.length, queued }, note: {} };
  };
}

/** Whether the input of `start` continues the thread's run, and is not new input. */
export function continuesRun(input: unknown, config: RunnableConfig): boolean {
  return isCommand(input) ? input.resume !== undefined : (input ?? checkpointIdOf(config) ?? null) === null;
}

/** `start` takes all that the other methods do: new input, a Command with answers by id, or `null` to resume. */
export function toRunOn(context: RunContext, input: unknown, config: RunnableConfig, policy: StartPolicy): Decide {
  if (isCommand(input) && input.resume !== undefined) {
    return toAnswer(context, input.resume as Record<string, unknown>, input as StateChange, config);
  }
  const start = toStart(context, input, config, policy);
  if (!continuesRun(input, config)) return start;
  return (state, interrupted) =>
    (NEXT_STEP[state.status.state] ? toResume(context, config) : start)(state, interrupted);
}

/** Makes the run that a decision starts a background run, with an event log. */
export function inBackground(decide: Decide, id: string, stream: StreamOptions): Decide {
  return async (state, interrupted) => {
    const decision = await decide(state, interrupted);
    if (!decision) return undefined;
    const log = (state.head?.commits ?? 0) + 1;
    const run = { id, log, since: log, stream };
    const { intent } = decision;
    const queued = intent.queued?.map((each, i, all) => (i === all.length - 1 ? { ...each, run } : each));
    return { ...decision, intent: queued?.length ? { ...intent, queued } : { ...intent, run } };
  };
}

export function toResume(context: RunContext, config: RunnableConfig): Decide {
  return async (state) => {
    if (state.status.state === "interrupted") {
      throw new CheckpointError("unfinished_run", "Its last run is interrupted, and waits for answer().");
    }
    return NEXT_STEP[state.status.state] ? { intent: await continuation(context, state, config) } : undefined;
  };
}
