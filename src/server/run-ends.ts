import { mergeUsageMetadata, type UsageMetadata } from "@langchain/core/messages";
import { errorFrom, type RunEnd, type RunInfo } from "../engine/index.js";
import type { AgentServerOptions } from "./options.js";

type EndedRun = Parameters<NonNullable<AgentServerOptions["onRunEnd"]>>[0];

/** To clients, `interrupted` means cancelled. A run that ends at an interrupt is a `success`. */
export function statusOfOutcome(outcome: RunInfo["outcome"]): EndedRun["status"] {
  if (outcome === "failed") return "error";
  return outcome === "cancelled" || outcome === "rolledBack" ? "interrupted" : "success";
}

/** LangChain's sum has empty details even where no provider has given any. */
function withoutEmptyDetails(usage: UsageMetadata): UsageMetadata {
  const fields = Object.entries(usage).filter(
    ([, value]) => typeof value === "number" || Object.keys(value).length > 0,
  );
  return Object.fromEntries(fields) as UsageMetadata;
}

/** What `onRunEnd` is given. */
export function endedRunOf({
  user,
  assistantId,
  graphId,
  isStateless,
  threadId,
  runId,
  outcome,
  error,
  usage,
}: RunEnd): EndedRun {
  const total = usage.reduce((sum, [, each]) => mergeUsageMetadata(sum, each), mergeUsageMetadata());
  return {
    user,
    threadId: isStateless ? undefined : threadId,
    runId,
    assistantId,
    ...(graphId && { graphId }),
    status: statusOfOutcome(outcome),
    error: error && errorFrom(error, threadId),
    usage: withoutEmptyDetails(total),
    usageByModel: Object.fromEntries(usage.map(([model, each]) => [model, withoutEmptyDetails(each)])),
  };
}
