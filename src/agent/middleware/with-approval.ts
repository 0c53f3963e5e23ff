import type { ToolCall } from "@langchain/core/messages";
import { ensureConfig, type RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { Decision, HITLResponse } from "langchain";
import { optionsOf } from "../../base/arguments.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { ask, hasOwnTask, isInTask, once, parallelCallId } from "../../pregel/index.js";
import { editNotice, withNotice } from "./results.js";
import {
  actionSchema,
  ALL_DECISIONS,
  checkDecisions,
  type DecisionType,
  defaultDescription,
  requestFor,
  responseSchema,
  resultInstead,
  RULE_OPTIONS,
} from "./review.js";

export interface WithApprovalOptions {
  /** The decisions that a person may make. All four by default. */
  readonly allowedDecisions?: readonly DecisionType[] | undefined;
  /** The text that the person sees. */
  readonly description?: string | ((toolCall: ToolCall) => string | Promise<string>) | undefined;
  /** A JSON schema of the arguments, for a form that edits them. */
  readonly argsSchema?: Record<string, unknown> | undefined;
  /** Picks the calls that need approval. It is called again after the answer, and must return the same result. */
  readonly when?: ((request: { readonly toolCall: ToolCall }) => boolean | Promise<boolean>) | undefined;
}

async function invokeIfApproved(
  tool: StructuredToolInterface,
  options: WithApprovalOptions,
  input: unknown,
  given: RunnableConfig | undefined,
): Promise<unknown> {
  const { name } = tool;
  const isCall = (input as Partial<ToolCall> | undefined)?.type === "tool_call";
  const call = isCall ? { ...(input as ToolCall), name } : { name, args: input as ToolCall["args"] };
  const config = { ...ensureConfig(given), toolCall: call };
  const invoke = (args: unknown): Promise<unknown> => tool.invoke(isCall ? { ...call, args } : args, given);
  if (options.when && !(await options.when({ toolCall: call }))) return invoke(call.args);

  if (!isInTask(config))
    throw invalidArgument(`${quote(name)} needs approval. Call it inside a graph, and pass it the node's config.`);
  const { allowedDecisions = ALL_DECISIONS, argsSchema, description = defaultDescription } = options;
  const text = typeof description === "function" ? await description(call) : description;
  const reviews = [{ call, allowedDecisions: [...allowedDecisions], argsSchema, description: text }];
  const schema = responseSchema(reviews, actionSchema(tool));
  // With the arguments in the key, an approval cannot pass to a call that the person has not seen.
  const key = JSON.stringify([parallelCallId(config), name, call.args]);
  const { answer, position } = ask<HITLResponse>(config, requestFor(reviews), { responseSchema: schema }, key);

  const decision = answer.decisions[0] as Decision;
  if (decision.type === "reject" || decision.type === "respond") {
    const result = resultInstead(call, decision);
    return isCall ? result : result.content;
  }
  const run = async (): Promise<unknown> => {
    if (decision.type === "approve") return invoke(call.args);
    const { args } = decision.editedAction;
    return withNotice(await invoke(args), (call as ToolCall).id, editNotice(args));
  };
  // createAgent gives each call a task. Any other task may be interrupted again after this call, and then run again.
  return isCall && hasOwnTask(config, name) ? run() : once(config, name, position, run);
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
  const invoke = (input: unknown, config?: RunnableConfig): Promise<unknown> =>
    invokeIfApproved(tool, rule, input, config);
  // A tool's other ways to run, such as stream() and batch(), all go through these two.
  return Object.assign(Object.create(Object.getPrototypeOf(tool) as object) as Tool, tool, { invoke, call: invoke });
}
