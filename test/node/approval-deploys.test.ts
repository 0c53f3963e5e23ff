// A call that was put to a person is bound to that person's decision, whatever a deploy has done to its guard.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import { Command, DeltaValue, MemorySaver, messagesStateReducer, StateSchema } from "@langchain/langgraph";
import { build } from "esbuild";
import { createAgent, createMiddleware, humanInTheLoopMiddleware as stockMiddleware } from "langchain";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { ROOT } from "../../scripts/entries.js";
import { APPROVE, callsTo, decide, editTo, payments, resultsOf, toolNodeGraph } from "../support/approvals.js";
import { memoryHarness } from "../support/memory.js";
import { wire } from "../support/protocol.js";
import { CONFIG, chain, THREAD, trap, collect } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { clientOf } from "../support/server.js";
import { OLDEST } from "../support/versions.js";

const REJECT = { type: "reject", message: "No." };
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
const GUARDS = {
  withApproval: (pay, limit) => ({ tools: [withApproval(pay, { when: over(limit) })] }),
  per_call: inMode(humanInTheLoopMiddleware, "per_call"),
  batched: inMode(humanInTheLoopMiddleware, "batched"),
  "stock batched": inMode(stockMiddleware, "batched"),
  ...(!OLDEST && { "stock per_call": inMode(stockMiddleware, "per_call") }),
  none: (pay) => ({ tools: [pay] }),
};
const ASKERS = Object.keys(GUARDS).filter((name) => name !== "none");

/** The answer to an interrupt, in the form of its value. */
function answerTo(value, decisionFor) {
  if (value.actionRequests) return decide(...value.actionRequests.map(({ args }) => decisionFor(args.amount)));
  const { editedAction, ...decision } = decisionFor(value.args.amount);
  return { ...decision, ...(editedAction && { edited_action: editedAction }) };
}

const amountsIn = (value) => (value.actionRequests ?? [value]).map(({ args }) => args.amount);

/** Ways to run a graph. Each resolves to the interrupts that are then open. */
const DRIVERS = {
  durableThread: async (graph, input) => (await durableThread(graph, THREAD).invoke(input)).__interrupt__ ?? [],
  invoke: async (graph, input) => (await graph.invoke(input, CONFIG)).__interrupt__ ?? [],
};

/** An application whose model pays these amounts. `deploy` gives its agent under a guard. */
function application(amounts: number[], { checkpointer = new InMemorySaver(), act = (_config) => {} } = {}) {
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

const PAY = { messages: "Pay." };
const resume = (id, answer) => new Command({ resume: { [id]: answer } });

/** Answers the interrupts one at a time. Returns the amounts that were shown. */
async function answerEach(drive, graph, open, decisionFor) {
  const shown = [];
  while (open.length > 0) {
    const [{ id, value }] = open;
    expect(shown.push(...amountsIn(value))).toBeLessThan(12);
    open = await drive(graph, resume(id, answerTo(value, decisionFor)));
  }
  return shown;
}

const sorted = (amounts) => amounts.toSorted((a, b) => a - b);
const MIXED = (amount) => ({ 500: REJECT, 600: editTo(7), 700: APPROVE })[amount] ?? APPROVE;

describe.each(Object.entries(DRIVERS))("under %s", (driver, drive) => {
  const deploys = ASKERS.flatMap((before) =>
    Object.keys(GUARDS).flatMap((after) =>
      (after === "none" || after === before ? [1000] : [100, 1000]).map((limit) => [before, after, limit]),
    ),
  ).filter(([before, after]) => driver === "durableThread" || after === before || after === "none");

  it.each(deploys)("what %s has asked is decided after a deploy of %s over %i", async (before, after, limit) => {
    const { deploy, paid } = application([500, 600, 700]);
    const open = await drive(deploy(before), PAY);
    const answering = answerEach(drive, deploy(after, limit), open, MIXED);
    if (before.includes("batched") && !after.includes("batched") && !after.includes("stock")) {
      // The node that asked is gone.
      await (driver === "invoke" ? answering : expect(answering).rejects.toThrow("no longer in the graph"));
      expect(paid).toEqual([]);
    } else if (before === "withApproval" && after === "stock per_call" && limit === 100) {
      // LangChain's middleware takes the label of an answer for the answer.
      await expect(answering).rejects.toThrow();
      expect(paid).toEqual([]);
    } else if (OLDEST && before === "batched" && after === "stock batched" && limit === 100) {
      // An early LangChain makes no call of a message once one is rejected.
      expect([await answering, paid]).toEqual([[500, 600, 700], []]);
    } else {
      const shown = await answering;
      expect(sorted(paid)).toEqual([7, 700]);
      // Only a guard that the deploy has put after the one that asked can ask again.
      if (!(after === "stock per_call" && before.includes("batched"))) expect(sorted(shown)).toEqual([500, 600, 700]);
    }
  });

  it.each(["withApproval", "per_call", "batched"])(
    "%s gives no answer to a call that a lower limit adds",
    async (guard) => {
      const { deploy, paid } = application([500, 50]);
      const open = await drive(deploy(guard), PAY);
      const shown = await answerEach(drive, deploy(guard, 10), open, (amount) => (amount === 500 ? APPROVE : REJECT));
      expect([shown, paid]).toEqual(guard === "batched" ? [[500, 50], [500]] : [[500], [50, 500]]);
    },
  );

  it.each(["withApproval", "per_call", "batched", "stock batched"])(
    "a decision under %s does not pass to a call of a later message",
    async (guard) => {
      const { deploy, paid } = application([500]);
      await drive(deploy(guard), PAY);
      const next = deploy(guard, 1000);
      await (driver === "invoke"
        ? next.invoke(PAY, CONFIG)
        : durableThread(next, THREAD, { onUnfinished: "supersede" }).invoke(PAY));
      expect(paid).toEqual([500]);
    },
  );

  it.each(
    ASKERS.filter((name) => !name.includes("batched")).flatMap((name) => [
      [name, "none"],
      [name, "withApproval"],
    ]),
  )(
    "an edit under %s holds for a tool that has since asked a question, after a deploy of %s",
    async (before, after) => {
      const pins = [];
      const { deploy, paid } = application([600], { act: (config) => pins.push(interrupt(config, "PIN?")) });
      const [{ id, value }] = await drive(deploy(before), PAY);
      const [pin] = await drive(deploy(before), resume(id, answerTo(value, MIXED)));
      expect(await drive(deploy(after), resume(pin.id, 1234))).toEqual([]);
      expect([paid, pins]).toEqual([[7], [1234]]);
    },
  );

  it.each(["withApproval", "per_call"])("a new %s does not take the answer to a tool's own question", async (guard) => {
    const { deploy, paid } = application([500], { act: (config) => interrupt(config, "Sure?") });
    const [{ id }] = await drive(deploy("none"), PAY);
    const open = await drive(deploy(guard), resume(id, guard === "per_call" ? APPROVE : decide(APPROVE)));
    expect([open.map(({ value }) => amountsIn(value)), paid]).toEqual([[[500]], []]);
  });

  it.each(["withApproval", "per_call", "stock batched"])(
    "what %s has asked in a subagent is decided",
    async (guard) => {
      const { deploy, paid, checkpointer } = application([500, 600, 700]);
      const parentOf = (clerk) => {
        const delegate = async (_, config) => (await clerk.invoke(PAY, config)).messages.at(-1).text;
        return createAgent({ model: new ScriptedModel(payments([1])), tools: [payTool(delegate)], checkpointer });
      };
      const inner = { checkpointer: undefined };
      const open = await drive(parentOf(deploy(guard, 100, inner)), PAY);
      const after = deploy(guard === "stock batched" ? guard : "none", 1000, inner);
      expect(sorted(await answerEach(drive, parentOf(after), open, MIXED))).toEqual([500, 600, 700]);
      expect(sorted(paid)).toEqual([7, 700]);
    },
  );

  it.each(["withApproval", "none"])("each call of a ToolNode is made once, after a deploy of %s", async (guard) => {
    const { pay, paid, checkpointer } = application([]);
    const deploy = (name, limit) => toolNodeGraph(GUARDS[name](pay, limit).tools).compile({ checkpointer });
    const before = deploy("withApproval", 100);
    const [first] = await drive(before, callsTo(payments([700, 600])));
    const open = await drive(before, resume(first.id, decide(APPROVE)));
    expect([await answerEach(drive, deploy(guard, 1000), open, MIXED), paid]).toEqual([[600], [700, 7]]);
  });

  it("a call that a node makes itself is decided, and its other calls are left alone", async () => {
    const { pay, paid, checkpointer } = application([]);
    const deploy = (each) => {
      const node = async (config) =>
        [await each.invoke({ amount: 500 }, config), await each.invoke({ amount: 5 }, config)].join();
      return chain({ node }).compile({ checkpointer });
    };
    await answerEach(drive, deploy(pay), await drive(deploy(withApproval(pay)), { log: [] }), MIXED);
    expect([paid, (await deploy(pay).getState(CONFIG)).values.log]).toEqual([[5], ["No.,paid 5"]]);
  });
});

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

  it.each(ASKERS)("a call that %s has asked about stays bound after updateState and a prune", async (guard) => {
    for (const retention of [undefined, { keepLast: 1 }]) {
      const { deploy, paid, checkpointer } = application([500], { checkpointer: new InMemorySaver({ retention }) });
      const more = { stateSchema: z.object({ note: z.string().optional() }) };
      const [{ value }] = await DRIVERS.invoke(deploy(guard, 100, more), PAY);
      const agent = deploy(guard, 1000, more);
      for (const note of ["one", "two"]) await agent.graph.updateState(CONFIG, { note });
      const prune = async () => {
        await checkpointer.pruneThread(THREAD, { keepLast: 1 });
        return (await collect(checkpointer.list(CONFIG))).length;
      };
      expect(await prune()).toBe(3);
      await agent.invoke(new Command({ resume: answerTo(value, MIXED) }), CONFIG);
      expect([paid, await prune()]).toEqual([[], 1]);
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

  it("a saver that lacks a thread's types prunes it after updateState", async () => {
    const backend = new MemoryBackend();
    const types = [{ name: "Five", test: (value) => value instanceof Number, encode: Number, decode: Object }];
    const graph = chain({ a: null }).compile({ checkpointer: new EdgeSaver(backend, { types }) });
    await graph.invoke({ log: [Object(5)] }, CONFIG);
    await graph.updateState(CONFIG, { log: ["edit"] });
    expect((await new EdgeSaver(backend).pruneThread(THREAD, { keepLast: 1 })).checkpoints).toBe(3);
  });

  it("a prune after updateState keeps no earlier checkpoint for another kind of interrupt", async () => {
    const checkpointer = new InMemorySaver();
    const graph = chain({ first: () => "a", ask: (config) => interrupt(config, "Sure?") }).compile({ checkpointer });
    await graph.invoke({ log: [] }, CONFIG);
    await graph.updateState(CONFIG, { log: ["b"] });
    await checkpointer.pruneThread(THREAD, { keepLast: 1 });
    expect(await collect(checkpointer.list(CONFIG))).toHaveLength(1);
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

describe("when a call's arguments have changed since the question", () => {
  const doubling = createMiddleware({
    name: "Doubling",
    wrapToolCall: ({ toolCall, ...request }, handler) =>
      handler({ ...request, toolCall: { ...toolCall, args: { amount: 2 * toolCall.args.amount } } }),
  });

  it.each(["withApproval", "per_call"])("neither decision under %s lets it run", async (guard) => {
    const { deploy, paid } = application([500, 700]);
    const open = await DRIVERS.durableThread(deploy(guard), PAY);
    await answerEach(DRIVERS.durableThread, deploy(guard, 10_000, { middleware: [doubling] }), open, MIXED);
    expect(paid).toEqual([]);
  });

  it("the batched mode asks again", async () => {
    const { deploy, paid } = application([700]);
    const thread = durableThread(deploy("batched"), THREAD);
    const { messages, __interrupt__ } = await thread.invoke(PAY);
    messages[1].tool_calls = [{ ...messages[1].tool_calls[0], args: { amount: 900 } }];
    const next = await thread.answer(
      { [__interrupt__[0].id]: decide(APPROVE) },
      {},
      { update: { messages: [messages[1]] } },
    );
    expect([next.__interrupt__.map(({ value }) => amountsIn(value)), paid]).toEqual([[[900]], []]);
  });
});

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
