// The approvals beside the packages that they must agree with.
import { toUIMessageStream } from "@ai-sdk/langchain";
import { tool } from "@langchain/core/tools";
import { Command, MemorySaver } from "@langchain/langgraph";
import { createDeepAgent } from "deepagents";
import { createAgent, createMiddleware } from "langchain";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import {
  APPROVE,
  answerAll,
  callsTo,
  decide,
  editTo,
  payments,
  resultsOf,
  toolNodeGraph,
} from "../support/approvals.js";
import * as newest from "../support/newest.js";
import { CONFIG, collect, THREAD } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { OLDEST } from "../support/versions.js";

const REJECT = { type: "reject" };
const RESPOND = { type: "respond", message: "Paid in cash." };

describe("humanInTheLoopMiddleware does what LangChain's does", () => {
  async function play({ createAgent, Command, MemorySaver }, middleware, answers, context) {
    const ran = [];
    const pay = payTool(({ amount }) => (ran.push(amount), `paid ${amount}`));
    const look = tool(() => (ran.push("look"), "seen"), { name: "look", schema: z.object({}) });
    const model = new ScriptedModel([...payments([5, 50]), { name: "look", args: {} }]);
    const agent = createAgent({ model, tools: [pay, look], middleware: [middleware], checkpointer: new MemorySaver() });
    const { __interrupt__: interrupts } = await agent.invoke({ messages: "Pay." }, { ...CONFIG, context });
    const ranBefore = [...ran];
    expect(interrupts).toHaveLength(answers.length);
    const resume = Object.fromEntries(interrupts.map(({ id }, i) => [id, answers[i]]));
    const { messages } = await agent.invoke(new Command({ resume }), { ...CONFIG, context });
    const history = messages.map(({ type, content, name, status, tool_calls, tool_call_id, additional_kwargs }) =>
      JSON.parse(JSON.stringify({ type, content, name, status, tool_calls, tool_call_id, additional_kwargs })),
    );
    return { values: interrupts.map(({ value }) => value), ranBefore, ran, history };
  }

  const pay = { interruptOn: { pay: true, look: false } };
  const perCall = { ...pay, interruptMode: "per_call", editNotice: null };
  const detailed = {
    allowedDecisions: ["approve", "reject"],
    argsSchema: { type: "object" },
    description: ({ args }, state) => `Pay ${args.amount}, after ${state.messages.length} messages?`,
    when: async ({ toolCall }) => toolCall.args.amount > 10,
  };
  const look = { allowedDecisions: ["reject"], description: "Look?" };

  it.each([
    ["approvals", pay, [decide(APPROVE, APPROVE)]],
    ["an edit and a rejection", pay, [decide(editTo(1), { ...REJECT, message: "No." })]],
    ["an edit to another tool", pay, [decide({ type: "edit", editedAction: { name: "look", args: {} } }, RESPOND)]],
    ["no call left to make", { interruptOn: { pay: true, look } }, [decide(REJECT, RESPOND, REJECT)]],
    ["a prefix", { ...pay, descriptionPrefix: "Check" }, [decide(APPROVE, REJECT)]],
    ["a detailed rule", { interruptOn: { pay: detailed } }, [decide(APPROVE)]],
    ["rules in the run's context", pay, [decide(REJECT)], { interruptOn: { look } }],
    ["per_call", perCall, [APPROVE, REJECT]],
    ["an edit per_call", perCall, [RESPOND, { type: "edit", edited_action: { name: "pay", args: { amount: 1 } } }]],
    ["a detailed rule per_call", { ...perCall, interruptOn: { pay: detailed } }, [APPROVE]],
  ])("with %s", async (_, options, answers, context?: object) => {
    const expected = await play(newest, newest.humanInTheLoopMiddleware(options), answers, context);
    const installed = { createAgent, Command, MemorySaver };
    expect(await play(installed, humanInTheLoopMiddleware(options), answers, context)).toEqual(expected);
  });
});

it.each([
  [
    "humanInTheLoopMiddleware",
    (pay) => ({ tools: [pay], middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true } })] }),
  ],
  ["withApproval", (pay) => ({ tools: [withApproval(pay)] })],
])("@ai-sdk/langchain turns the interrupts of %s into approval requests", async (_, guard) => {
  const model = new ScriptedModel(payments([5, 6]));
  const agent = createAgent({ model, ...guard(payTool(() => "paid")), checkpointer: new InMemorySaver() });
  const stream = await durableThread(agent, THREAD).stream(
    { messages: "Pay." },
    { streamMode: ["values", "messages"] },
  );
  const chunks = await collect(toUIMessageStream(stream));
  const ofType = (wanted) => chunks.filter(({ type }) => type === wanted);
  expect(ofType("tool-approval-request")).toMatchObject([{ toolCallId: "c1-0" }, { toolCallId: "c1-1" }]);
  expect(ofType("tool-input-available")).toMatchObject([{ input: { amount: 5 } }, { input: { amount: 6 } }]);
});

it("streams the result of an approved call in a shared task once", async () => {
  const pay = withApproval(payTool(({ amount }) => `paid ${amount}`));
  const thread = durableThread(toolNodeGraph([pay]).compile({ checkpointer: new InMemorySaver() }), THREAD);
  const [{ id }] = (await thread.invoke(callsTo(payments([1])))).__interrupt__;
  const chunks = await collect(thread.streamAnswer({ [id]: decide(APPROVE) }, { streamMode: "messages" }));
  expect(chunks.map(([message]) => message.text)).toEqual(["paid 1"]);
});

describe("a subagent of deepagents", () => {
  async function delegate(guard, amounts = [5, 6], name = "pay") {
    const paid = [];
    const schema = z.object({ amount: z.number() });
    const pay = tool(({ amount }) => (paid.push(amount), `paid ${amount}`), { name, schema });
    const guarded = guard(pay);
    // The oldest deepagents does not hand a subagent its parent's tools.
    const tools = OLDEST ? guarded.tools : undefined;
    const agent = createDeepAgent({
      model: new ScriptedModel([{ name: "task", args: { subagent_type: "clerk", description: "Pay." } }]),
      subagents: [
        {
          name: "clerk",
          description: "Pays.",
          systemPrompt: "Pay.",
          tools,
          model: new ScriptedModel(amounts.map((amount) => ({ name, args: { amount } }))),
        },
      ],
      checkpointer: new InMemorySaver(),
      ...guarded,
    });
    const open = () => durableThread(agent, THREAD);
    await open().invoke({ messages: "Pay." });
    return { open, paid };
  }

  it.each(["batched", "per_call"])("asks as its parent's middleware would, in the mode %s", async (interruptMode) => {
    const when = ({ toolCall }) => toolCall.args.amount > 4;
    const interruptOn = { transfer: { allowedDecisions: ["approve", "respond"], when } };
    const middleware = [humanInTheLoopMiddleware({ interruptOn, interruptMode })];
    const { open, paid } = await delegate((pay) => ({ tools: [pay], middleware }), [1, 5, 6], "transfer");
    expect(paid).toEqual([1]);
    const [{ id }] = (await open().status()).interrupts;
    await expect(open().answer({ [id]: decide(REJECT) })).rejects.toThrow("not a decision");
    const answerTo = (value) => {
      const decision = (value.actionRequests?.[0] ?? value).args.amount === 5 ? APPROVE : RESPOND;
      return interruptMode === "batched" ? decide(decision) : decision;
    };
    const { state, shown } = await answerAll(open, answerTo);
    expect(shown.map(({ type }) => type)).toEqual(
      Array(2).fill(interruptMode === "batched" ? undefined : "tool_approval"),
    );
    expect([resultsOf(state), paid]).toEqual([["paid 1 | paid 5 | Paid in cash."], [1, 5]]);
  });

  it.each(["batched", "per_call"])("asks under %s in a run that begins inside it", async (interruptMode) => {
    const paid = [];
    const pay = payTool(({ amount }) => `paid ${paid.push(amount)}`);
    const wait = createMiddleware({ name: "Wait", beforeAgent: (_, runtime) => void interrupt(runtime, "Start?") });
    const clerk = { name: "clerk", description: "Pays.", systemPrompt: "Pay.", tools: [pay], middleware: [wait] };
    const checkpointer = new InMemorySaver();
    const open = () => {
      const agent = createDeepAgent({
        model: new ScriptedModel([{ name: "task", args: { subagent_type: "clerk", description: "Pay." } }]),
        subagents: [{ ...clerk, model: new ScriptedModel(payments([5])) }],
        middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode })],
        checkpointer,
      });
      return durableThread(agent, THREAD);
    };
    const [{ id }] = (await open().invoke({ messages: "Pay." })).__interrupt__;
    expect([(await open().answer({ [id]: true })).__interrupt__.length, paid]).toEqual([1, []]);
  });

  it.each([
    ["withApproval", (pay) => ({ tools: [withApproval(pay)] })],
    ["middleware", (pay) => ({ tools: [pay], middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true } })] })],
  ])("is not asked twice if it has its own %s", async (_, guard) => {
    const paid = [];
    const clerk = createAgent({ model: new ScriptedModel(payments([5])), ...guard(payTool(() => `${paid.push(5)}`)) });
    const agent = createDeepAgent({
      model: new ScriptedModel([{ name: "task", args: { subagent_type: "clerk", description: "Pay." } }]),
      subagents: [{ name: "clerk", description: "Pays.", runnable: clerk }],
      middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true } })],
      checkpointer: new InMemorySaver(),
    });
    const open = () => durableThread(agent, THREAD);
    await open().invoke({ messages: "Pay." });
    expect([(await answerAll(open, () => decide(APPROVE))).shown.length, paid]).toEqual([1, [5]]);
  });

  it("cannot go round withApproval", async () => {
    const { open, paid } = await delegate((pay) => ({ tools: [withApproval(pay)] }));
    const before = await open().status();
    // The oldest LangGraph stores one of a subgraph's interrupts at a time.
    expect([before.interrupts.length, paid]).toEqual([OLDEST ? 1 : 2, []]);
    const answerTo = ({ actionRequests }) => decide(actionRequests[0].args.amount === 5 ? APPROVE : RESPOND);
    const { state } = await answerAll(open, answerTo);
    expect([resultsOf(state), paid]).toEqual([["paid 5 | Paid in cash."], [5]]);
  });
});
