// Which question a call is bound to, when the code has not changed.
import { tool } from "@langchain/core/tools";
import { Command } from "@langchain/langgraph";
import { createAgent, createMiddleware } from "langchain";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { APPROVE, callsTo, decide, payments, resultsOf, toolNodeGraph } from "../support/approvals.js";
import {
  ASKERS,
  answerEach,
  answerTo,
  application,
  DRIVERS,
  GUARDS,
  MIXED,
  PAY,
  REJECT,
  resume,
  sorted,
} from "../support/deploys.js";
import { CONFIG, chain } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";

describe("a parent's rule in a subagent", () => {
  const parentOf = (clerk, input, interruptMode?) =>
    createAgent({
      model: new ScriptedModel([{ name: "task", args: {} }]),
      tools: [
        tool(async (_, config) => (await clerk.invoke(input, config), "done"), { name: "task", schema: z.object({}) }),
      ],
      middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode })],
      checkpointer: new InMemorySaver(),
    });

  it.each([APPROVE, REJECT, decide(APPROVE)])("is not met by %j as the answer to another question", async (answer) => {
    const { pay, paid } = application([]);
    const node = async (config) => {
      interrupt(config, "Is the address right?");
      return (await pay.invoke({ type: "tool_call", id: "call", name: "pay", args: { amount: 500 } }, config)).text;
    };
    const agent = parentOf(chain({ node }).compile(), { log: [] });
    const [{ id }] = await DRIVERS.durableThread(agent, PAY);
    const open = await DRIVERS.durableThread(agent, resume(id, answer));
    expect([await answerEach(DRIVERS.durableThread, agent, open, MIXED), paid]).toEqual([[500], []]);
  });

  it.each(["batched", "per_call"])("holds for a call with bare arguments in the mode %s", async (mode) => {
    const { pay, paid } = application([]);
    const node = async (config) => {
      for (const amount of [500, 700]) await pay.invoke({ amount }, config);
      return "done";
    };
    const agent = parentOf(chain({ node }).compile(), { log: [] }, mode);
    const shown = await answerEach(DRIVERS.durableThread, agent, await DRIVERS.durableThread(agent, PAY), MIXED);
    expect([shown, paid]).toEqual([[500, 700], [700]]);
  });

  it.each(ASKERS.filter((name) => !name.includes("batched")))("gives way to the subagent's %s", async (guard) => {
    const { deploy, paid } = application([700], { act: (config) => interrupt(config, "PIN?") });
    const agent = parentOf(deploy(guard, 100, { checkpointer: undefined }), PAY);
    const [{ id, value }] = await DRIVERS.durableThread(agent, PAY);
    const [pin] = await DRIVERS.durableThread(agent, resume(id, answerTo(value, MIXED)));
    expect([pin.value, await DRIVERS.durableThread(agent, resume(pin.id, 1234)), paid]).toEqual(["PIN?", [], [700]]);
  });
});

describe("with no deploy", () => {
  it.each(ASKERS)("a tool that %s has let through takes an answer without an id", async (guard) => {
    const codes = [];
    const { deploy, paid } = application([700], { act: (config) => codes.push(interrupt(config, "Code?")) });
    const agent = deploy(guard);
    const [{ value }] = await DRIVERS.invoke(agent, PAY);
    for (const resume of [answerTo(value, MIXED), "123"]) await agent.invoke(new Command({ resume }), CONFIG);
    expect([codes, paid]).toEqual([["123"], [700]]);
  });

  it.each([
    [{ type: "approval", toolCallId: "c1-0" }, undefined],
    [{ type: "tool_approval", tool_call_id: "c1-0" }, undefined],
    [{ type: "tool_approval", tool_call_id: "c1-0" }, z.union([z.boolean(), z.looseObject({})])],
  ])("a tool's own question %j gets its answer", async (form, responseSchema) => {
    for (const drive of Object.values(DRIVERS)) {
      for (const answer of [true, APPROVE, REJECT]) {
        const answers = [];
        const value = { ...form, name: "pay", args: { amount: 500 } };
        const act = (config) => answers.push([config.toolCall.id, interrupt(config, value, { responseSchema })]);
        const agent = application([500], { act }).deploy("none");
        const [{ id }] = await drive(agent, PAY);
        expect([await drive(agent, resume(id, answer)), answers]).toEqual([[], [["c1-0", answer]]]);
      }
    }
  });

  it.each(ASKERS)("of two answers at once to %s, the one that loses makes no call", async (guard) => {
    for (const first of [APPROVE, REJECT]) {
      const backend = new MemoryBackend();
      const { deploy, paid } = application([500]);
      const open = () => deploy(guard, 100, { checkpointer: new EdgeSaver(backend) });
      const [{ value }] = await DRIVERS.invoke(open(), PAY);
      const outcomes = await Promise.all(
        [first, APPROVE].map((decision) =>
          open()
            .invoke(new Command({ resume: answerTo(value, () => decision) }), CONFIG)
            .then(
              (state) => resultsOf(state)[0],
              (error) => error.code,
            ),
        ),
      );
      expect(outcomes.filter((each) => each === "conflict")).toHaveLength(1);
      expect(paid).toEqual(outcomes.includes("No.") ? [] : [500]);
    }
  });

  it("calls of a ToolNode that have one id are each made once", async () => {
    const { pay, paid, checkpointer } = application([]);
    const graph = toolNodeGraph(GUARDS.withApproval(pay, 100).tools).compile({ checkpointer });
    const input = callsTo(payments([5, 6, 6, 700]));
    for (const call of input.messages[0].tool_calls) call.id = "same";
    const shown = await answerEach(DRIVERS.invoke, graph, await DRIVERS.invoke(graph, input), MIXED);
    expect([shown, sorted(paid)]).toEqual([[700], [5, 6, 6, 700]]);
    expect(resultsOf((await graph.getState(CONFIG)).values)).toEqual(["paid 5", "paid 6", "paid 6", "paid 700"]);
  });

  it("two guards before one tool ask once each", async () => {
    const { pay, deploy, paid } = application([700]);
    const agent = deploy("per_call", 100, { tools: [withApproval(pay)] });
    const shown = await answerEach(DRIVERS.durableThread, agent, await DRIVERS.durableThread(agent, PAY), MIXED);
    expect([shown, paid]).toEqual([[700, 700], [700]]);
  });

  it("a tool that calls its guarded namesake asks once", async () => {
    const { pay, deploy, paid } = application([600]);
    const guarded = withApproval(pay);
    const agent = deploy("none", 0, { tools: [payTool((args, config) => guarded.invoke(args, config))] });
    const shown = await answerEach(DRIVERS.durableThread, agent, await DRIVERS.durableThread(agent, PAY), MIXED);
    expect([shown, paid]).toEqual([[600], [7]]);
  });

  it.each(ASKERS)("%s asks about each try that it sees of a call that is retried", async (guard) => {
    const { deploy } = application([700]);
    const twice = createMiddleware({
      name: "Twice",
      wrapToolCall: async (request, handler) => (await handler(request), handler(request)),
    });
    const agent = deploy(guard, 100, { middleware: [twice] });
    const shown = await answerEach(DRIVERS.durableThread, agent, await DRIVERS.durableThread(agent, PAY), MIXED);
    expect(shown).toEqual(guard.includes("batched") ? [700] : [700, 700]);
  });

  it("a call of a ToolNode that needs no approval is made once", async () => {
    const { pay, paid, checkpointer } = application([]);
    const graph = toolNodeGraph(GUARDS.withApproval(pay, 100).tools).compile({ checkpointer });
    await answerEach(
      DRIVERS.durableThread,
      graph,
      await DRIVERS.durableThread(graph, callsTo(payments([5, 700]))),
      MIXED,
    );
    expect(paid).toEqual([5, 700]);
  });

  it("an approval without an id does not answer the task's next question", async () => {
    const { pay, paid, checkpointer } = application([]);
    const graph = toolNodeGraph([withApproval(pay)]).compile({ checkpointer });
    await graph.invoke(callsTo(payments([5, 6])), CONFIG);
    await graph.invoke(new Command({ resume: decide(APPROVE) }), CONFIG);
    expect([(await DRIVERS.invoke(graph, null)).length, paid]).toEqual([1, [5]]);
  });
});
