import { type ToolCall, ToolMessage } from "@langchain/core/messages";
import { type Command, isGraphBubbleUp } from "@langchain/langgraph/web";
import { MiddlewareError, type ToolCallRequest, ToolInvocationError } from "langchain";
import { TOOL_ERROR_ENDING } from "../../pregel/index.js";

type ToolResult = ToolMessage | Command;

/** Whether LangChain is from before its agents knew bad arguments that have passed through middleware. */
export function isEarlyLangChain(): boolean {
  return !Object.hasOwn(ToolInvocationError, "isInstance");
}

export function errorResult({ id, name }: ToolCall, content: string): ToolMessage {
  return new ToolMessage({ content, name, tool_call_id: id ?? "", status: "error" });
}

/**
 * An agent hands a tool's error to its model, but throws it once any middleware wraps tool calls. Asking for
 * approval must not change that. What other middleware has thrown, and bad arguments, are left to the agent.
 */
export async function callTool<
  Request extends Pick<ToolCallRequest, "toolCall"> & { runtime: { signal?: AbortSignal } },
>(
  request: Request,
  handler: (request: Request) => ToolResult | Promise<ToolResult>,
  args: ToolCall["args"],
): Promise<ToolResult> {
  try {
    return await handler({ ...request, toolCall: { ...request.toolCall, args } });
  } catch (error) {
    // An early LangChain fails the run on bad arguments once any middleware wraps the call.
    if (isEarlyLangChain() && error instanceof ToolInvocationError) {
      return errorResult(request.toolCall, error.message);
    }
    // There, `MiddlewareError.isInstance` is always false.
    const isFromMiddleware = error instanceof MiddlewareError || MiddlewareError.isInstance(error);
    const isForAgent = isGraphBubbleUp(error as Error) || isFromMiddleware || ToolInvocationError.isInstance?.(error);
    if (isForAgent || request.runtime.signal?.aborted) throw error;
    return errorResult(request.toolCall, String(error) + TOOL_ERROR_ENDING);
  }
}
