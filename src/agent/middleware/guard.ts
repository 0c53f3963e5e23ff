import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { invalidArgument } from "../../base/errors.js";
import { type ToolUse, useOf } from "../../pregel/index.js";

/** A copy of a tool whose every use is made by `make`. `owner` names the caller in an error. */
export function guarded<Tool extends StructuredToolInterface>(
  tool: Tool,
  owner: string,
  make: (use: ToolUse) => Promise<unknown>,
): Tool {
  if (typeof tool?.invoke !== "function" || typeof tool.name !== "string") {
    throw invalidArgument(`${owner} takes a LangChain tool, such as tool() returns.`);
  }
  const invoke = (input: unknown, config?: RunnableConfig): Promise<unknown> =>
    make(useOf(tool, (...args) => tool.invoke(...args), input, config));
  // A tool's other ways to run, such as stream() and batch(), all go through these two.
  return Object.assign(Object.create(Object.getPrototypeOf(tool) as object) as Tool, tool, { invoke, call: invoke });
}
