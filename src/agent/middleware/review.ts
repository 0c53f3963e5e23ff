// LangChain's format for reviewing tool calls, which UI kits read: the request, the decisions and their results.
import type { ToolCall } from "@langchain/core/messages";
import { interopZodTransformInputSchema, isZodSchemaV4 } from "@langchain/core/utils/types";
import type { HITLRequest, InterruptOnConfig } from "langchain";
import { z } from "zod/v4";
import type { OptionNames } from "../../base/arguments.js";
import { invalidArgument, quote } from "../../base/errors.js";

// Older releases of LangChain lack some of these types, so the published ones cannot name its own.
export type DecisionType = "approve" | "edit" | "reject" | "respond";

export const ALL_DECISIONS: DecisionType[] = ["approve", "edit", "reject", "respond"];

/** What the rule for one tool takes, in `interruptOn` and in `withApproval`. */
export const RULE_OPTIONS: OptionNames<InterruptOnConfig> = {
  allowedDecisions: true,
  description: true,
  argsSchema: true,
  when: true,
};

/** A tool call that waits for a decision. */
export interface Review extends Pick<InterruptOnConfig, "allowedDecisions" | "argsSchema"> {
  readonly call: ToolCall;
  readonly description: string;
}

/** An interrupt that allows no decision could never be answered. */
export function checkDecisions(toolName: string, allowed: readonly DecisionType[]): void {
  if (Array.isArray(allowed) && allowed.length > 0 && allowed.every((type) => ALL_DECISIONS.includes(type))) return;
  throw invalidArgument(`allowedDecisions for ${quote(toolName)} must list some of ${ALL_DECISIONS.join(", ")}.`);
}

export function defaultDescription({ name, args }: ToolCall, prefix = "Tool execution requires approval"): string {
  return `${prefix}\n\nTool: ${name}\nArgs: ${JSON.stringify(args, null, 2)}`;
}

export function requestFor(reviews: readonly Review[]): HITLRequest {
  return {
    actionRequests: reviews.map(({ call: { name, args }, description }) => ({ name, args, description })),
    reviewConfigs: reviews.map(({ call, allowedDecisions, argsSchema }) => ({
      actionName: call.name,
      allowedDecisions,
      ...(argsSchema && { argsSchema }),
    })),
  };
}

/** What an edit may ask for: any call, or only a call of `tool`. Its arguments are checked if it has a Zod 4 schema. */
export function actionSchema(tool?: { name: string; schema?: unknown }): z.ZodType {
  // Without its transforms, since the tool applies them itself.
  const input = isZodSchemaV4(tool?.schema) ? interopZodTransformInputSchema(tool.schema, true) : undefined;
  return z.object({
    name: tool ? z.literal(tool.name) : z.string(),
    args: input instanceof z.ZodObject ? input : z.record(z.string(), z.unknown()),
  });
}

/** `edit` holds the fields of an edit, which LangChain's two interrupt modes spell differently. */
export function decisionSchema(allowed: readonly DecisionType[], edit: Record<string, z.ZodType>): z.ZodType {
  const fields = { approve: {}, edit, reject: { message: z.string().optional() }, respond: { message: z.string() } };
  const options: z.ZodObject[] = [...new Set(allowed)].map((type) =>
    z.object({ type: z.literal(type), ...fields[type] }),
  );
  return options.length > 1 ? z.discriminatedUnion("type", options as [z.ZodObject]) : (options[0] as z.ZodType);
}

/** One decision for each review, in order. */
export function responseSchema(
  reviews: readonly Pick<Review, "allowedDecisions">[],
  editedAction: z.ZodType,
): z.ZodType {
  const decisions = reviews.map(({ allowedDecisions }) => decisionSchema(allowedDecisions, { editedAction }));
  return z.object({ decisions: z.tuple(decisions as [z.ZodType]) });
}
