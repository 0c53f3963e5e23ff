// A call that was put to a person is bound to that person's decision, whatever a deploy has done to its guard.
import { createAgent, createMiddleware } from "langchain";
import { createDeepAgent } from "deepagents";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { describe, expect, it } from "vitest";
import { APPROVE, callsTo, decide, payments, resultsOf, toolNodeGraph } from "../support/approvals.js";
import {
  ASKERS,
  amountsIn,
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
import { CONFIG, chain, THREAD } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { OLDEST } from "../support/versions.js";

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

  it("the parent does not hear of success when a deploy has removed a subagent's batch", async () => {
    const { deploy, paid, checkpointer } = application([700]);
    const parentOf = (guard) =>
      createDeepAgent({
        model: new ScriptedModel([{ name: "task", args: { subagent_type: "clerk", description: "Pay." } }]),
        subagents: [{ name: "clerk", description: "Pays.", runnable: deploy(guard, 100, { checkpointer: undefined }) }],
        checkpointer,
      });
    const [{ id }] = await drive(parentOf("batched"), PAY);
    const told = await drive(parentOf("none"), resume(id, decide(APPROVE))).then(
      async () => resultsOf((await checkpointer.getTuple(CONFIG)).checkpoint.channel_values).join(),
      (error) => error.message,
    );
    expect([told, paid]).toEqual([expect.stringContaining("no longer in the graph"), []]);
  });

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
