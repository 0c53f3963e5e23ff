// A decision holds where a deploy has left no guard to apply it.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import { Command, DeltaValue, MemorySaver, messagesStateReducer, StateSchema } from "@langchain/langgraph";
import { build } from "esbuild";
import { createMiddleware } from "langchain";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { ROOT } from "../../scripts/entries.js";
import { APPROVE, decide, editTo, payments, resultsOf } from "../support/approvals.js";
import {
  ASKERS,
  answerEach,
  answerTo,
  application,
  DRIVERS,
  MIXED,
  PAY,
  REJECT,
  resume,
  sorted,
} from "../support/deploys.js";
import { memoryHarness } from "../support/memory.js";
import { wire } from "../support/protocol.js";
import { CONFIG, THREAD, trap } from "../support/runs.js";
import { ScriptedModel } from "../support/scripted-model.js";
import { clientOf } from "../support/server.js";
import { OLDEST } from "../support/versions.js";

describe("without its guard", () => {
  it.each(["withApproval", "per_call"])("a question of %s stays open after an invalid answer", async (guard) => {
    const { deploy, paid } = application([500]);
    await durableThread(deploy(guard), THREAD).invoke(PAY);
    const thread = durableThread(deploy("none"), THREAD);
    const before = await thread.status();
    const elsewhere = { type: "edit", editedAction: { name: "mail", args: {} } };
    for (const answer of [true, decide(), { type: "edit" }, { type: "respond" }, elsewhere]) {
      await expect(thread.answer({ [before.interrupts[0].id]: answer })).rejects.toThrow("not a decision");
      expect([await thread.status(), paid]).toEqual([before, []]);
    }
  });

  it.each([
    [(pay) => ({ tools: [withApproval(pay, { allowedDecisions: ["reject"] })] })],
    [
      (pay) => ({
        tools: [pay],
        middleware: [
          humanInTheLoopMiddleware({
            interruptOn: { pay: { allowedDecisions: ["reject"] } },
            interruptMode: "per_call",
          }),
        ],
      }),
    ],
  ])("a question takes only the decisions that it offered", async (guard) => {
    const { pay, deploy, paid } = application([500]);
    const [{ id }] = await DRIVERS.durableThread(deploy("none", 0, guard(pay)), PAY);
    await expect(durableThread(deploy("none"), THREAD).answer({ [id]: APPROVE })).rejects.toThrow("not a decision");
    expect(paid).toEqual([]);
  });

  it.each(ASKERS)("a call that %s has asked about is not made with no answer", async (guard) => {
    const { deploy, paid } = application([500]);
    await deploy(guard).invoke(PAY, CONFIG);
    await deploy(guard, 1000).invoke(null, CONFIG);
    expect(paid).toEqual([]);
  });

  it.each(ASKERS)("a call that %s has asked about takes an answer without an id", async (guard) => {
    const { deploy, paid } = application([600]);
    const [{ value }] = await DRIVERS.invoke(deploy(guard), PAY);
    await deploy(guard, 1000).invoke(new Command({ resume: answerTo(value, MIXED) }), CONFIG);
    expect(paid).toEqual([7]);
  });

  it.each(ASKERS)("a call that %s has asked about stays bound after updateState", async (guard) => {
    for (const [decision, made] of [
      [undefined, []],
      [REJECT, []],
      [editTo(7), [7]],
    ]) {
      const { deploy, paid } = application([600]);
      const more = { stateSchema: z.object({ note: z.string().optional() }) };
      const [{ value }] = await DRIVERS.invoke(deploy(guard, 100, more), PAY);
      const agent = deploy(guard, 1000, more);
      await agent.graph.updateState(CONFIG, { note: "one" });
      await agent.graph.updateState(CONFIG, { note: "two" });
      await agent.invoke(decision ? new Command({ resume: answerTo(value, () => decision) }) : null, CONFIG);
      expect(paid).toEqual(made);
    }
  });

  it.each(["sync", "exit"])("a call that a batch has skipped is not made by a later run (%s)", async (durability) => {
    const { deploy, paid } = application([500]);
    await deploy("stock batched").invoke({ messages: "Pay." }, CONFIG);
    const skipping = deploy("stock batched", 1000);
    const input = durability === "exit" ? new Command({ resume: decide(REJECT) }) : null;
    await skipping.invoke(input, { ...CONFIG, durability, interruptBefore: ["tools"] });
    expect((await skipping.graph.getState(CONFIG)).next).toEqual(["tools"]);
    const state = await skipping.invoke(null, CONFIG);
    expect([resultsOf(state), paid]).toEqual([[expect.stringContaining("was not made")], []]);
  });

  it.each(ASKERS)("%s asks once after updateState", async (guard) => {
    const { deploy, paid } = application([700]);
    const agent = deploy(guard, 100, { stateSchema: z.object({ note: z.string().optional() }) });
    await agent.invoke(PAY, CONFIG);
    await agent.graph.updateState(CONFIG, { note: "one" });
    expect([await answerEach(DRIVERS.invoke, agent, await DRIVERS.invoke(agent, null), MIXED), paid]).toEqual([
      [700],
      [700],
    ]);
  });

  it.each(ASKERS)('what %s has asked is decided with durability "exit"', async (guard) => {
    const { deploy, paid } = application([500, 600, 700]);
    const drive = async (graph, input) =>
      (await graph.invoke(input, { ...CONFIG, durability: "exit" })).__interrupt__ ?? [];
    await answerEach(drive, deploy(guard, 1000), await drive(deploy(guard), PAY), MIXED);
    expect(sorted(paid)).toEqual([7, 700]);
  });

  it.each(ASKERS)('what %s has asked takes an answer without an id with durability "exit"', async (guard) => {
    for (const limit of [100, 1000]) {
      const { deploy, paid } = application([]);
      for (const amount of [500, 600, 700]) {
        const config = { configurable: { thread_id: `${amount}` }, durability: "exit" };
        const more = { model: new ScriptedModel(payments([amount])) };
        const [{ value }] = (await deploy(guard, 100, more).invoke(PAY, config)).__interrupt__;
        await deploy(guard, limit, more).invoke(new Command({ resume: answerTo(value, MIXED) }), config);
      }
      expect(paid).toEqual([7, 700]);
    }
  });

  it.each(["withApproval", "per_call", "batched"])("%s keeps to a decision on another saver", async (guard) => {
    const { deploy, paid } = application([500, 600, 700], { checkpointer: new MemorySaver() });
    await answerEach(DRIVERS.invoke, deploy(guard, 1000), await DRIVERS.invoke(deploy(guard), PAY), MIXED);
    expect(sorted(paid)).toEqual([7, 700]);
  });

  it.each(ASKERS)("a rejection under %s holds after a crash and a recovery", async (guard) => {
    const store = await memoryHarness.open();
    const crashing = trap(store);
    const { deploy, paid } = application([500]);
    // It is the last step before the tools.
    const late = createMiddleware({ name: "Late", afterModel: () => {} });
    const doom = createMiddleware({
      name: "Doom",
      wrapToolCall: (request, handler) => (crashing.spring(), handler(request)),
    });
    const open = (limit, checkpointer = store.saver(), first = []) =>
      durableThread(deploy(guard, limit, { checkpointer, middleware: [...first, late] }), THREAD);
    const [{ id, value }] = (await open(100).invoke(PAY)).__interrupt__;
    // Our batched mode applies the rejection itself, so no tool is called.
    if (guard === "batched") await open(1000).answer({ [id]: answerTo(value, MIXED) });
    else await crashing.crash((saver) => open(1000, saver, [doom]).answer({ [id]: answerTo(value, MIXED) }));
    await open(1000).recover();
    expect([resultsOf((await store.saver().getTuple(CONFIG)).checkpoint.channel_values), paid]).toEqual([["No."], []]);
  });

  it.skipIf(OLDEST)("a batch is decided when the messages are a DeltaChannel", async () => {
    const { deploy, paid } = application([500, 600, 700]);
    const reducer = (state, writes) => writes.reduce(messagesStateReducer, state ?? []);
    const more = {
      stateSchema: new StateSchema({
        messages: new DeltaValue(
          z.array(z.any()).default(() => []),
          { reducer, inputSchema: z.any() },
        ),
      }),
    };
    const open = await DRIVERS.invoke(deploy("stock batched", 100, more), PAY);
    await answerEach(DRIVERS.invoke, deploy("stock batched", 1000, more), open, MIXED);
    expect(sorted(paid)).toEqual([7, 700]);
  });

  it.each(["per_call", "withApproval", "none"])("the second of two guards is obeyed when %s is left", async (left) => {
    const { pay, deploy, paid } = application([700]);
    const both = deploy("per_call", 100, { tools: [withApproval(pay)] });
    const [first] = await DRIVERS.durableThread(both, PAY);
    const [second] = await DRIVERS.durableThread(both, resume(first.id, APPROVE));
    expect([await DRIVERS.durableThread(deploy(left), resume(second.id, decide(REJECT))), paid]).toEqual([[], []]);
  });

  it("a runnable that serves as the tool is decided", async () => {
    const { deploy, paid } = application([500, 600]);
    const open = await DRIVERS.invoke(deploy("per_call"), PAY);
    const pay = RunnableLambda.from(({ amount }) => `${paid.push(amount)}`);
    const tools = [pay.asTool({ name: "pay", schema: z.object({ amount: z.number() }) })];
    await answerEach(DRIVERS.invoke, deploy("none", 0, { tools }), open, MIXED);
    expect(paid).toEqual([7]);
  });

  it("a tool that was renamed does not run", async () => {
    const { deploy, paid } = application([500]);
    const open = await DRIVERS.durableThread(deploy("withApproval"), PAY);
    const send = tool(({ amount }) => paid.push(amount), { name: "send", schema: z.object({ amount: z.number() }) });
    await answerEach(DRIVERS.durableThread, deploy("none", 0, { tools: [send] }), open, MIXED);
    expect(paid).toEqual([]);
  });

  it("a rejection holds through both protocols of the server", async () => {
    const { deploy, paid } = application([500, 501]);
    const open = await DRIVERS.durableThread(deploy("withApproval"), PAY);
    const server = agentServer({ agent: deploy("none") });
    const client = clientOf(server);
    await client.runs.wait(THREAD, "agent", { command: { resume: { [open[0].id]: decide(REJECT) } } });
    const { result } = await wire(server.connection, THREAD).command("input.respond", {
      interrupt_id: open[1].id,
      response: decide(REJECT),
    });
    const { messages } = await client.runs.join(THREAD, result.run_id);
    expect([messages.at(-1).content, paid]).toEqual(["No. | No.", []]);
  });

  it("the call is not made in a process that has only the saver", async () => {
    const entryPoints = [join(ROOT, "test/support/saver-alone.ts")];
    const alias = { "langgraph-checkpoint-edge/memory": join(ROOT, "adapters/memory/index.ts") };
    const { outputFiles } = await build({
      entryPoints,
      alias,
      bundle: true,
      packages: "external",
      format: "esm",
      write: false,
    });
    const output = execFileSync(process.execPath, ["--input-type=module"], { input: outputFiles[0].text, cwd: ROOT });
    const notMade = expect.stringContaining("was not made");
    expect(JSON.parse(String(output))).toEqual({
      withApproval: notMade,
      per_call: notMade,
      approvalMiddleware: notMade,
      rejected: notMade,
      edited: notMade,
      approved: "paid",
      editedToSame: expect.stringContaining("paid"),
      unanswered: notMade,
      onlyUpdated: notMade,
      rejectedAtExit: notMade,
      rejectedAfterUpdate: notMade,
      rejectedBeforeStop: notMade,
      askedAnew: "paid",
      sync: "paid 123",
      async: "paid 123",
      exit: "paid 123",
      ownQuestion: "yes",
      stock: "paid",
    });
  });
});
