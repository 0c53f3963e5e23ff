import { isCommand } from "@langchain/langgraph/web";
import { CheckpointError, hasCode, quote } from "../base/errors.js";
import { inputWrites, updateWrites } from "../pregel/index.js";
import type { SentEvent, Strategy } from "../runs/index.js";
import type { RunContext } from "./context.js";
import { type Position, requireFork, type RunRequest } from "./request.js";
import { addressAnswers } from "./state/answers.js";
import { changeWrites, checkWrites, planCallerWrites } from "./state/caller-writes.js";
import { hasOpenCall } from "./state/conversation.js";
import { isMessageLike } from "./state/history.js";
import { type CallerWrites, leftoverOf, type Plan } from "./state/plan.js";
import { type GraphState, MISSING_NODE, openPauses, type ThreadState } from "./state/status.js";
import { currentSteps, type Step } from "./state/steps.js";
import { arrivedAnswers } from "./state/waits.js";

// What a request makes of the state that it finds when its turn comes. Nothing here writes.

/** A plan, and the writes by the caller that are stored with it. */
export interface Planned {
  readonly plan: Plan;
  readonly writes: readonly (CallerWrites | undefined)[];
  /** Whether it goes on with the thread's unfinished work. */
  readonly continues?: boolean;
  /** The events that it uses. */
  readonly events?: readonly SentEvent[] | undefined;
}

const NEXT_STEP: Partial<Record<ThreadState, string>> = {
  crashed: "recover()",
  waiting: "resume()",
  interrupted: "answer()",
  paused: "resume()",
  stopped: "resume()",
  failed: "resume()",
};

export function unfinishedError(state: ThreadState): CheckpointError {
  const message = `Its last run is ${state}. Call ${NEXT_STEP[state]} first, or use onUnfinished: "supersede".`;
  return new CheckpointError("unfinished_run", message);
}

export function unknownInterrupt(id: string): CheckpointError {
  const message = `No open interrupt has the id ${quote(id)}: it was answered here or elsewhere, abandoned or never raised. See status().`;
  return new CheckpointError("unknown_interrupt", message);
}

/** Continues from where the thread stands, past any breakpoint there, with the request's answers added. */
async function planContinuation(
  context: RunContext,
  state: GraphState,
  request: RunRequest,
): Promise<Planned | undefined> {
  const { root, status } = state;
  const { shown, refused, ...plan } = leftoverOf(state.plan);
  const arrived = await arrivedAnswers(context, state.head, openPauses(root, state.plan));
  // An answer that comes after its timeout is too late, even if nothing has acted on that yet.
  const values = Object.entries({ ...request.answers, ...arrived.answers });
  const answered = values.map(([id]) => id);
  if (request.isTimed && answered.length === 0) return undefined;
  if (status.error?.name === MISSING_NODE) {
    throw new CheckpointError(request.answers ? "unknown_interrupt" : "unfinished_run", status.error.message);
  }
  const unknown = Object.keys(request.answers ?? {}).find((id) => status.interrupts.every((open) => open.id !== id));
  if (unknown !== undefined) throw unknownInterrupt(unknown);
  if (answered.length === 0 && status.state === "interrupted") {
    throw new CheckpointError("unfinished_run", "Its last run is interrupted, and waits for answer().");
  }
  const steps = await currentSteps(context, root);
  const change = request.change ? await changeWrites(context, root as Step, request.change) : [];
  const [writes, undo] = await planCallerWrites(context, root as Step, change);
  return {
    plan: {
      ...plan,
      answers: [...plan.answers, ...addressAnswers(steps, values)],
      answered,
      // The refused work is tried again, unless later input is waiting to close it.
      refused: plan.behind?.length ? refused : undefined,
      passed: steps.map(({ stored }) => stored.id),
      breakpoints: request.breakpoints,
      undo: request.answers ? undo && { ...undo, answerIds: answered } : plan.undo,
    },
    writes: [shown?.checkpointId === root?.stored.id ? shown : undefined, writes],
    events: arrived.events,
  };
}

/** The plan with which a waiting run goes on, if anything that it waits for has come. */
export async function planWake(context: RunContext, state: GraphState): Promise<Planned | undefined> {
  const { prior, breakpoints } = state.plan;
  const planned = await planContinuation(context, state, {
    input: null,
    onUnfinished: "reject",
    isTimed: true,
    breakpoints,
  });
  return planned && { ...planned, plan: { ...planned.plan, prior } };
}

/** Where a request forks from, if it does. A checkpoint that its own rollback has removed is left out. */
async function forkOf(
  context: RunContext,
  { head }: GraphState,
  from: Position | undefined,
  strategy: Strategy,
): Promise<Position | undefined> {
  if (!from || from.checkpoint_id === head?.history.latest) return undefined;
  return requireFork(context, from).then(
    () => from,
    (error: unknown) =>
      strategy === "rollback" && hasCode(error, "invalid_argument") ? undefined : Promise.reject(error),
  );
}

/** The channels to which an input adds messages, with the number of them. */
function messagesIn({ graph }: RunContext, input: unknown): Map<string, number> {
  const writes = isCommand(input) ? [] : inputWrites(graph, input);
  const lists = writes.map(([channel, value]) => [channel, [value].flat()] as const);
  const chats = lists.filter(([channel, list]) =>
    channel === "messages" ? list.length > 0 : list.some(isMessageLike),
  );
  return new Map(chats.map(([channel, list]) => [channel, list.length]));
}

async function planInput(
  context: RunContext,
  state: GraphState,
  request: RunRequest,
  fork: Position | undefined,
): Promise<Plan> {
  const { status, head, root } = state;
  const { input, breakpoints, onUnfinished } = request;
  const earlier = leftoverOf(state.plan);
  // LangGraph would store a Command's update before it tries the reducers, and then fail on every later read.
  if (isCommand(input)) await checkWrites(context, root?.stored, updateWrites(input));
  const isUnfinished = NEXT_STEP[status.state] !== undefined;
  if (isUnfinished && !fork && onUnfinished === "reject") throw unfinishedError(status.state);

  const messages = messagesIn(context, input);
  // If leaving out one refused input has not helped, all that the model has not answered is in doubt.
  const sent = earlier.refused ? Number.MAX_SAFE_INTEGER : Math.max(0, ...messages.values());
  const given = { input, from: fork ?? {}, commit: (head?.commits ?? 0) + 1 };
  const closes =
    onUnfinished === "supersede" && (isUnfinished || fork || (input !== null && root?.stored.writes.length))
      ? true
      : onUnfinished !== "abandon" && root && !fork && (await hasOpenCall(context, root.stored, [...messages.keys()]));
  if (closes) return { ...earlier, behind: [...(earlier.behind ?? []), { ...given, breakpoints, sent }] };
  // Old answers lapse once the input is taken. If it is refused, their interrupts must not open again.
  return { start: { ...given, after: head?.history.latest }, answers: earlier.answers, breakpoints, sent };
}

/** The plan for a request, or `undefined` if it has nothing to do. It throws if the thread's state refuses it. */
export async function planRun(
  context: RunContext,
  state: GraphState,
  request: RunRequest,
  strategy: Strategy,
): Promise<Planned | undefined> {
  const fork = request.answers ? undefined : await forkOf(context, state, request.from, strategy);
  const isUnfinished = NEXT_STEP[state.status.state] !== undefined;
  // After updateState, the id of the latest checkpoint is how LangGraph is told to continue.
  const continues =
    request.answers !== undefined || (request.input === null && !fork && (isUnfinished || request.from));
  if (!continues && (request.ifUnfinished || request.isTimed)) return undefined;
  const planned: Planned | undefined = continues
    ? await planContinuation(context, state, request)
    : { plan: await planInput(context, state, request, fork), writes: [] };
  if (!planned) return undefined;
  const prior = leftoverOf(state.plan);
  const hasPrior = Object.values(prior).some((field) => (Array.isArray(field) ? field.length > 0 : field));
  return { ...planned, plan: { ...planned.plan, prior: hasPrior ? prior : undefined }, continues: Boolean(continues) };
}
