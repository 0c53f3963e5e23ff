import type { NodeConfig } from "./context.js";
import { changedPart } from "./internals.js";

// Reads the answers of a task. A saver's bundle has this file, and none of the code that asks.

export const LABEL = "__edge_answer_for";

/** LangGraph's state for one task. */
export interface Scratchpad {
  readonly resume: unknown[];
  readonly nullResume?: unknown;
  readonly currentTaskInput?: unknown;
  interruptCounter: number;
  callCounter: number;
  consumeNullResume(): unknown;
}

export function scratchpadOf(config: NodeConfig): Scratchpad | undefined {
  const { __pregel_scratchpad: pad, __pregel_send: send, checkpoint_map: inTask } = config?.configurable ?? {};
  if (pad === undefined && send === undefined && inTask === undefined) return undefined;
  const { resume, interruptCounter, callCounter } = (pad ?? {}) as Partial<Scratchpad>;
  if (resume && interruptCounter !== undefined && callCounter !== undefined && send) return pad as Scratchpad;
  throw changedPart("the scratchpad of a task");
}

export function labelOf(entry: unknown): string | undefined {
  return (entry as { [LABEL]?: string } | null | undefined)?.[LABEL];
}

/** Whether the task has asked under a key, written as a JSON list, that has these items in a row. */
export function hasLabelWith(config: NodeConfig, items: readonly unknown[]): boolean {
  return Boolean(
    scratchpadOf(config)?.resume.some((each) => labelOf(each)?.includes(JSON.stringify(items).slice(1, -1))),
  );
}

export function hasTakenAnswer(config: NodeConfig): boolean {
  return scratchpadOf(config)?.interruptCounter !== -1;
}
