import type { ToolMessage } from "@langchain/core/messages";
import * as langgraph from "@langchain/langgraph/web";
import { withConfig } from "./context.js";

// What older releases of LangGraph lack. It exports no version, so each is found by a trait of the release.

/** Since 1.4.4, which added `DeltaValue`, a call's callbacks join those of `withConfig` and do not replace them. */
export function mergesCallbacks(): boolean {
  return "DeltaValue" in langgraph;
}

/** Since 1.4.16, `interrupt()` takes options, such as `responseSchema`. */
export function hasInterruptOptions(): boolean {
  return langgraph.interrupt.length >= 2;
}

/** Since 1.4.8, `durability: "sync"` stores each step before the next. The nearest trait to that is from 1.4.16. */
export function storesEachStep(): boolean {
  return hasInterruptOptions();
}

/** The interrupt that a call throws. */
export function pauseOf(interrupting: () => unknown): langgraph.GraphInterrupt {
  try {
    return interrupting() as never;
  } catch (error) {
    if (langgraph.isGraphInterrupt(error)) return error;
    throw error;
  }
}

/** Since 1.7.0, LangGraph's own `interrupt()` gives each interrupt of a task an id of its own. */
export function hasUniqueInterruptIds(): boolean {
  const [first, second] = [[], [0]].map((resume) => {
    const scratchpad = { resume, interruptCounter: resume.length - 1 };
    const configurable = { checkpoint_ns: "probe", __pregel_checkpointer: {}, __pregel_scratchpad: scratchpad };
    return pauseOf(() => withConfig({ configurable }, () => langgraph.interrupt(undefined))).interrupts[0]?.id;
  });
  return first !== second;
}

/** An older LangGraph puts a token in the namespace of its node. This is the namespace of the node's graph. */
export function namespaceOfToken(namespace: readonly string[], metadata: unknown): readonly string[] {
  const own = (metadata as { langgraph_checkpoint_ns?: string } | undefined)?.langgraph_checkpoint_ns;
  return own === namespace.join("|") ? namespace.slice(0, -1) : namespace;
}

/** An older LangGraph does not know that "input.answered" belongs to the channel "input". */
export function asKnownEvent(event: { readonly method: string }): object {
  return event.method === "input.answered" ? { ...event, method: "input.requested" } : event;
}

/** An early `createAgent` leaves the `output` of a failed or stopped call unhandled, which ends a Node process. */
export async function ignoreToolOutputs(run: object): Promise<void> {
  const { toolCalls = [] } = run as { toolCalls?: AsyncIterable<{ output?: Promise<unknown> }> };
  for await (const { output } of toolCalls) output?.catch(() => {});
}

/** How LangChain ends the result of a tool that has thrown. */
export const TOOL_ERROR_ENDING: string = "\n Please fix your mistakes.";

/** An early LangChain gives the error of a tool no status, so that only its wording shows it. */
export function isToolError({ status, text }: ToolMessage): boolean {
  return status === "error" || (status === undefined && text.endsWith(TOOL_ERROR_ENDING));
}
