// A program with neither a guard nor an engine of this package. It prints what becomes of calls that were asked about.
import { Command } from "@langchain/langgraph";
import { createAgent, createMiddleware, humanInTheLoopMiddleware } from "langchain";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { keyOf } from "../../src/langgraph/approvals/questions.js";
import { ask } from "../../src/pregel/index.js";
import { payTool, ScriptedModel } from "./scripted-model.js";

const CONFIG = { configurable: { thread_id: "thread" } };

/** Stores what a guard of the deploy before would have. */
const asking = (question) =>
  createMiddleware({
    name: "Guard",
    wrapToolCall: ({ toolCall, runtime }) => ask(runtime, ...question(toolCall, runtime)),
  });

async function resultAfterDeploy(before, after, resume): Promise<string> {
  const model = new ScriptedModel([{ name: "pay", args: { amount: 500 } }]);
  const options = { model, tools: [payTool(() => "paid")], checkpointer: new InMemorySaver() };
  await createAgent({ ...options, middleware: before }).invoke({ messages: "Pay." }, CONFIG);
  const state = await createAgent({ ...options, middleware: after }).invoke(new Command({ resume }), CONFIG);
  return state.messages[2].text;
}

const QUESTIONS = {
  withApproval: (call, config) => [{ actionRequests: [call] }, { key: keyOf({ call, config, isCall: true }) }],
  per_call: ({ id, name, args }) => [{ type: "tool_approval", tool_call_id: id, name, args }, {}],
  approvalMiddleware: ({ id, name, args }) => [{ type: "approval", toolCallId: id, name, args }, {}],
};
const results = {};
for (const [guard, question] of Object.entries(QUESTIONS)) {
  results[guard] = await resultAfterDeploy([asking(question)], [], { type: "reject" });
}
const over = (limit) => [
  humanInTheLoopMiddleware({
    interruptOn: {
      pay: { allowedDecisions: ["approve", "edit", "reject"], when: ({ toolCall }) => toolCall.args.amount > limit },
    },
  }),
];
const edit = (amount) => ({ type: "edit", editedAction: { name: "pay", args: { amount } } });
for (const [name, limit, decision] of [
  ["rejected", 1000, { type: "reject" }],
  ["edited", 1000, edit(5)],
  ["approved", 1000, { type: "approve" }],
  ["editedToSame", 100, edit(500)],
]) {
  results[name] = await resultAfterDeploy(over(100), over(limit), { decisions: [decision] });
}
const stock = [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode: "per_call" })];
console.log(JSON.stringify({ ...results, stock: await resultAfterDeploy(stock, stock, { type: "approve" }) }));
