// The saver tells each run what a person was asked before it began, since the code that asked may be gone. A saver's
// bundle has this file, and none of the code that applies a decision.
import { type AIMessage, type ToolCall, ToolMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { type BaseCheckpointSaver, type CheckpointTuple, INTERRUPT, RESUME } from "@langchain/langgraph-checkpoint";
import {
  aroundTools,
  CALLER_TASK,
  givenAnswers,
  hasLabelWith,
  hasTakenAnswer,
  lastReplyIn,
  type Pause,
  replyOf,
  type ToolUse,
  triggeredNodes,
  wasResumedAt,
  watchWrites,
} from "../../pregel/index.js";
import { claimThread } from "../writer.js";
import { type Action, isSameAction } from "./actions.js";

/** The value of an interrupt about tool calls: LangChain's `HITLRequest`, its `per_call` form, or that of 0.2.0. */
export interface Request extends Partial<Pick<ToolCall, "name" | "args">> {
  readonly type?: string;
  readonly tool_call_id?: string;
  readonly toolCallId?: string;
  readonly actionRequests?: ToolCall[];
  readonly reviewConfigs?: { readonly allowedDecisions: string[] }[];
}

/** The node in which LangChain's middleware, and ours, asks about all the calls of a message. */
export const BATCH_NODE: string = "HumanInTheLoopMiddleware.after_model";

/** A question of `BATCH_NODE`, whose calls are made in a later step. */
export interface Batch {
  readonly pause: Pause;
  /** The model's message as it was when the question was asked. */
  readonly reply: Pick<AIMessage, "id"> & { readonly calls: readonly ToolCall[] };
  /** The task ids under which LangGraph stores an answer, the surest first. None once the step has ended. */
  readonly answerers: readonly string[];
  answer?: unknown;
  /** Whether the first step of the run has had a task. It has none if a deploy has removed the node. */
  hasRun?: boolean;
}

export interface Questions {
  /** The interrupts of the checkpoint that the run started from. */
  readonly open: readonly Pause[];
  readonly batch?: Batch | undefined;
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
function answerIn(taskId: string, value: unknown): unknown {
  return taskId === CALLER_TASK ? value : [value].flat().at(-1);
}

/** The model's last message at a checkpoint. */
async function replyAt(saver: BaseCheckpointSaver, { checkpoint, config }: CheckpointTuple): Promise<Batch["reply"]> {
  const held = checkpoint.channel_values["messages"];
  const delta = held ? undefined : (await saver.getDeltaChannelHistory({ config, channels: ["messages"] }))["messages"];
  const parts = [held ?? delta?.seed, ...(delta?.writes ?? []).map(([, , value]) => value)];
  // A DeltaChannel's snapshot has its list as `value`.
  const reply = lastReplyIn(parts.flatMap((part) => (part as { value?: unknown } | undefined)?.value ?? part));
  return { id: reply?.id, calls: [...(reply?.tool_calls ?? [])] };
}

/** The question of a checkpoint whose next step is `BATCH_NODE`. */
async function batchAt(saver: BaseCheckpointSaver, tuple: CheckpointTuple): Promise<Batch | undefined> {
  const pause = pausesIn(tuple).find(({ value }) => (value as Request | undefined)?.actionRequests);
  if (!pause) return undefined;
  const answerers = [pause.taskId, pause.id as string, CALLER_TASK];
  const [stored] = answerers.flatMap(
    (id) => tuple.pendingWrites?.filter(([taskId, channel]) => taskId === id && channel === RESUME) ?? [],
  );
  return { pause, reply: await replyAt(saver, tuple), answerers, answer: stored && answerIn(stored[0], stored[2]) };
}

/** The step of `BATCH_NODE` that a checkpoint is at or has just passed, or the oldest that a prune has left after it. */
export async function batchStep(
  saver: Pick<BaseCheckpointSaver, "getTuple">,
  tuple: CheckpointTuple,
  isPast?: boolean,
): Promise<CheckpointTuple | undefined> {
  const { checkpoint, parentConfig } = tuple;
  const nodes = triggeredNodes(checkpoint.channel_values);
  if (nodes.includes(BATCH_NODE)) return tuple;
  // Other middleware may have steps between the batch and its calls.
  const isOnTheWay = nodes.some((node) => node.endsWith(".after_model") || (node === "tools" && !isPast));
  if (!isOnTheWay || !checkpoint.versions_seen[BATCH_NODE]) return undefined;
  const parent = parentConfig && (await saver.getTuple(parentConfig));
  return parent ? batchStep(saver, parent, true) : tuple;
}

/** Whether a run was resumed at `BATCH_NODE`, which then took no answer: a guard that takes one writes the messages. */
export function wasSkipped({ checkpoint }: CheckpointTuple): boolean {
  return wasResumedAt(checkpoint, BATCH_NODE, "messages");
}

/** The question about the calls that a checkpoint is on its way to. */
async function batchBefore(saver: BaseCheckpointSaver, start: CheckpointTuple): Promise<Batch | undefined> {
  const step = await batchStep(saver, start);
  if (!step) return undefined;
  if (!triggeredNodes(step.checkpoint.channel_values).includes(BATCH_NODE)) {
    // The question and its answer are pruned, so any of the calls may have been rejected.
    const reply = wasSkipped(step) && (await replyAt(saver, step));
    return reply ? { pause: { value: { actionRequests: reply.calls } }, reply, answerers: [] } : undefined;
  }
  const batch = await batchAt(saver, step);
  if (step === start) return batch;
  // `durability: "exit"` stores no answer to a step that has ended, but a guard that takes one writes the messages.
  // `updateState` can pass the node on purpose.
  const isPassed =
    start.metadata?.source === "update" ||
    start.checkpoint.channel_versions["messages"] !== step.checkpoint.channel_versions["messages"];
  // An answer that comes after that step is to another question.
  return batch && (batch.answer !== undefined || !isPassed) ? { ...batch, answerers: [] } : undefined;
}

/** The batch that has asked about the message whose call this is, with its answer as it now stands. */
export function batchOf({ config, isCall }: ToolUse): Batch | undefined {
  const batch = questionsOf(config)?.batch;
  const reply = batch && isCall && replyOf(config);
  if (!reply || (batch.reply.id ?? reply.id) !== reply.id) return undefined;
  // A subgraph is given an answer by id only in its config.
  return { ...batch, answer: givenAnswers(config)?.[batch.answerers[1] as string] ?? batch.answer };
}

/** The checkpoint that has the interrupts of this one's tasks. After `updateState`, that is an earlier one. */
export async function beforeUpdates(
  saver: Pick<BaseCheckpointSaver, "getTuple">,
  tuple: CheckpointTuple,
): Promise<CheckpointTuple> {
  const { checkpoint, metadata, parentConfig } = tuple;
  const [node] = triggeredNodes(checkpoint.channel_values);
  const isCarriedOver = node !== undefined && metadata?.source === "update" && pausesIn(tuple).length === 0;
  const parent = isCarriedOver && parentConfig && (await saver.getTuple(parentConfig));
  return parent && triggeredNodes(parent.checkpoint.channel_values).includes(node)
    ? beforeUpdates(saver, parent)
    : tuple;
}

interface DecisionSchema {
  readonly oneOf?: DecisionSchema[];
  readonly anyOf?: DecisionSchema[];
  readonly properties?: { readonly type?: { readonly const?: unknown } };
}

/**
 * The call that middleware has asked about by itself. A tool may ask in the same form, so an open question counts
 * only with the schema that every such guard stores: a choice of decisions. Only a guard's is kept once it is answered.
 */
export function perCallOf({ id, value, response_schema }: Pause): ToolCall | undefined {
  const request = (value ?? {}) as Request;
  const schema: DecisionSchema = response_schema ?? {};
  const isDecision = ({ properties }: DecisionSchema): boolean =>
    /^(approve|edit|reject|respond)$/.test(String(properties?.type?.const));
  const isGuard =
    (request.type === "tool_approval" || request.type === "approval") &&
    (!id || (schema.oneOf ?? schema.anyOf ?? [schema]).every(isDecision));
  return isGuard ? ({ ...request, id: request.tool_call_id ?? request.toolCallId } as ToolCall) : undefined;
}

/** The result of a call whose decision is missing, or cannot be applied. */
export const NOT_MADE: string = "This call was not made, since no decision about it could be applied.";

/** `wasAsked` is whether the run starts at a question, or just after a batch. */
type Binder = (start: CheckpointTuple, wasAsked: boolean, config: RunnableConfig) => void;

let binder: Binder | undefined;

/** Hands the runs of this process to code that can apply a decision. */
export function setBinder(bind: Binder): void {
  binder = bind;
}

/** Whether a question about a whole message has shown this call, and no answer lets it run as shown. */
function lacksApproval(use: ToolUse): boolean {
  const { pause, answer } = batchOf(use) ?? {};
  const { decisions } = (answer ?? {}) as { decisions?: { type?: string; editedAction?: Action }[] };
  const own = ((pause?.value as Request | undefined)?.actionRequests ?? []).flatMap((action, i) =>
    isSameAction(action, use.call) ? [decisions?.[i]] : [],
  );
  return (
    own.length > 0 &&
    !own.some((each) => each?.type === "approve" || (each?.editedAction && isSameAction(each.editedAction, use.call)))
  );
}

/** Without that code, a call that was asked about is not made, unless LangChain's own guard has taken the answer. */
async function holdBack(use: ToolUse): Promise<unknown> {
  const { config, call } = use;
  const { open = [], carried, batch } = questionsOf(config) ?? {};
  const pauses = [...open, ...(carried?.pauses ?? [])];
  if (pauses.length === 0 && !batch) return use.run();
  // Of two answers at once, only the one that is stored may have an effect.
  await claimThread(config);
  const isAbout = (pause: Pause): boolean => {
    const about = perCallOf(pause);
    return use.isCall && about?.name === call.name && about.id === call.id && !hasTakenAnswer(config);
  };
  const isHeld =
    !binder &&
    !use.clearedBy &&
    (pauses.some(isAbout) || lacksApproval(use) || hasLabelWith(config, [call.name, call.args]));
  if (!isHeld) return use.run();
  return use.isCall ? new ToolMessage({ content: NOT_MADE, tool_call_id: call.id ?? "", status: "error" }) : NOT_MADE;
}

/** Puts the questions at the checkpoint that a run starts from into the run's own `config`. */
export async function recall(
  saver: BaseCheckpointSaver,
  config: RunnableConfig,
  start: CheckpointTuple | undefined,
): Promise<void> {
  let questions: Questions = { open: pausesIn(start) };
  if (start) {
    const asking = await beforeUpdates(saver, start);
    const batch = await batchBefore(saver, asking);
    const pauses = pausesIn(asking);
    const wasAsked = batch !== undefined || pauses.length > 0;
    if (wasAsked) aroundTools(holdBack);
    binder?.(start, wasAsked, config);
    if (batch) {
      // This is the only way to see an answer that no node takes.
      watchWrites(start, ([taskId, channel, value]) => {
        if (channel !== RESUME) batch.hasRun = true;
        else if (batch.answerers.includes(taskId)) batch.answer = answerIn(taskId, value);
      });
    }
    questions = { ...questions, batch, carried: { at: start.checkpoint.id, pauses: asking === start ? [] : pauses } };
  }
  config.configurable = { ...config.configurable, [QUESTIONS]: questions };
}
