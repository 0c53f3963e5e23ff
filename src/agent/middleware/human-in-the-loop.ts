import { AIMessage, type ToolCall, type ToolMessage } from "@langchain/core/messages";
import {
  type AgentMiddleware,
  type HITLRequest,
  type HITLResponse,
  type HumanInTheLoopMiddlewareConfig,
  humanInTheLoopMiddleware as langChainMiddleware,
  type ToolCallRequest,
} from "langchain";
import { z } from "zod/v3";
import { oneOf, optionsOf } from "../../base/arguments.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { bindRuns, bindTask } from "../../langgraph/approvals/bind.js";
import { isSame } from "../../langgraph/approvals/actions.js";
import {
  type Decision,
  editNotice,
  isRefusal,
  pairUp,
  resultInstead,
  withNotice,
} from "../../langgraph/approvals/decisions.js";
import { askedAbout, askedInBatch, isAnyAsked, keyOf, newPosition } from "../../langgraph/approvals/questions.js";
import type { Request } from "../../langgraph/approvals/recall.js";
import { ask, clear, hasOwnTask, replyOf } from "../../pregel/index.js";
import { callTool, isEarlyLangChain } from "./results.js";
import { actionSchema, checkDecisions, requestFor, responseSchema, type Review, RULE_OPTIONS } from "./review.js";
import { type Options, perCallQuestion, reviewOf, type ToolApprovalDecision } from "./rules.js";
import { guardSubagents, handedOnByAgent, handOn, requireHandedOn } from "./subagents.js";

type Runtime = ToolCallRequest["runtime"];

function askBatch(runtime: Runtime, request: HITLRequest, position: number): Decision[] {
  const schema = responseSchema(request.reviewConfigs, actionSchema());
  return ask<HITLResponse>(runtime, request, { responseSchema: schema, position }).answer.decisions as Decision[];
}

/** The decisions about the calls that the task has asked about before, under whatever rules it then had. */
function earlierDecisions(runtime: Runtime, calls: readonly ToolCall[]): Map<ToolCall, Decision> {
  const decided = new Map<ToolCall, Decision>();
  for (let asked = askedInBatch(runtime); asked; asked = askedInBatch(runtime)) {
    const request = asked.value as HITLRequest;
    const decisions = askBatch(runtime, request, asked.position);
    const undecided = calls.filter((call) => !decided.has(call));
    pairUp(request.actionRequests, undecided).forEach((index, i) => {
      const [call, decision] = [undecided[index], decisions[i] as Decision];
      // An approval covers only the arguments that were shown, and an update of the state may have changed them.
      const fits = decision.type !== "approve" || isSame(call?.args, request.actionRequests[i]?.args);
      if (call && fits) decided.set(call, decision);
    });
  }
  return decided;
}

/** One interrupt for all the calls of a model's message, before any of them is made. */
async function reviewBatch(
  options: Options,
  state: ToolCallRequest["state"],
  runtime: Runtime,
): Promise<{ messages: (AIMessage | ToolMessage)[]; jumpTo: "model" | undefined } | undefined> {
  const message = state.messages.findLast((each) => AIMessage.isInstance(each));
  if (!message?.tool_calls?.length) return undefined;
  requireHandedOn(options);
  await bindTask(runtime);
  const proposed = message.tool_calls;
  const decided = earlierDecisions(runtime, proposed);
  const reviews: Review[] = [];
  for (const toolCall of proposed.filter((call) => !decided.has(call))) {
    const review = await reviewOf(options, { toolCall, tool: undefined, state, runtime });
    if (review) reviews.push(review);
  }
  const decisions = reviews.length > 0 ? askBatch(runtime, requestFor(reviews), newPosition(runtime)) : [];
  for (const [i, { call }] of reviews.entries()) decided.set(call, decisions[i] as Decision);
  if (decided.size === 0) return undefined;

  // As in LangChain, the calls that were reviewed come last.
  const calls = proposed.filter((call) => !decided.has(call));
  const results: ToolMessage[] = [];
  for (const [call, decision] of decided) {
    calls.push(decision.type === "edit" ? { type: "tool_call", ...decision.editedAction, id: call.id } : call);
    if (isRefusal(decision)) results.push(resultInstead(call, decision));
  }
  message.tool_calls = calls;
  return { messages: [message, ...results], jumpTo: results.length === calls.length ? "model" : undefined };
}

/** An interrupt for each call, in the task that makes it. */
function reviewEach(options: Options): NonNullable<AgentMiddleware["wrapToolCall"]> {
  return async (request, handler) => {
    const { toolCall: call, runtime } = request;
    const reply = replyOf(runtime);
    handOn(options, runtime);
    // An early LangChain does not refuse this itself.
    if (!hasOwnTask(runtime) && (reply?.tool_calls?.length ?? 0) > 1 && isEarlyLangChain()) {
      throw invalidArgument('"per_call" needs a task for each call. Version "v1" runs every tool call in one task.');
    }
    await bindTask(runtime);
    const use = { config: runtime, call, isCall: true };
    const asked = askedAbout(use, true);
    const { type, args } = (asked?.value ?? {}) as Request;
    const isOwn = asked?.value ? type === "tool_approval" && isSame(args, call.args) : asked?.key === undefined;
    // Any other question is answered where the tool is called.
    const review = isOwn ? await reviewOf(options, request, asked !== undefined) : undefined;
    if (!review) return callTool(request, handler, call.args);

    const [value, schema] = perCallQuestion(review, request.tool);
    // Without a label, the answer is stored where LangChain's own middleware would look for it.
    const place = asked ?? { key: isAnyAsked(runtime) ? keyOf(use) : undefined, position: newPosition(runtime) };
    const { answer } = ask<ToolApprovalDecision>(runtime, value, {
      ...schema,
      key: place.key,
      position: place.position,
    });
    if (answer.type === "approve") return callTool(request, handler, clear(call.args));
    if (answer.type !== "edit") return resultInstead(call, answer);
    const edited = answer.edited_action.args;
    return withNotice(await callTool(request, handler, clear(edited)), call.id, editNotice(edited, options.editNotice));
  };
}

/**
 * LangChain's `humanInTheLoopMiddleware` for any runtime, with the same options, interrupt values and decisions.
 * An answer that is not an allowed decision leaves the interrupt open.
 *
 * Its rules also hold for the subagents that this agent's tools call, as in deepagents.
 *
 * @example
 * const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true } })];
 * const thread = durableThread(createAgent({ model, tools, middleware, checkpointer }), threadId);
 * const [pending] = (await thread.status()).interrupts;
 * await thread.answer({ [pending.id]: { decisions: [{ type: "approve" }] } });
 */
export function humanInTheLoopMiddleware(
  options: HumanInTheLoopMiddlewareConfig,
): ReturnType<typeof langChainMiddleware> {
  if (typeof options !== "object" || options === null || Array.isArray(options.interruptOn)) {
    throw invalidArgument("humanInTheLoopMiddleware takes { interruptOn: { toolName: true } }.");
  }
  optionsOf(options, "humanInTheLoopMiddleware", {
    interruptOn: true,
    descriptionPrefix: true,
    interruptMode: true,
    editNotice: true,
  });
  oneOf(options.interruptMode, "interruptMode", "batched", "per_call");
  for (const [name, rule] of Object.entries(options.interruptOn ?? {})) {
    // Only `false` turns a guard off. A rule that is `undefined` lacks its decisions, and is refused.
    if (typeof rule === "boolean") continue;
    checkDecisions(name, optionsOf(rule, `The rule for ${quote(name)}`, RULE_OPTIONS).allowedDecisions);
  }
  bindRuns();
  guardSubagents();
  // LangChain's supplies the name and the context schema, by which createAgent knows it. Only the hooks are replaced.
  const original = langChainMiddleware(options);
  // An older LangChain's schema would strip `when` from the context's rules, which `reviewOf` checks anyway.
  if (isEarlyLangChain()) original.contextSchema = original.contextSchema?.extend({ interruptOn: z.any() }) as never;
  if (options.interruptMode === "per_call")
    return { ...original, afterModel: undefined, wrapToolCall: reviewEach(options) };
  const hook = (state: ToolCallRequest["state"], runtime: Runtime) => reviewBatch(options, state, runtime);
  return handedOnByAgent({ ...original, afterModel: { canJumpTo: ["model"], hook } }, options);
}
