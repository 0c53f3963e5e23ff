import { AIMessage, type ToolCall, type ToolMessage } from "@langchain/core/messages";
import {
  type AgentMiddleware,
  type Decision,
  type HITLResponse,
  type HumanInTheLoopMiddlewareConfig,
  humanInTheLoopMiddleware as langChainMiddleware,
  type ToolCallRequest,
} from "langchain";
import { z } from "zod/v3";
import { optionsOf, oneOf } from "../../base/arguments.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { interrupt } from "../interrupt.js";
import { callTool, editNotice, isEarlyLangChain, withNotice } from "./results.js";
import {
  actionSchema,
  ALL_DECISIONS,
  checkDecisions,
  decisionSchema,
  defaultDescription,
  type Refusal,
  requestFor,
  responseSchema,
  resultInstead,
  type Review,
  RULE_OPTIONS,
} from "./review.js";

type Options = HumanInTheLoopMiddlewareConfig;

/** The value of an interrupt under `interruptMode: "per_call"`. */
export type ToolApprovalRequest = {
  type: "tool_approval";
  tool_call_id: string;
  name: string;
  args: Record<string, unknown>;
  description: string;
};

/** The answer to a `ToolApprovalRequest`. */
export type ToolApprovalDecision =
  { type: "approve" } | { type: "edit"; edited_action: { name: string; args: Record<string, unknown> } } | Refusal;

/** The review that a call needs, if any. The run's context may replace `interruptOn`. */
async function reviewOf(options: Options, request: ToolCallRequest): Promise<Review | undefined> {
  const { toolCall: call, state, runtime } = request;
  const rules = (runtime.context as Options | undefined)?.interruptOn ?? options.interruptOn ?? {};
  const given = Object.hasOwn(rules, call.name) && rules[call.name];
  if (!given) return undefined;
  const { allowedDecisions, argsSchema, description, when } =
    given === true ? { allowedDecisions: ALL_DECISIONS } : given;
  checkDecisions(call.name, allowedDecisions);
  if (when && !(await when(request))) return undefined;
  const text = typeof description === "function" ? await description(call, state, runtime) : description;
  return {
    call,
    allowedDecisions,
    argsSchema,
    description: text ?? defaultDescription(call, options.descriptionPrefix),
  };
}

/** One interrupt for all the calls of a model's message, before any of them is made. */
async function reviewBatch(
  options: Options,
  state: ToolCallRequest["state"],
  runtime: ToolCallRequest["runtime"],
): Promise<{ messages: (AIMessage | ToolMessage)[]; jumpTo: "model" | undefined } | undefined> {
  const message = state.messages.findLast((each) => AIMessage.isInstance(each));
  const calls: ToolCall[] = [];
  const reviews: Review[] = [];
  for (const toolCall of message?.tool_calls ?? []) {
    const review = await reviewOf(options, { toolCall, tool: undefined, state, runtime });
    if (review) reviews.push(review);
    else calls.push(toolCall);
  }
  if (!message || reviews.length === 0) return undefined;

  const schema = responseSchema(reviews, actionSchema());
  const { decisions } = interrupt<HITLResponse>(runtime, requestFor(reviews), { responseSchema: schema });
  const results: ToolMessage[] = [];
  for (const [i, { call }] of reviews.entries()) {
    const decision = decisions[i] as Decision;
    calls.push(decision.type === "edit" ? { type: "tool_call", ...decision.editedAction, id: call.id } : call);
    if (decision.type === "reject" || decision.type === "respond") results.push(resultInstead(call, decision));
  }
  message.tool_calls = calls;
  return { messages: [message, ...results], jumpTo: results.length === calls.length ? "model" : undefined };
}

/** An interrupt for each call, in the task that makes it. */
function reviewEach(options: Options): NonNullable<AgentMiddleware["wrapToolCall"]> {
  return async (request, handler) => {
    const { id, name, args } = request.toolCall;
    const review = await reviewOf(options, request);
    if (!review) return callTool(request, handler, args);
    if (id === undefined)
      throw invalidArgument(`The model's call of ${quote(name)} has no id, so it cannot be reviewed.`);

    const { description, allowedDecisions } = review;
    const value: ToolApprovalRequest = { type: "tool_approval", tool_call_id: id, name, args, description };
    const action = actionSchema({ name, schema: (request.tool as { schema?: unknown } | undefined)?.schema });
    const schema = decisionSchema(allowedDecisions, { edited_action: action });
    const decision = interrupt<ToolApprovalDecision>(request.runtime, value, { responseSchema: schema });
    if (decision.type === "approve") return callTool(request, handler, args);
    if (decision.type !== "edit") return resultInstead(request.toolCall, decision);
    const edited = decision.edited_action.args;
    return withNotice(await callTool(request, handler, edited), id, editNotice(edited, options.editNotice));
  };
}

/**
 * LangChain's `humanInTheLoopMiddleware` for any runtime, with the same options, interrupt values and decisions.
 * An answer that is not an allowed decision leaves the interrupt open.
 *
 * It guards this agent alone. A subagent that is given the same tool, as in deepagents, calls it without asking:
 * use `withApproval` there.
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
  // LangChain's supplies the name and the context schema, by which createAgent knows it. Only the hooks are replaced.
  const original = langChainMiddleware(options);
  // An older LangChain's schema would strip `when` from the context's rules, which `reviewOf` checks anyway.
  if (isEarlyLangChain()) original.contextSchema = original.contextSchema?.extend({ interruptOn: z.any() }) as never;
  if (options.interruptMode === "per_call")
    return { ...original, afterModel: undefined, wrapToolCall: reviewEach(options) };
  return {
    ...original,
    afterModel: { canJumpTo: ["model"], hook: (state, runtime) => reviewBatch(options, state, runtime) },
  };
}
