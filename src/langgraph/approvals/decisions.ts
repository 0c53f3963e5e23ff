// What a person can decide about a tool call, and what then becomes of the call.
import { type ToolCall, ToolMessage } from "@langchain/core/messages";
import { isCommand } from "@langchain/langgraph/web";
import { hasOwnTask, once, type ToolUse } from "../../pregel/index.js";
import { type Action, isSameAction } from "./actions.js";
import { NOT_MADE } from "./recall.js";

/** A decision not to make the call. */
export type Refusal = { type: "reject"; message?: string | undefined } | { type: "respond"; message: string };

export type Decision = { type: "approve" } | { type: "edit"; editedAction: Action } | Refusal;

/** Stands in for a decision that is missing, or that does not fit the call as it now is. */
export const UNDECIDED: Refusal = { type: "reject", message: NOT_MADE };

export function isRefusal(decision: Decision): decision is Refusal {
  return decision.type === "reject" || decision.type === "respond";
}

interface Spellings {
  readonly decisions?: unknown[];
  readonly type?: string;
  readonly message?: unknown;
  readonly editedAction?: Action;
  readonly edited_action?: Action;
  readonly args?: Action["args"];
}

/** The one decision about a call of the tool `name` that an answer holds, in the spelling of any guard. */
export function decisionOf(answer: unknown, name: string): Decision | undefined {
  const { decisions, type, message, args, ...edit } = (answer ?? {}) as Spellings;
  if (decisions) return decisions.length === 1 ? decisionOf(decisions[0], name) : undefined;
  const editedAction = edit.editedAction ?? edit.edited_action ?? { name, args };
  if (type === "edit")
    return typeof editedAction.args === "object" && editedAction.args
      ? ({ type, editedAction } as Decision)
      : undefined;
  const isValid = typeof message === "string" ? type === "reject" || type === "respond" : type === "reject" && !message;
  return isValid || type === "approve" ? ({ type, message } as Decision) : undefined;
}

/** The index of the call that each request is about, or -1. A call whose arguments have changed is known by its name. */
export function pairUp(requests: readonly Action[], calls: readonly Action[]): number[] {
  const indexes = requests.map(() => -1);
  for (const isMatch of [isSameAction, (a: Action, b: Action) => a.name === b.name]) {
    requests.forEach((request, i) => {
      if (indexes[i] === -1) indexes[i] = calls.findIndex((call, j) => !indexes.includes(j) && isMatch(request, call));
    });
  }
  return indexes;
}

/** The result of a call that is not made. */
export function resultInstead({ id, name }: ToolCall, { type, message }: Refusal): ToolMessage {
  return new ToolMessage({
    content: message ?? `User rejected the tool call for \`${name}\` with id ${id}`,
    name,
    tool_call_id: id ?? "",
    status: type === "respond" ? "success" : "error",
    additional_kwargs: { lc_source: "hitl_interrupt_decision", lc_data: { decision: type } },
  });
}

/** The history still shows an edited call as the model made it, so the result must say what really ran. */
export function editNotice(args: ToolCall["args"], custom?: string | null): string {
  if (custom === null || custom === "") return "";
  return `${custom === undefined ? "" : `${custom} `}The user changed the arguments to ${JSON.stringify(args)}.\n\n`;
}

/** Puts `text` before the result of a call, whether the tool returned it as a message or inside a Command. */
export function withNotice<Result>(result: Result, callId: string | undefined, text: string): Result {
  if (text === "") return result;
  const update: unknown = isCommand(result) ? result.update : undefined;
  // An update is an object, or a list of [channel, value].
  const inCommand = Object.values(update ?? {})
    .flat(2)
    .filter((message) => ToolMessage.isInstance(message) && message.tool_call_id === callId);
  for (const message of [result, ...inCommand]) {
    if (!ToolMessage.isInstance(message)) continue;
    const { content } = message;
    message.content = typeof content === "string" ? text + content : [{ type: "text", text }, ...content];
  }
  return result;
}

/** Makes a call, or does not. `position` is that of the answer, if the task itself has asked. */
export async function carryOut(use: ToolUse, decision: Decision, position?: number): Promise<unknown> {
  const { call, isCall, config } = use;
  if (isRefusal(decision)) {
    const result = resultInstead(call, decision);
    return isCall ? result : result.content;
  }
  const run = async (): Promise<unknown> => {
    if (decision.type === "approve") return use.runCleared(call.args);
    const { args } = decision.editedAction;
    return withNotice(await use.runCleared(args), call.id, editNotice(args));
  };
  // createAgent gives each call a task. Any other task may be interrupted again after this call, and then run again.
  const isAlone = position === undefined || (isCall && hasOwnTask(config, call.name));
  return isAlone ? run() : once(config, call.name, position, run);
}
