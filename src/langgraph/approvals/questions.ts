// Finds the question that was asked about a call.
import type { RunnableConfig } from "@langchain/core/runnables";
import { type BaseCheckpointSaver, type CheckpointTuple, RESUME } from "@langchain/langgraph-checkpoint";
import {
  type Asked,
  CALLER_TASK,
  findAsked,
  hasAnswers,
  lastPlainAnswer,
  lastReplyIn,
  parallelCallId,
  replyOf,
  stepCheckpointId,
  type ToolUse,
  triggeredNodes,
} from "../../pregel/index.js";
import { type Action, isSameAction } from "./actions.js";
import { decisionOf } from "./decisions.js";
import { answerIn, type Batch, pausesIn, questionsOf, type Request } from "./recall.js";

/** The node in which LangChain's middleware, and ours, asks about all the calls of a message. */
export const BATCH_NODE: string = "HumanInTheLoopMiddleware.after_model";

/** A call, whether middleware or a tool has it. */
type Use = Pick<ToolUse, "config" | "call" | "isCall"> & Partial<Pick<ToolUse, "clearedBy">>;

/** The model's last message at a checkpoint. */
async function replyAt(saver: BaseCheckpointSaver, { checkpoint, config }: CheckpointTuple): Promise<Batch["reply"]> {
  const held = checkpoint.channel_values["messages"];
  const delta = held ? undefined : (await saver.getDeltaChannelHistory({ config, channels: ["messages"] }))["messages"];
  const parts = [held ?? delta?.seed, ...(delta?.writes ?? []).map(([, , value]) => value)];
  // A DeltaChannel's snapshot has its list as `value`.
  const reply = lastReplyIn(parts.flatMap((part) => (part as { value?: unknown } | undefined)?.value ?? part));
  return { id: reply?.id, calls: [...(reply?.tool_calls ?? [])] };
}

async function batchAt(
  saver: BaseCheckpointSaver,
  tuple: CheckpointTuple,
  isPast: boolean,
): Promise<Batch | undefined> {
  const pause = pausesIn(tuple).find(({ value }) => (value as Request | undefined)?.actionRequests);
  if (!pause) return undefined;
  const answerers = [pause.taskId, pause.id as string, CALLER_TASK];
  const [stored] = answerers.flatMap(
    (id) => tuple.pendingWrites?.filter(([taskId, channel]) => taskId === id && channel === RESUME) ?? [],
  );
  // `updateState` can pass the node, and `durability: "exit"` stores no answer to a step that has ended.
  if (isPast && !stored) return undefined;
  const answer = stored && answerIn(stored[0], stored[2]);
  return { pause, reply: await replyAt(saver, tuple), answerers, answer, isHeard: isPast };
}

/** The question about the calls that a checkpoint is on its way to. Other middleware may have had steps since. */
export async function batchBefore(
  saver: BaseCheckpointSaver,
  tuple: CheckpointTuple,
  isPast: boolean = false,
): Promise<Batch | undefined> {
  const { checkpoint, parentConfig } = tuple;
  const nodes = triggeredNodes(checkpoint.channel_values);
  if (nodes.includes(BATCH_NODE)) return batchAt(saver, tuple, isPast);
  const isOnTheWay = nodes.some((node) => node.endsWith(".after_model") || (node === "tools" && !isPast));
  const parent =
    isOnTheWay && BATCH_NODE in checkpoint.versions_seen && parentConfig && (await saver.getTuple(parentConfig));
  return parent ? batchBefore(saver, parent, true) : undefined;
}

/** The checkpoint that has the interrupts of this one's tasks. After `updateState`, that is an earlier one. */
export async function beforeUpdates(saver: BaseCheckpointSaver, tuple: CheckpointTuple): Promise<CheckpointTuple> {
  const { checkpoint, metadata, parentConfig } = tuple;
  const [node] = triggeredNodes(checkpoint.channel_values);
  const isCarriedOver = node !== undefined && metadata?.source === "update" && pausesIn(tuple).length === 0;
  const parent = isCarriedOver && parentConfig && (await saver.getTuple(parentConfig));
  return parent && triggeredNodes(parent.checkpoint.channel_values).includes(node)
    ? beforeUpdates(saver, parent)
    : tuple;
}

/** A question from before `updateState`, as the first of a task that has had none since. */
function carriedOver(config: RunnableConfig, matches: (request: Request) => unknown): Asked | undefined {
  const { at, pauses = [] } = questionsOf(config)?.carried ?? {};
  const isFirst = pauses.length > 0 && at === stepCheckpointId(config) && !hasAnswers(config);
  const pause = isFirst ? pauses.find(({ value }) => matches((value ?? {}) as Request)) : undefined;
  return pause && { ...pause, position: 0, key: undefined, answer: undefined };
}

/** The key under which a guard asks about a call. With the arguments in it, an approval cannot pass to other ones. */
export function keyOf({ config, call, isCall }: Use): string {
  // A tool that calls its namesake with the same arguments must not be taken for it.
  return JSON.stringify([parallelCallId(config), call.name, call.args, ...(isCall ? [] : ["direct"])]);
}

/** The position of a guard's new question. After `updateState` nothing is open, and an answer without an id is for it. */
export function newPosition(config: RunnableConfig): number {
  return questionsOf(config)?.open.length || hasAnswers(config) ? Infinity : 0;
}

/** The call that a question is about, if a guard has asked it. */
export function callOf({ key, value }: Asked): (Action & { id?: string | undefined; isDirect?: boolean }) | undefined {
  const [id, name, args, direct] = JSON.parse(key || "[]") as unknown[];
  if (args !== undefined) return { id: id ?? undefined, name, args, isDirect: Boolean(direct) } as Action;
  const request = (value ?? {}) as Request & Action;
  const isPerCall = request.type === "tool_approval" || (request.type === "approval" && "toolCallId" in request);
  return isPerCall ? { ...request, id: request.tool_call_id ?? request.toolCallId } : undefined;
}

/**
 * The task's earlier question about a call, if no guard has come to it yet. LangChain's middleware leaves only its
 * answer once the tool has asked something of its own. An edit is then known by its form, and to a guard any decision is.
 */
export function askedAbout(use: Use, isGuard: boolean): Asked | undefined {
  const { config, call, isCall } = use;
  const id = parallelCallId(config);
  const own = findAsked(config, questionsOf(config)?.open ?? [], (asked) => {
    const about = callOf(asked);
    if (!asked.key) {
      // Middleware asks only about a model's call. Ours or LangChain's may be here, and have just got its decision.
      if (!isCall || (!isGuard && (use.clearedBy || decisionOf(lastPlainAnswer(config), call.name)))) return false;
      if (about) return about.id === call.id && about.name === call.name;
      const { type, edited_action } = (asked.answer ?? {}) as { type?: string; edited_action?: Action };
      const isDecision = isGuard ? type && decisionOf(asked.answer, call.name) : edited_action?.name === call.name;
      return asked.value === undefined && isDecision;
    }
    if (about?.name !== call.name || about.id !== id || (isCall && about.isDirect)) return false;
    // A model's call is the same call whatever has become of its arguments.
    return isSameAction(about, call) || (isCall && replyOf(config)?.tool_calls?.some((each) => each.id === call.id));
  });
  if (own || !isCall) return own;
  const isAbout = (action: Partial<Action>): boolean => isSameAction(action as Action, call);
  const byMiddleware = carriedOver(config, (request) => request.tool_call_id === call.id && isAbout(request));
  const byTool = carriedOver(
    config,
    ({ actionRequests }) => actionRequests?.length === 1 && actionRequests.every(isAbout),
  );
  // Without a schema, it is the tool's own interrupt in the same form.
  return byMiddleware ?? (byTool?.response_schema && { ...byTool, key: keyOf(use) });
}

/** The next of the task's earlier questions about a whole message. */
export function askedInBatch(config: RunnableConfig): Asked | undefined {
  const isBatch = (request: unknown): unknown => (request as Request | undefined)?.actionRequests;
  return (
    findAsked(config, questionsOf(config)?.open ?? [], ({ value }) => isBatch(value)) ?? carriedOver(config, isBatch)
  );
}

/** Whether the task has an open question that no caller has come to. */
export function isAnyAsked(config: RunnableConfig): boolean {
  return findAsked(config, questionsOf(config)?.open ?? [], ({ id }) => id) !== undefined;
}
