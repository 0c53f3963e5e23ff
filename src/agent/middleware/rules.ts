// The rules of `humanInTheLoopMiddleware`, and the question that each of its modes asks about one call.
import type { HumanInTheLoopMiddlewareConfig, ToolCallRequest } from "langchain";
import { invalidArgument, quote } from "../../base/errors.js";
import type { Refusal } from "../../langgraph/approvals/decisions.js";
import type { InterruptOptions } from "../../pregel/index.js";
import {
  actionSchema,
  ALL_DECISIONS,
  checkDecisions,
  decisionSchema,
  defaultDescription,
  type Review,
} from "./review.js";

export type Options = HumanInTheLoopMiddlewareConfig;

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

/** The run's context may replace `interruptOn`. */
export function rulesOf(options: Options, context: unknown): NonNullable<Options["interruptOn"]> {
  return (context as Options | undefined)?.interruptOn ?? options.interruptOn ?? {};
}

/** The review that a call needs, if any. One that has been asked about needs it whatever `when` now says. */
export async function reviewOf(
  options: Options,
  request: ToolCallRequest,
  wasAsked: boolean = false,
): Promise<Review | undefined> {
  const { toolCall: call, state, runtime } = request;
  const rules = rulesOf(options, runtime.context);
  const given = Object.hasOwn(rules, call.name) && rules[call.name];
  if (!given) return undefined;
  const { allowedDecisions, argsSchema, description, when } =
    given === true ? { allowedDecisions: ALL_DECISIONS } : given;
  checkDecisions(call.name, allowedDecisions);
  if (!wasAsked && when && !(await when(request))) return undefined;
  const text = typeof description === "function" ? await description(call, state, runtime) : description;
  return {
    call,
    allowedDecisions,
    argsSchema,
    description: text ?? defaultDescription(call, options.descriptionPrefix),
  };
}

/** The value of an interrupt under `per_call`, and the schema of its answer. */
export function perCallQuestion(review: Review, tool: unknown): [ToolApprovalRequest, InterruptOptions] {
  const {
    call: { id, name, args },
    description,
    allowedDecisions,
  } = review;
  if (id === undefined)
    throw invalidArgument(`The model's call of ${quote(name)} has no id, so it cannot be reviewed.`);
  const action = actionSchema({ name, schema: (tool as { schema?: unknown } | undefined)?.schema });
  return [
    { type: "tool_approval", tool_call_id: id, name, args, description },
    { responseSchema: decisionSchema(allowedDecisions, { edited_action: action }) },
  ];
}
