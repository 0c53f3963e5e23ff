import type { ToolCall } from "@langchain/core/messages";

export type Action = Pick<ToolCall, "name" | "args">;

export function isSame(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

export function isSameAction(a: Action, b: Action): boolean {
  return a.name === b.name && isSame(a.args, b.args);
}
