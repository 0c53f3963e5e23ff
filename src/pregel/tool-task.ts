import type { AIMessage } from "@langchain/core/messages";
import { scratchpadOf } from "./scratchpad.js";
import type { NodeConfig } from "./context.js";

// What a tool can tell of the task that calls it.

/** The last message of a model among these. */
export function lastReplyIn(messages: readonly unknown[]): AIMessage | undefined {
  return messages.findLast((each) => (each as AIMessage | null | undefined)?.type === "ai") as AIMessage | undefined;
}

/** The model's message whose calls the task makes. */
export function replyOf(config: NodeConfig): AIMessage | undefined {
  return lastReplyIn(Object.values(scratchpadOf(config)?.currentTaskInput ?? {}).flat());
}

/**
 * The id of the tool call that `config` was made for, if it is one of several that the task's input holds.
 * The id of a call that the task made up itself may differ when the task runs again.
 */
export function parallelCallId(config: NodeConfig): string | undefined {
  const id = (config as { toolCall?: { id?: string } } | undefined)?.toolCall?.id;
  const input = scratchpadOf(config)?.currentTaskInput;
  if (id === undefined || typeof input !== "object" || input === null || "lg_tool_call" in input) return undefined;
  const messages = Object.values(input).flat() as ({ tool_calls?: { id?: string }[] } | null | undefined)[];
  const isParallel = (calls: { id?: string }[] | undefined): boolean =>
    Array.isArray(calls) && calls.length > 1 && calls.some((call) => call?.id === id);
  return messages.some((message) => isParallel(message?.tool_calls)) ? id : undefined;
}

/** Whether `config` is that of a graph's task, in which a call can interrupt. */
export function isInTask(config: NodeConfig): boolean {
  return scratchpadOf(config) !== undefined;
}

/** Whether the task has been given any answer, or has a label that waits for one. */
export function hasAnswers(config: NodeConfig): boolean {
  return Boolean(scratchpadOf(config)?.resume.length);
}

/** Whether the task was made for one call, as `createAgent` makes them, and if a tool is named, of that tool. */
export function hasOwnTask(config: NodeConfig, toolName?: string): boolean {
  const input = scratchpadOf(config)?.currentTaskInput as { lg_tool_call?: { name: string } } | null | undefined;
  const name = input?.lg_tool_call?.name;
  return name !== undefined && name === (toolName ?? name);
}

/** The namespace of the graph that the task is part of. */
export function graphNamespace({ configurable }: NodeConfig): string {
  return String(configurable?.["checkpoint_ns"]).replace(/\|?[^|]*$/, "");
}

/** The id of the checkpoint that the task follows. */
export function stepCheckpointId(config: NodeConfig): string {
  return (
    (config.configurable?.["checkpoint_map"] as Record<string, string> | undefined)?.[graphNamespace(config)] ?? ""
  );
}

/** The id of the one tool call that a task runs, from its input as an agent sends it. */
export function toolCallOfTask(input: unknown): string | undefined {
  const { lg_tool_call, tool_call } = Object(input) as Record<string, unknown>;
  const [call, another] = Array.isArray(input) ? input : [lg_tool_call ?? tool_call];
  return another === undefined && call?.args !== undefined && typeof call.id === "string" ? call.id : undefined;
}
