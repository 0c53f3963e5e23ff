import { ToolMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Command } from "@langchain/langgraph/web";
import { createAgent } from "langchain";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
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
  withoutAsyncContext,
} from "../support/approvals.js";
import type { Harness } from "../support/harness.js";
import { chain, CONFIG, opener, pause, THREAD, trap } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";

const amountOf = (value) => value.actionRequests[0].args.amount;

/** Each way to guard the tool `pay`, as options of createAgent. */
const GUARDS = {
  humanInTheLoopMiddleware: (pay, rule) => ({
    tools: [pay],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: rule ?? true } })],
  }),
  withApproval: (pay, rule) => ({ tools: [withApproval(pay, rule)] }),
};

/** Approvals in LangChain's format, where there is no AsyncLocalStorage. */
export function approvalsSuite(harness: Harness): void {
  withoutAsyncContext();

  describe.each(Object.entries(GUARDS))("%s", (name, guard) => {
    async function setUp(amounts: number[], rule?: object, act = (_config) => {}) {
      const store = await harness.open();
      const paid = [];
      const pay = payTool(({ amount }, config) => (act(config), paid.push(amount), `paid ${amount}`));
      const model = new ScriptedModel(payments(amounts));
      const open = (checkpointer = store.saver()) =>
        durableThread(createAgent({ model, ...guard(pay, rule), checkpointer }), THREAD);
      await open().invoke({ messages: "Pay." });
      return { store, open, paid, pending: (await open().status()).interrupts[0] };
    }
    // The middleware rewrites the model's call, which a tool cannot do.
    const notice = name === "withApproval" ? 'The user changed the arguments to {"amount":2}.\n\n' : "";

    it.each([
      [APPROVE, [5], "paid 5", "success"],
      [editTo(2), [2], `${notice}paid 2`, "success"],
      [{ type: "reject" }, [], "User rejected the tool call for `pay` with id c1-0", "error"],
      [{ type: "reject", message: "Too much." }, [], "Too much.", "error"],
      [{ type: "respond", message: "Paid in cash." }, [], "Paid in cash.", "success"],
    ])("acts on %j", async (decision, made, content, status) => {
      const { open, paid, pending } = await setUp([5]);
      expect(pending.value).toEqual({
        actionRequests: [{ name: "pay", args: { amount: 5 }, description: expect.stringContaining("Tool: pay") }],
        reviewConfigs: [{ actionName: "pay", allowedDecisions: ["approve", "edit", "reject", "respond"] }],
      });
      expect(paid).toEqual([]);
      const { messages } = await open().answer({ [pending.id]: decide(decision) });
      expect(messages.slice(2)).toMatchObject([{ content, status, tool_call_id: "c1-0" }, { content }]);
      expect(paid).toEqual(made);
    });

    it("leaves the interrupt open after each invalid answer", async () => {
      const { open, paid, pending } = await setUp([5], { allowedDecisions: ["approve", "edit"] });
      const wrong = [decide(), decide(APPROVE, APPROVE), decide({ type: "reject" }), decide({ type: "edit" })];
      for (const answer of [true, null, APPROVE, ...wrong]) {
        await expect(open().answer({ [pending.id]: answer })).rejects.toThrow(/decisions|expected object/);
        expect([await open().status(), paid]).toEqual([{ state: "interrupted", interrupts: [pending] }, []]);
      }
      expect(resultsOf(await open().answer({ [pending.id]: decide(APPROVE) }))).toEqual(["paid 5"]);
    });

    it("does so in an agent that another agent's tool calls", async () => {
      const clerk = createAgent({ model: new ScriptedModel(payments([5])), ...guard(payTool(() => "paid")) });
      const delegate = async (_, config) => (await clerk.invoke({ messages: "Pay." }, config)).messages.at(-1).text;
      const checkpointer = (await harness.open()).saver();
      const agent = createAgent({ model: new ScriptedModel(payments([1])), tools: [payTool(delegate)], checkpointer });
      const thread = durableThread(agent, THREAD);
      await thread.invoke({ messages: "Pay." });
      const before = await thread.status();
      const [{ id }] = before.interrupts;
      await expect(thread.answer({ [id]: "yes" })).rejects.toThrow("expected object");
      expect(await thread.status()).toEqual(before);
      expect(resultsOf(await thread.answer({ [id]: decide(APPROVE) }))).toEqual(["paid"]);
    });

    it("asks only about the calls that `when` picks", async () => {
      const when = async ({ toolCall }) => toolCall.args.amount > 10;
      const description = async ({ args }) => `Pay ${args.amount}?`;
      const { open, paid, pending } = await setUp([1, 20], { allowedDecisions: ["approve"], when, description });
      expect(pending.value.actionRequests).toMatchObject([{ description: "Pay 20?" }]);
      await open().answer({ [pending.id]: decide(APPROVE) });
      expect(paid).toEqual([1, 20]);
    });

    it("does not ask again after a crash in the tool", async () => {
      let spring = () => {};
      const { store, open, paid, pending } = await setUp([5], undefined, () => spring());
      const crashing = trap(store);
      spring = crashing.spring;
      await crashing.crash((saver) => open(saver).answer({ [pending.id]: decide(APPROVE) }));
      expect([resultsOf(await open().recover()), paid]).toEqual([["paid 5"], [5]]);
    });

    it("lets an approved tool interrupt", async () => {
      const { open, paid } = await setUp([5], undefined, (config) => expect(interrupt(config, "PIN?")).toBe(1234));
      const { shown } = await answerAll(open, (value) => (value === "PIN?" ? 1234 : decide(APPROVE)));
      expect([shown.length, paid]).toEqual([2, [5]]);
    });

    it.each([[[]], [["accept"]], ["approve"]])("refuses %j as allowedDecisions", (allowedDecisions) => {
      expect(() => guard(payTool(String), { allowedDecisions })).toThrow('allowedDecisions for "pay" must list');
    });
  });

  it("interrupts for each call in the mode per_call", async () => {
    const store = await harness.open();
    const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode: "per_call" })];
    const options = { model: new ScriptedModel(payments([5, 6])), tools: [payTool(({ amount }) => `paid ${amount}`)] };
    const open = () => durableThread(createAgent({ ...options, middleware, checkpointer: store.saver() }), THREAD);
    await open().invoke({ messages: "Pay." });
    const { interrupts } = await open().status();
    const edit = (amount) => ({ type: "edit", edited_action: { name: "pay", args: { amount } } });
    await expect(open().answer({ [interrupts[0].id]: edit("two") })).rejects.toThrow("expected number");
    expect(await open().status()).toEqual({ state: "interrupted", interrupts });
    const { state } = await answerAll(open, ({ args }) => (args.amount === 5 ? APPROVE : edit(2)));
    expect(resultsOf(state)).toEqual(["paid 5", 'The user changed the arguments to {"amount":2}.\n\npaid 2']);
  });

  it("applies each decision after a deploy has removed the guard", async () => {
    const store = await harness.open();
    const paid = [];
    const pay = payTool(({ amount }) => (paid.push(amount), `paid ${amount}`));
    const model = new ScriptedModel(payments([5, 6]));
    const open = (each = pay) =>
      durableThread(createAgent({ model, tools: [each], checkpointer: store.saver() }), THREAD);
    await open(withApproval(pay)).invoke({ messages: "Pay." });
    const decisions = { 5: { type: "reject", message: "no" }, 6: editTo(2) };
    const { state } = await answerAll(open, (value) => decide(decisions[amountOf(value)]));
    expect([resultsOf(state), paid]).toEqual([["no", expect.stringMatching(/changed.*paid 2/s)], [2]]);
  });

  it.each(["batched", "per_call"])(
    "asks in the mode %s about a call of an agent that a tool calls",
    async (interruptMode) => {
      const paid = [];
      const clerk = createAgent({ model: new ScriptedModel(payments([5])), tools: [payTool(() => `${paid.push(5)}`)] });
      const delegate = async (_, config) => (await clerk.invoke({ messages: "Pay." }, config)).messages.at(-1).text;
      const agent = createAgent({
        model: new ScriptedModel([{ name: "delegate", args: {} }]),
        tools: [tool(delegate, { name: "delegate", schema: z.object({}) })],
        middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode })],
        checkpointer: (await harness.open()).saver(),
      });
      const open = () => durableThread(agent, THREAD);
      await open().invoke({ messages: "Pay." });
      const no = { type: "reject", message: "no" };
      const { state } = await answerAll(open, (value) => (value.actionRequests ? decide(no) : no));
      expect([resultsOf(state), paid]).toEqual([["no"], []]);
    },
  );

  describe("withApproval in a shared task", () => {
    it("makes each approved call once, however slow it is and in whatever order the calls ask", async () => {
      const paid = [];
      const pay = payTool(async ({ amount }) => (await pause(20), paid.push(amount), `paid ${amount}`));
      let turn = 0;
      const when = async ({ toolCall }) => (await pause(((toolCall.args.amount + turn) % 3) * 5), true);
      const open = opener(await harness.open(), toolNodeGraph([withApproval(pay, { when })]));
      await open().invoke(callsTo(payments([1, 2, 3, 3])));
      const decisions = { 1: editTo(10), 2: { type: "reject", message: "no" }, 3: APPROVE };
      const { state, shown } = await answerAll(open, (value) => (turn++, decide(decisions[amountOf(value)])));
      expect(shown.map(amountOf).sort((a, b) => a - b)).toEqual([1, 2, 3, 3]);
      expect(resultsOf(state)).toEqual([expect.stringMatching(/changed.*paid 10/s), "no", "paid 3", "paid 3"]);
      expect(paid.sort((a, b) => a - b)).toEqual([3, 3, 10]);
    });

    it("keeps the artifact or the Command of a call while another tool interrupts", async () => {
      const ran = [];
      const schema = z.object({ amount: z.number() });
      const chart = tool(() => (ran.push("chart"), ["drawn", { points: [1] }]), {
        name: "chart",
        schema,
        responseFormat: "content_and_artifact",
      });
      const pay = payTool(({ amount }, { toolCall }) => {
        ran.push("pay");
        const message = new ToolMessage({ content: `paid ${amount}`, tool_call_id: toolCall.id });
        return new Command({ update: { messages: [message] } });
      });
      const pin = tool(async (_, config) => (await pause(30), interrupt(config, "PIN?")), { name: "pin", schema });
      const open = opener(await harness.open(), toolNodeGraph([withApproval(chart), withApproval(pay), pin]));
      await open().invoke(callsTo(["chart", "pay", "pin"].map((name) => ({ name, args: { amount: 1 } }))));
      const { state } = await answerAll(open, (value) =>
        value === "PIN?" ? "1234" : decide(value.actionRequests[0].name === "pay" ? editTo(2) : APPROVE),
      );
      expect(state.messages.slice(1)).toMatchObject([
        { content: "drawn", artifact: { points: [1] } },
        { content: expect.stringMatching(/changed.*paid 2/s) },
        { content: "1234" },
      ]);
      expect(ran).toEqual(["chart", "pay"]);
    });

    it("does not repeat a call that threw while another call interrupts", async () => {
      let failures = 0;
      const fail = () => Promise.reject(new Error(`failure ${++failures}`));
      const pay = payTool(({ amount }, config) => (amount === 1 ? fail() : interrupt(config, "PIN?")));
      const open = opener(await harness.open(), toolNodeGraph([withApproval(pay)]));
      await open().invoke(callsTo(payments([1, 2])));
      const { state, shown } = await answerAll(open, (value) => (value === "PIN?" ? "1234" : decide(APPROVE)));
      expect([shown.length, resultsOf(state)]).toEqual([3, [expect.stringContaining("failure 1"), "1234"]]);
    });

    it("makes a call again, without asking, when its transient error has the node retried", async () => {
      let tries = 0;
      const busy = Object.assign(new Error("Busy."), { status: 503 });
      const pay = withApproval(payTool(() => (++tries < 3 ? Promise.reject(busy) : `paid on try ${tries}`)));
      const open = opener(await harness.open(), toolNodeGraph([pay], {}, { handleToolErrors: false }));
      await open().invoke(callsTo(payments([1])));
      const retry = { initialDelayMs: 1 };
      const { state, shown } = await answerAll(
        () => open({ retry }),
        () => decide(APPROVE),
      );
      expect([shown.length, resultsOf(state)]).toEqual([1, ["paid on try 3"]]);
    });

    it("does so under the node's retry policy", async () => {
      let tries = 0;
      const pay = withApproval(payTool(() => (++tries < 3 ? JSON.parse("{") : `paid on try ${tries}`)));
      const retryPolicy = { initialInterval: 1, jitter: false, logWarning: false };
      const open = opener(await harness.open(), toolNodeGraph([pay], { retryPolicy }, { handleToolErrors: false }));
      await open().invoke(callsTo(payments([1])));
      const { state, shown } = await answerAll(open, () => decide(APPROVE));
      expect([shown.length, resultsOf(state)]).toEqual([1, ["paid on try 3"]]);
    });

    it("leaves the interrupt open after an edit that the tool's schema refuses", async () => {
      const open = opener(await harness.open(), toolNodeGraph([withApproval(payTool(({ amount }) => `${amount}`))]));
      await open().invoke(callsTo(payments([1, 2])));
      const before = await open().status();
      await expect(open().answer({ [before.interrupts[0].id]: decide(editTo("two")) })).rejects.toThrow("number");
      expect(await open().status()).toEqual(before);
      expect(resultsOf((await answerAll(open, () => decide(APPROVE))).state)).toEqual(["1", "2"]);
    });

    it("does not repeat a finished call after a crash later in its node", async () => {
      const store = await harness.open();
      const crashing = trap(store);
      const paid = [];
      const pay = withApproval(payTool(({ amount }) => `payment ${paid.push(amount)}`));
      const node = async (config) => {
        const result = await pay.invoke({ amount: 5 }, config);
        await expect
          .poll(async () => (await store.saver().getTuple(CONFIG)).pendingWrites.join())
          .toContain("__return__");
        crashing.spring();
        return result;
      };
      const open = opener(store, chain({ node }));
      const [{ id }] = (await open().invoke({ log: [] })).__interrupt__;
      await crashing.crash((saver) => open({}, saver).answer({ [id]: decide(APPROVE) }));
      expect([(await open().recover()).log, paid]).toEqual([["payment 1"], [5]]);
    });

    it("asks again if a node changes the arguments that were approved", async () => {
      const amounts = [5, 500, 500];
      const pay = withApproval(payTool(({ amount }) => `paid ${amount}`));
      const node = (config) => pay.invoke({ amount: amounts.shift() }, config);
      const open = opener(await harness.open(), chain({ node }));
      await open().invoke({ log: [] });
      const { state, shown } = await answerAll(open, () => decide(APPROVE));
      expect([shown.map(amountOf), state.log]).toEqual([[5, 500], ["paid 500"]]);
    });
  });

  it("repeats the interrupt of a guarded tool after an invalid answer on a plain graph", async () => {
    const tools = [withApproval(payTool(() => "paid"))];
    const checkpointer = (await harness.open()).saver();
    const agent = createAgent({ model: new ScriptedModel(payments([5])), tools, checkpointer });
    const { __interrupt__ } = await agent.invoke({ messages: "Pay." }, CONFIG);
    expect((await agent.invoke(new Command({ resume: "yes" }), CONFIG)).__interrupt__).toEqual(__interrupt__);
    expect(resultsOf(await agent.invoke(new Command({ resume: decide(APPROVE) }), CONFIG))).toEqual(["paid"]);
  });

  it("never runs a guarded tool outside a graph", async () => {
    const pay = withApproval(payTool(() => "paid"));
    const args = { amount: 1 };
    for (const run of [() => pay.invoke(args), () => pay.call(args), () => pay.batch([args]), () => pay.stream(args)]) {
      await expect(run()).rejects.toThrow('"pay" needs approval');
    }
    expect(() => withApproval("pay" as never)).toThrow("takes a LangChain tool");
  });
}
