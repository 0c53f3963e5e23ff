// The saver tells each run what a person was asked before it began, since the code that asked may be gone. This is the
// only part of the folder that a saver's bundle has.
import { type AIMessage, type ToolCall, ToolMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type BaseCheckpointSaver,
  type CheckpointTuple,
  INTERRUPT,
  type PendingWrite,
  RESUME,
} from "@langchain/langgraph-checkpoint";
import {
  aroundTools,
  CALLER_TASK,
  givenAnswers,
  hasLabelWith,
  hasTakenAnswer,
  type Pause,
  type ToolUse,
} from "../../pregel/index.js";
import { type Action, isSameAction } from "./actions.js";

/** The value of an interrupt about tool calls: LangChain's `HITLRequest`, its `per_call` form, or that of 0.2.0. */
export interface Request extends Partial<Pick<ToolCall, "name" | "args">> {
  readonly type?: string;
  readonly tool_call_id?: string;
  readonly toolCallId?: string;
  readonly actionRequests?: ToolCall[];
  readonly reviewConfigs?: { readonly allowedDecisions: string[] }[];
}

/** A question of `BATCH_NODE`, whose calls are made in a later step. */
export interface Batch {
  readonly pause: Pause;
  /** The model's message as it was when the question was asked. */
  readonly reply: Pick<AIMessage, "id"> & { readonly calls: readonly ToolCall[] };
  /** The task ids under which LangGraph stores an answer, the surest first. */
  readonly answerers: readonly string[];
  answer: unknown;
  /** Whether `answer` is up to date. With `durability: "exit"`, the saver hears of no write while the run lasts. */
  isHeard: boolean;
}

export interface Questions {
  /** The interrupts of the checkpoint that the run started from. */
  readonly open: readonly Pause[];
  readonly batch?: Batch | undefined;
  /** The last answer that the run has stored. */
  heard?: unknown;
  /** The interrupts that `updateState` left behind when it gave their tasks new ids, at the checkpoint `at`. */
  readonly carried?: { readonly at: string; readonly pauses: readonly Pause[] };
}

/** In `configurable`. Both builds of the package share it. */
export const QUESTIONS: unique symbol = /* @__PURE__ */ Symbol.for("langgraph-checkpoint-edge.questions");

export function questionsOf({ configurable }: RunnableConfig): Questions | undefined {
  return (configurable as { [QUESTIONS]?: Questions } | undefined)?.[QUESTIONS];
}

export function pausesIn(tuple: CheckpointTuple | undefined): (Pause & { taskId: string })[] {
  return (tuple?.pendingWrites ?? []).flatMap(([taskId, channel, value]) =>
    channel === INTERRUPT ? [value].flat().map((pause) => ({ ...(pause as Pause), taskId })) : [],
  );
}

/** A task's answers are stored as a list, and so is one by id. One without an id is stored as it is. */
export function answerIn(taskId: string, value: unknown): unknown {
  return taskId === CALLER_TASK ? value : [value].flat().at(-1);
}

/** Hears of a run's writes as LangGraph makes them, which is the only way to see an answer that no node takes. */
export function noteWrites(config: RunnableConfig, taskId: string, writes: readonly PendingWrite[]): void {
  const questions = questionsOf(config);
  if (!questions) return;
  const { batch } = questions;
  if (batch) batch.isHeard = true;
  for (const [channel, value] of writes) {
    if (channel !== RESUME) continue;
    questions.heard = answerIn(taskId, value);
    if (batch?.answerers.includes(taskId)) batch.answer = questions.heard;
  }
}

/** The result of a call whose decision is missing, or cannot be applied. */
export const NOT_MADE: string = "This call was not made, since no decision about it could be applied.";

type Binder = (saver: BaseCheckpointSaver, start: CheckpointTuple) => Promise<Omit<Questions, "open">>;

let binder: Binder | undefined;

/** Hands the runs of this process to code that can apply a decision. */
export function setBinder(bind: Binder): void {
  binder = bind;
}

/** Whether a question about a whole message has shown this call, and the answer does not let it run as shown. */
function refusesInBatch(request: Request | undefined, answer: unknown, call: ToolCall): boolean {
  const { decisions } = (answer ?? {}) as { decisions?: { type?: string; editedAction?: Action }[] };
  const own = request?.actionRequests?.flatMap((action, i) => (isSameAction(action, call) ? [decisions?.[i]] : []));
  if (!decisions || !own?.length) return false;
  return !own.some((each) => each?.type === "approve" || (each?.editedAction && isSameAction(each.editedAction, call)));
}

/** Without that code, a call that was asked about is not made, unless LangChain's own guard has taken the answer. */
async function holdBack(use: ToolUse): Promise<unknown> {
  const { config, call } = use;
  const isAbout = ({ value }: Pause): boolean => {
    const { tool_call_id, toolCallId = tool_call_id, name } = (value ?? {}) as Request;
    return use.isCall && toolCallId === call.id && name === call.name && !hasTakenAnswer(config);
  };
  const { open = [], heard } = (!binder && !use.clearedBy && questionsOf(config)) || {};
  const isRefused = ({ id, value }: Pause): boolean =>
    refusesInBatch(value as Request | undefined, givenAnswers(config)?.[id as string] ?? heard, call);
  const wasAsked =
    open.length > 0 && (open.some(isAbout) || open.some(isRefused) || hasLabelWith(config, [call.name, call.args]));
  if (!wasAsked) return use.run();
  return use.isCall ? new ToolMessage({ content: NOT_MADE, tool_call_id: call.id ?? "", status: "error" }) : NOT_MADE;
}

/** Puts the questions at the checkpoint that a run starts from into the run's own `config`. */
export async function recall(
  saver: BaseCheckpointSaver,
  config: RunnableConfig,
  start: CheckpointTuple | undefined,
): Promise<void> {
  const open = pausesIn(start);
  if (!binder && open.length > 0) aroundTools(holdBack);
  const questions: Questions = { open, ...(start && (await binder?.(saver, start))) };
  config.configurable = { ...config.configurable, [QUESTIONS]: questions };
}
