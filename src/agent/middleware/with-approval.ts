import type { ToolCall } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { HITLResponse } from "langchain";
import { optionsOf } from "../../base/arguments.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { answerFor, bindRuns, bindTask } from "../../langgraph/approvals/bind.js";
import { carryOut, type Decision } from "../../langgraph/approvals/decisions.js";
import { askedAbout, keyOf, newPosition } from "../../langgraph/approvals/questions.js";
import type { Request } from "../../langgraph/approvals/recall.js";
import { ask, isInTask, once, parallelCallId, type ToolUse, useOf } from "../../pregel/index.js";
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
  const reviews = [{ call, allowedDecisions: [...allowedDecisions], argsSchema, description: text }];
  const { answer, position } = ask<HITLResponse>(config, requestFor(reviews), {
    responseSchema: responseSchema(reviews, actionSchema(tool)),
    key,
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
  if (typeof tool?.invoke !== "function" || typeof tool.name !== "string") {
    throw invalidArgument("withApproval takes a LangChain tool, such as tool() returns.");
  }
  const rule = optionsOf(options, "withApproval", RULE_OPTIONS);
  checkDecisions(tool.name, rule.allowedDecisions ?? ALL_DECISIONS);
  bindRuns();
  const invoke = (input: unknown, config?: RunnableConfig): Promise<unknown> =>
    invokeIfApproved(
      tool,
      rule,
      useOf(tool, (...args) => tool.invoke(...args), input, config),
    );
  // A tool's other ways to run, such as stream() and batch(), all go through these two.
  return Object.assign(Object.create(Object.getPrototypeOf(tool) as object) as Tool, tool, { invoke, call: invoke });
}
