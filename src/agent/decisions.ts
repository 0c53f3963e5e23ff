import type { RunnableConfig } from "@langchain/core/runnables";
import { isCommand } from "@langchain/langgraph/web";
import { CheckpointError, invalidArgument, quote } from "../base/errors.js";
import { resolvePending } from "../codec/data.js";
import { checkpointIdOf, configOf, namespaceOf } from "../langgraph/tuples.js";
import { addressAnswers, currentTuples } from "./answers.js";
import { breakpointsIn } from "./breakpoints.js";
import type { Intent, Outcome, RunContext, RunState, ThreadState } from "./run-state.js";

// What each method of a durable thread makes of the state that it finds, once it holds the thread.

export interface Decision extends Outcome {
  readonly intent: Intent;
  /** Only records the outcome, and starts no run. */
  readonly ends?: boolean;
}

export type Decide = (runState: RunState) => Promise<Decision | undefined>;

const NEXT_STEP: Partial<Record<ThreadState, string>> = {
  crashed: "recover()",
  interrupted: "answer()",
  paused: "resume()",
  stopped: "resume()",
  failed: "resume()",
};

/** A private copy, since the run may wait long for its turn. It also refuses at once what cannot be stored. */
function copyOf({ values }: RunContext, value: unknown, name: string): Promise<unknown[]> {
  const copy = resolvePending(values.dump(value, name)).then((data) => values.load([data]));
  // The call may be refused before anything awaits this.
  copy.catch(() => {});
  return copy;
}

/** Goes on from where the thread stands, past any breakpoint there, with these answers added. */
async function onward(
  { saver, threadId }: RunContext,
  { start, answers }: Intent,
  config: RunnableConfig,
  values: [string, unknown][] = [],
): Promise<Decision> {
  const current = await currentTuples(saver, threadId);
  const passed = [...current.values()].map(({ checkpoint }) => checkpoint.id);
  const all = [...answers, ...addressAnswers(current, values)];
  return { intent: { start, answers: all, passed, breakpoints: breakpointsIn(config) } };
}

export function toStart(context: RunContext, input: unknown, config: RunnableConfig, abandons: boolean): Decide {
  if (isCommand(input) && input.resume !== undefined) {
    throw invalidArgument("Answer with answer({ [id]: value }), which stores the answer and uses it only once.");
  }
  const copy = copyOf(context, input ?? null, "input");
  const id = checkpointIdOf(config);
  const { checkpoint_ns, checkpoint_map } = config.configurable ?? {};
  const from = id === undefined ? {} : { checkpoint_id: id, checkpoint_ns, checkpoint_map };
  return async ({ status, head, intent }) => {
    const [value] = await copy;
    const fromLatest = id === undefined || id === head?.history.latest;
    if (!fromLatest && !(await context.saver.getTuple(configOf(context.threadId, namespaceOf(config), id)))) {
      throw invalidArgument(`It has no checkpoint ${quote(id)} to start from. It may have been pruned.`);
    }
    // After updateState, this is how LangGraph is told to go on.
    if (id !== undefined && fromLatest && value === null) return onward(context, intent, config);
    const nextStep = NEXT_STEP[status.state];
    if (nextStep && fromLatest && !(abandons && value !== null)) {
      const message = `Its last run is ${status.state}. Call ${nextStep} first, or use onUnfinished: "abandon".`;
      throw new CheckpointError("unfinished_run", message);
    }
    const start = { input: value, from, after: head?.history.latest };
    // Old answers lapse once the input is taken. If it is turned down, their questions must not open again.
    return { intent: { start, answers: intent.answers, breakpoints: breakpointsIn(config) } };
  };
}

export function toAnswer(context: RunContext, answers: Record<string, unknown>, config: RunnableConfig): Decide {
  if (typeof answers !== "object" || answers === null || Object.keys(answers).length === 0) {
    throw invalidArgument("answer takes { [interruptId]: value }, with the ids that status() gives.");
  }
  const copy = copyOf(context, { ...answers }, "answers");
  return async ({ status, intent }) => {
    const values = Object.entries((await copy)[0] as object);
    for (const [id] of values) {
      if (status.interrupts.some((open) => open.id === id)) continue;
      const message = `No open question has the id ${quote(id)}: it was answered, abandoned or never asked. See status().`;
      throw new CheckpointError("unknown_interrupt", message);
    }
    return onward(context, intent, config, values);
  };
}

export function toRecover(maxRecoveries: number): Decide {
  return async ({ status, head, note, intent, progress }) => {
    if (head?.lease?.token === undefined) return undefined;
    // It died with nothing left to do.
    if (status.state !== "crashed") return { intent, ends: true, note: {} };
    const crashes = note.progress === progress ? (note.crashes ?? 0) + 1 : 1;
    if (crashes <= maxRecoveries) return { intent, note: { crashes, progress } };
    const message = `The run crashed ${crashes} times in one step, and recover() gave up. resume() tries it again.`;
    return { intent, ends: true, note: { outcome: "failed", error: { name: "CrashLoop", message } } };
  };
}

export function toResume(context: RunContext, config: RunnableConfig): Decide {
  return async ({ status: { state }, intent }) => {
    if (state === "interrupted") {
      throw new CheckpointError("unfinished_run", "Its last run is interrupted, and waits for answer().");
    }
    return NEXT_STEP[state] ? onward(context, intent, config) : undefined;
  };
}
