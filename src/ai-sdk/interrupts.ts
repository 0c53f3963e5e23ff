// An interrupt as the AI SDK's tool parts, and what a person has done with those as its answer.
import { invalidArgument } from "../base/errors.js";
import { type Fields, type Interrupt, isSame, type Part } from "./shapes.js";

/** An interrupt that is no approval is shown as a call of this tool, whose output the page gives. */
const QUESTION = "tool-interrupt";

interface Action {
  readonly name: string;
  readonly args: unknown;
  readonly description?: string;
  readonly tool_call_id?: string;
}

function isPerCall({ value }: Interrupt): boolean {
  return Object(value).type === "tool_approval";
}

/** The calls that an interrupt wants approved, each with the id of its approval. */
function actionsOf(interrupt: Interrupt): (Action & { readonly id: string })[] {
  const actions: unknown = isPerCall(interrupt) ? [interrupt.value] : Object(interrupt.value).actionRequests;
  const isApproval = Array.isArray(actions) && actions.every((action) => typeof Object(action).name === "string");
  return isApproval ? (actions as Action[]).map((action, i) => ({ ...action, id: `${interrupt.id}-${i}` })) : [];
}

function isOpenCall({ state }: Part): boolean {
  return state === "input-available";
}

/** A reply's parts with what its thread now asks. */
export function withInterrupts(reply: readonly Part[], interrupts: readonly Interrupt[]): Part[] {
  const parts = [...reply];
  const questions: Part[] = [];
  for (const interrupt of interrupts) {
    const actions = actionsOf(interrupt);
    if (actions.length === 0)
      questions.push({ type: QUESTION, toolCallId: interrupt.id, state: "input-available", input: interrupt.value });
    for (const { id, name, args, description, tool_call_id: callId } of actions) {
      const type = `tool-${name}`;
      const index = parts.findIndex(
        (part) =>
          isOpenCall(part) && part.type === type && isSame(part.input, args) && (!callId || callId === part.toolCallId),
      );
      // A subagent's call is not among the messages, so it gets a part of its own.
      const call = parts[index] ?? { type, toolCallId: id, input: args, providerExecuted: true };
      const approval = { id, ...(description !== undefined && { requestReason: description }) };
      parts[index === -1 ? parts.length : index] = { ...call, state: "approval-requested", approval };
    }
  }
  const asking = parts.filter(({ state }) => state === "approval-requested");
  if (asking.length === 0 || !parts.some(isOpenCall)) return [...parts, ...questions];
  // The AI SDK sends approvals only once the other calls of their step have results, and these wait for the approvals.
  return [...parts.filter((part) => !asking.includes(part)), { type: "step-start" }, ...asking, ...questions];
}

/** The id of the approval or the question that a part is. */
export function askedIn({ type, toolCallId, approval }: Part): string | undefined {
  return type === QUESTION ? toolCallId : approval?.id;
}

export function isAnswered({ type, state }: Part): boolean {
  return state === "approval-responded" || (type === QUESTION && state?.startsWith("output-") === true);
}

function decisionOf({ approval }: Part): Fields {
  return approval?.approved === true ? { type: "approve" } : { type: "reject", message: approval?.reason || undefined };
}

function answerTo(interrupt: Interrupt, answered: readonly Part[]): unknown {
  const partOf = (id: string): Part | undefined => answered.find((part) => askedIn(part) === id);
  const actions = actionsOf(interrupt);
  if (actions.length === 0) {
    const part = partOf(interrupt.id);
    if (part && part.output === undefined) throw invalidArgument("The answer to an interrupt needs an output.");
    return part?.output;
  }
  const decisions = actions.flatMap(({ id }) => partOf(id) ?? []).map(decisionOf);
  if (decisions.length === 0) return undefined;
  if (decisions.length < actions.length)
    throw invalidArgument("These calls are approved together, so answer each of them before you send.");
  return isPerCall(interrupt) ? decisions[0] : { decisions };
}

/** The answers by id that some parts give to the interrupts which are still open. */
export function answersTo(interrupts: readonly Interrupt[], answered: readonly Part[]): Fields {
  const answers = interrupts.map((interrupt) => [interrupt.id, answerTo(interrupt, answered)] as const);
  return Object.fromEntries(answers.filter(([, answer]) => answer !== undefined));
}
