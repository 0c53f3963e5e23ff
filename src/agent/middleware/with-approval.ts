import type { ToolCall } from "@langchain/core/messages";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { HITLResponse } from "langchain";
import { optionsOf } from "../../base/arguments.js";
import { now } from "../../base/clock.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { answerFor, bindRuns, bindTask } from "../../langgraph/approvals/bind.js";
import { carryOut, type Decision } from "../../langgraph/approvals/decisions.js";
import { askedAbout, keyOf, newPosition } from "../../langgraph/approvals/questions.js";
import type { Request } from "../../langgraph/approvals/recall.js";
import { ask, isInTask, once, parallelCallId, type Timed, type ToolUse } from "../../pregel/index.js";
import { requireDuration, requireDurableRun } from "../waits.js";
import { guarded } from "./guard.js";
import {
  actionSchema,
  ALL_DECISIONS,
  checkDecisions,
  type DecisionType,
  defaultDescription,
  requestFor,
  responseSchema,
  RULE_OPTIONS,
} from "./review.js";

export interface WithApprovalOptions {
  /** The decisions that a person may make. All four by default. */
  readonly allowedDecisions?: readonly DecisionType[] | undefined;
  /** The text that the person sees. */
  readonly description?: string | ((toolCall: ToolCall) => string | Promise<string>) | undefined;
  /** A JSON schema of the arguments, for a form that edits them. */
  readonly argsSchema?: Record<string, unknown> | undefined;
  /** Picks the calls that need approval. */
  readonly when?: ((request: { readonly toolCall: ToolCall }) => boolean | Promise<boolean>) | undefined;
  /** How long a person has to decide, after which the call is rejected. Default: for ever. */
  readonly timeoutMs?: number | undefined;
}

const TIMED_OUT: HITLResponse = {
  decisions: [{ type: "reject", message: "The call was not made, since nobody approved it in time." }],
};

/** A question that is asked again keeps its time. */
function timeoutOf(
  { timeoutMs }: WithApprovalOptions,
  { config }: ToolUse,
  asked: Timed | undefined,
): Timed["timeout"] {
  if (asked?.timeout || timeoutMs == null) return asked?.timeout;
  requireDurableRun(config, "An approval with timeoutMs");
  return { at: now() + Math.ceil(timeoutMs), answer: TIMED_OUT };
}

async function invokeIfApproved(
  tool: StructuredToolInterface,
  options: WithApprovalOptions,
  use: ToolUse,
): Promise<unknown> {
  const { call, config } = use;
  const inTask = isInTask(config);
  if (inTask) await bindTask(config);
  const key = keyOf(use);
  const asked = inTask ? askedAbout(use, true) : undefined;
  if (asked && (asked.key !== key || (asked.value as Request | undefined)?.type)) return answerFor(use, asked);
  if (!asked && options.when && !(await options.when({ toolCall: call }))) return runUnasked(use);

  if (!inTask)
    throw invalidArgument(`${quote(call.name)} needs approval. Call it inside a graph, and pass it the node's config.`);
  const { allowedDecisions = ALL_DECISIONS, argsSchema, description = defaultDescription } = options;
  const text = typeof description === "function" ? await description(call) : description;
  const timeout = timeoutOf(options, use, asked);
  // A question keeps its timeout, even if a deploy has since ruled out a rejection.
  const allowed = new Set<DecisionType>(timeout ? [...allowedDecisions, "reject"] : allowedDecisions);
  const reviews = [{ call, allowedDecisions: [...allowed], argsSchema, description: text }];
  const { answer, position } = ask<HITLResponse>(config, requestFor(reviews), {
    responseSchema: responseSchema(reviews, actionSchema(tool)),
    key,
    timed: timeout && { timeout },
    position: asked?.position ?? newPosition(config),
  });
  return carryOut(use, answer.decisions[0] as Decision, position);
}

/** A call that needs no approval must not be made again each time that another in its task is answered. */
function runUnasked(use: ToolUse): Promise<unknown> {
  const isShared = use.isCall && parallelCallId(use.config) !== undefined;
  return isShared ? once(use.config, use.call.name, keyOf(use), () => use.run()) : use.run();
}

/**
 * A copy of `tool` that asks a person before it runs, whichever agent, subagent or node calls it. Its interrupt value
 * and decisions are those of `humanInTheLoopMiddleware`, for one call.
 *
 * @example
 * const agent = createAgent({ model, tools: [withApproval(pay)], checkpointer });
 * const thread = durableThread(agent, threadId);
 * const [pending] = (await thread.status()).interrupts;
 * await thread.answer({ [pending.id]: { decisions: [{ type: "approve" }] } });
 */
export function withApproval<Tool extends StructuredToolInterface>(tool: Tool, options?: WithApprovalOptions): Tool {
  const copy = guarded(tool, "withApproval", (use) => invokeIfApproved(tool, rule, use));
  const rule = optionsOf(options, "withApproval", { ...RULE_OPTIONS, timeoutMs: true });
  const { allowedDecisions = ALL_DECISIONS, timeoutMs } = rule;
  checkDecisions(tool.name, allowedDecisions);
  if (timeoutMs != null) requireDuration(timeoutMs, "timeoutMs");
  if (timeoutMs != null && !allowedDecisions.includes("reject"))
    throw invalidArgument('A timeout is a rejection, so allowedDecisions must have "reject".');
  bindRuns();
  return copy;
}
