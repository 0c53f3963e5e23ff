// What the tests of approvals share.
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { beforeEach, expect } from "vitest";

export const STORAGE = Symbol.for("ls:tracing_async_local_storage");

/** Only Node has an AsyncLocalStorage, and there it is put aside for each test. */
export function withoutAsyncContext(): void {
  beforeEach(() => {
    const installed = globalThis[STORAGE];
    delete globalThis[STORAGE];
    return () => {
      expect(STORAGE in globalThis).toBe(false);
      if (installed) globalThis[STORAGE] = installed;
    };
  });
}

export const decide = (...decisions) => ({ decisions });
export const APPROVE = { type: "approve" };
export const editTo = (amount) => ({ type: "edit", editedAction: { name: "pay", args: { amount } } });
export const payments = (amounts: number[]) => amounts.map((amount) => ({ name: "pay", args: { amount } }));
export const resultsOf = ({ messages }) => messages.filter(({ type }) => type === "tool").map(({ text }) => text);

/** A graph that makes all the calls of its input in one task. */
export function toolNodeGraph(tools, nodeOptions = {}, toolOptions = {}) {
  return new StateGraph(MessagesAnnotation)
    .addNode("tools", new ToolNode(tools, toolOptions), nodeOptions)
    .addEdge(START, "tools");
}

export function callsTo(calls) {
  return { messages: [new AIMessage({ content: "", tool_calls: calls.map((call, i) => ({ ...call, id: `c${i}` })) })] };
}

/** Answers one interrupt after another, each from a newly opened thread. Returns the state and the values shown. */
export async function answerAll(open, answerTo) {
  const shown = [];
  let state;
  for (let pending; (pending = (await open().status()).interrupts[0]); ) {
    expect(shown.push(pending.value)).toBeLessThan(20);
    state = await open().answer({ [pending.id]: answerTo(pending.value) });
  }
  return { state, shown };
}
