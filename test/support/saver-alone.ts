// A program with neither a guard nor an engine of this package. It prints what becomes of calls that were asked about.
import { Command, interrupt } from "@langchain/langgraph";
import { createAgent, createMiddleware, humanInTheLoopMiddleware } from "langchain";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { z } from "zod/v4";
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

/** Each step is an answer, or a function that runs the agent. */
async function resultAfterDeploy(before, after, steps, pay = (_args, _config) => "paid"): Promise<string> {
  const model = new ScriptedModel([{ name: "pay", args: { amount: 500 } }]);
  const stateSchema = z.object({ note: z.string().optional() });
  const options = { model, tools: [payTool(pay)], stateSchema, checkpointer: new InMemorySaver() };
  let state = await createAgent({ ...options, middleware: before }).invoke({ messages: "Pay." }, CONFIG);
  const agent = createAgent({ ...options, middleware: after });
  for (const step of [steps].flat()) {
    state = await (typeof step === "function" ? step(agent) : agent.invoke(new Command({ resume: step }), CONFIG));
  }
  return state.messages.findLast(({ type }) => type === "tool").text;
}

const responseSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("approve") }),
  z.object({ type: z.literal("reject") }),
]);
const QUESTIONS = {
  withApproval: (call, config) => [{ actionRequests: [call] }, { key: keyOf({ call, config, isCall: true }) }],
  per_call: ({ id, name, args }) => [{ type: "tool_approval", tool_call_id: id, name, args }, { responseSchema }],
  approvalMiddleware: ({ id, name, args }) => [{ type: "approval", toolCallId: id, name, args }, { responseSchema }],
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
const decided = (type) => ({ decisions: [{ type }] });
const run = (input, durability?) => (agent) => agent.invoke(input, { ...CONFIG, durability });
const answer = (type, durability) => run(new Command({ resume: decided(type) }), durability);
// An early LangChain has no `when`.
const raised = [humanInTheLoopMiddleware({ interruptOn: { pay: false } })];
for (const [name, steps] of Object.entries({
  unanswered: run(null),
  onlyUpdated: run(new Command({ update: { note: "one" } })),
  rejectedAtExit: answer("reject", "exit"),
  rejectedAfterUpdate: [(agent) => agent.graph.updateState(CONFIG, { note: "one" }), decided("reject")],
  rejectedBeforeStop: [
    (agent) =>
      agent.graph.invoke(new Command({ resume: decided("reject") }), { ...CONFIG, interruptBefore: ["tools"] }),
    run(null),
  ],
  askedAnew: run({ messages: "Pay." }),
})) {
  results[name] = await resultAfterDeploy(over(100), raised, steps);
}
for (const durability of ["sync", "async", "exit"]) {
  const steps = [answer("approve", durability), run(new Command({ resume: "123" }), durability)];
  results[durability] = await resultAfterDeploy(over(100), over(100), steps, () => `paid ${interrupt("Code?")}`);
}
results.ownQuestion = await resultAfterDeploy([], [], "yes", (args, { toolCall }) =>
  interrupt({ type: "approval", toolCallId: toolCall.id, name: "pay", args }),
);
const stock = [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode: "per_call" })];
console.log(JSON.stringify({ ...results, stock: await resultAfterDeploy(stock, stock, { type: "approve" }) }));
