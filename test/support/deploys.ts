// An agent that pays, under each guard that a deploy can give it.
import { Command } from "@langchain/langgraph";
import { createAgent, humanInTheLoopMiddleware as stockMiddleware } from "langchain";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { expect } from "vitest";
import { APPROVE, decide, editTo, payments } from "./approvals.js";
import { CONFIG, THREAD } from "./runs.js";
import { payTool, ScriptedModel } from "./scripted-model.js";
import { OLDEST } from "./versions.js";

export const REJECT = { type: "reject", message: "No." };
const allowedDecisions = ["approve", "edit", "reject"];
const over =
  (limit) =>
  ({ toolCall }) =>
    toolCall.args.amount > limit;
const inMode = (make, interruptMode) => (pay, limit) => ({
  tools: [pay],
  // An early LangChain has no `when`.
  middleware: [
    make({
      interruptMode,
      interruptOn: {
        pay: limit < 1000 || !OLDEST || make !== stockMiddleware ? { allowedDecisions, when: over(limit) } : false,
      },
    }),
  ],
});

/** Each guard, as options of createAgent, for a limit over which it asks. */
export const GUARDS = {
  withApproval: (pay, limit) => ({ tools: [withApproval(pay, { when: over(limit) })] }),
  per_call: inMode(humanInTheLoopMiddleware, "per_call"),
  batched: inMode(humanInTheLoopMiddleware, "batched"),
  "stock batched": inMode(stockMiddleware, "batched"),
  ...(!OLDEST && { "stock per_call": inMode(stockMiddleware, "per_call") }),
  none: (pay) => ({ tools: [pay] }),
};
export const ASKERS = Object.keys(GUARDS).filter((name) => name !== "none");

/** The answer to an interrupt, in the form of its value. */
export function answerTo(value, decisionFor) {
  if (value.actionRequests) return decide(...value.actionRequests.map(({ args }) => decisionFor(args.amount)));
  const { editedAction, ...decision } = decisionFor(value.args.amount);
  return { ...decision, ...(editedAction && { edited_action: editedAction }) };
}

export const amountsIn = (value) => (value.actionRequests ?? [value]).map(({ args }) => args.amount);

/** Ways to run a graph. Each resolves to the interrupts that are then open. */
export const DRIVERS = {
  durableThread: async (graph, input) => (await durableThread(graph, THREAD).invoke(input)).__interrupt__ ?? [],
  invoke: async (graph, input) => (await graph.invoke(input, CONFIG)).__interrupt__ ?? [],
};

/** An application whose model pays these amounts. `deploy` gives its agent under a guard. */
export function application(amounts: number[], { checkpointer = new InMemorySaver(), act = (_config) => {} } = {}) {
  const paid = [];
  const pay = payTool(({ amount }, config) => (act(config), paid.push(amount), `paid ${amount}`));
  const model = new ScriptedModel(payments(amounts));
  const deploy = (guard: string, limit = 100, more = {}) => {
    const { tools, middleware = [] } = GUARDS[guard](pay, limit);
    return createAgent({
      model,
      checkpointer,
      tools,
      ...more,
      middleware: [...(more.middleware ?? []), ...middleware],
    });
  };
  return { pay, paid, deploy, checkpointer };
}

export const PAY = { messages: "Pay." };
export const resume = (id, answer) => new Command({ resume: { [id]: answer } });

/** Answers the interrupts one at a time. Returns the amounts that were shown. */
export async function answerEach(drive, graph, open, decisionFor) {
  const shown = [];
  while (open.length > 0) {
    const [{ id, value }] = open;
    expect(shown.push(...amountsIn(value))).toBeLessThan(12);
    open = await drive(graph, resume(id, answerTo(value, decisionFor)));
  }
  return shown;
}

export const sorted = (amounts) => amounts.toSorted((a, b) => a - b);
export const MIXED = (amount) => ({ 500: REJECT, 600: editTo(7), 700: APPROVE })[amount] ?? APPROVE;
