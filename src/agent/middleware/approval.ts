import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { getCurrentTaskInput } from "@langchain/langgraph/web";
import { type AgentMiddleware, createMiddleware } from "langchain";
import { z } from "zod/v4";
import { invalidArgument } from "../../base/errors.js";
import type { NodeConfig } from "../../pregel/index.js";
import { interrupt } from "../interrupt.js";
import { callTool, editNotice, errorResult, withNotice } from "./results.js";

/** The value of the interrupt that asks about one tool call. */
export interface ApprovalRequest {
  readonly type: "approval";
  readonly toolCallId: string | undefined;
  readonly name: string;
  readonly args: Record<string, unknown>;
}

/** The answer to an `ApprovalRequest`. A rejection's message goes to the model. */
export type ApprovalDecision =
  | { readonly type: "approve" }
  | { readonly type: "edit"; readonly args: Record<string, unknown> }
  | { readonly type: "reject"; readonly message?: string | undefined };

export interface ApprovalOptions {
  /** The tools that need approval, by name: always, or when a function of the call's arguments says so. */
  readonly tools: readonly string[] | Readonly<Record<string, boolean | ((args: Record<string, unknown>) => boolean)>>;
}

const DECISION = z.discriminatedUnion("type", [
  z.object({ type: z.literal("approve") }),
  z.object({ type: z.literal("edit"), args: z.record(z.string(), z.unknown()) }),
  z.object({ type: z.literal("reject"), message: z.string().optional() }),
]);

/** Calls that share a task all run again after each answer, those already made too. */
function requireOwnTask(config: NodeConfig, messages: readonly BaseMessage[]): void {
  const calls = messages.findLast((message) => AIMessage.isInstance(message))?.tool_calls ?? [];
  if (calls.length < 2 || "lg_tool_call" in getCurrentTaskInput<object>(config)) return;
  throw invalidArgument('approvalMiddleware needs a task for each tool call. Leave version: "v1" out of createAgent.');
}

/**
 * Makes a `createAgent` agent ask a person before it calls some tools, in any runtime. Each call is a question of
 * its own, and an answer that is not a decision leaves it open.
 *
 * It guards this agent alone. A subagent that is given the same tool, as in deepagents, calls it without asking:
 * use `withApproval` there.
 *
 * @example
 * const agent = createAgent({ model, tools, checkpointer, middleware: [approvalMiddleware({ tools: ["pay"] })] });
 * const thread = durableThread(agent, threadId);
 * const [question] = (await thread.status()).interrupts;
 * await thread.answer({ [question.id]: { type: "approve" } });
 */
export function approvalMiddleware(options: ApprovalOptions): AgentMiddleware<undefined, undefined> {
  const tools = options?.tools;
  if (typeof tools !== "object" || tools === null) {
    throw invalidArgument("approvalMiddleware takes { tools }: the names of the tools that need approval.");
  }
  const rules = new Map(Array.isArray(tools) ? tools.map((name: string) => [name, true]) : Object.entries(tools));
  return createMiddleware({
    name: "ApprovalMiddleware",
    async wrapToolCall(request, handler) {
      const { toolCall, runtime } = request;
      const { id, name, args } = toolCall;
      const rule = rules.get(name);
      if (!(typeof rule === "function" ? rule(args) : rule)) return callTool(request, handler, args);

      requireOwnTask(runtime, request.state.messages);
      const question: ApprovalRequest = { type: "approval", toolCallId: id, name, args };
      const decision = interrupt<ApprovalDecision>(runtime, question, { responseSchema: DECISION });
      if (decision.type === "approve") return callTool(request, handler, args);
      if (decision.type === "reject") {
        return errorResult(toolCall, decision.message ?? "The user rejected this call, and it was not made.");
      }
      return withNotice(await callTool(request, handler, decision.args), id, editNotice(decision.args));
    },
  });
}
