// Finds the question that was asked about a call.
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type Asked,
  findAsked,
  hasAnswers,
  keepQuestion,
  lastTaken,
  type Pause,
  parallelCallId,
  replyOf,
  stepCheckpointId,
  type ToolUse,
} from "../../pregel/index.js";
import { type Action, isSameAction } from "./actions.js";
import { decisionOf, isRefusal } from "./decisions.js";
import { perCallOf, questionsOf, type Request } from "./recall.js";

/** A call, whether middleware or a tool has it. */
type Use = Pick<ToolUse, "config" | "call" | "isCall"> & Partial<Pick<ToolUse, "clearedBy">>;

/** A question from before `updateState`, as the first of a task that has had none since. */
function carriedOver(config: RunnableConfig, matches: (request: Request, pause: Pause) => unknown): Asked | undefined {
  const { at, pauses = [] } = questionsOf(config)?.carried ?? {};
  const isFirst = pauses.length > 0 && at === stepCheckpointId(config) && !hasAnswers(config);
  const pause = isFirst ? pauses.find((each) => matches((each.value ?? {}) as Request, each)) : undefined;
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
export function callOf(asked: Asked): (Action & { id?: string | undefined; isDirect?: boolean }) | undefined {
  const [id, name, args, direct] = JSON.parse(asked.key || "[]") as unknown[];
  if (args !== undefined) return { id: id ?? undefined, name, args, isDirect: Boolean(direct) } as Action;
  return perCallOf(asked);
}

/** Whether middleware, ours or LangChain's, has just asked about this very call and been told to go on. */
export function passedMiddleware({ config, call, isCall }: Use): boolean {
  const taken = isCall ? lastTaken(config, questionsOf(config)?.open ?? []) : undefined;
  const about = taken && perCallOf(taken);
  if (!taken || about?.name !== call.name || about.id !== call.id) return false;
  const decision = decisionOf(taken.answer, call.name);
  if (!decision || isRefusal(decision)) return false;
  // LangChain's middleware keeps only the answer, and the tool may go on to ask something of its own.
  if (taken.id) keepQuestion(config, taken);
  return true;
}

/**
 * The task's earlier question about a call, if no guard has come to it yet. LangChain's middleware leaves only its
 * answer once the tool has asked something of its own. An edit is then known by its form, and to a guard any decision is.
 */
export function askedAbout(use: Use, isGuard: boolean): Asked | undefined {
  const { config, call, isCall } = use;
  const id = parallelCallId(config);
  const isPassed = !isGuard && (use.clearedBy || passedMiddleware(use));
  const own = findAsked(config, questionsOf(config)?.open ?? [], (asked) => {
    const about = callOf(asked);
    if (!asked.key) {
      // Middleware asks only about a model's call.
      if (!isCall || isPassed) return false;
      if (about) return about.id === call.id && about.name === call.name;
      const { type, edited_action } = (asked.answer ?? {}) as { type?: string; edited_action?: Action };
      const isDecision = isGuard ? type && decisionOf(asked.answer, call.name) : edited_action?.name === call.name;
      return asked.value === undefined && isDecision;
    }
    if (about?.name !== call.name || about.id !== id || (isCall && about.isDirect)) return false;
    // A model's call is the same call whatever has become of its arguments, if its id tells it from the others.
    const namesakes = replyOf(config)?.tool_calls?.filter((each) => each.id === call.id);
    return isSameAction(about, call) || (isCall && namesakes?.length === 1);
  });
  if (own || !isCall) return own;
  const isAbout = (action: Partial<Action>): boolean => isSameAction(action as Action, call);
  const byMiddleware = carriedOver(
    config,
    (request, pause) => isAbout(request) && perCallOf(pause)?.id === (call.id ?? ""),
  );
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
