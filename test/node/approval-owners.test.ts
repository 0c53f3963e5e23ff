// Whose rules hold in a subagent, when a process has the agents of several users.
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { createAgent, humanInTheLoopMiddleware as langChainMiddleware } from "langchain";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware } from "langgraph-checkpoint-edge/middleware";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import { DRIVERS, PAY, resume } from "../support/deploys.js";
import { chain } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";

const TASK = { name: "task", args: {} };
const rule = (description, over = 0) => ({
  interruptOn: {
    pay: { allowedDecisions: ["approve" as const], description, when: ({ toolCall }) => toolCall.args.amount > over },
  },
});

/** `open` makes an agent anew, as a request would. Its subagent pauses, and then pays 500. */
function user(middleware, options = {}) {
  const paid = [];
  const checkpointer = new InMemorySaver();
  const pay = payTool(({ amount }) => `paid ${paid.push(amount)}`);
  const clerk = chain({
    start: (config) => interrupt(config, "Start?"),
    pay: (config) => pay.invoke({ amount: 500 }, config),
  }).compile();
  const task = tool(async (_, config) => (await clerk.invoke({ log: [] }, config), "done"), {
    name: "task",
    schema: z.object({}),
  });
  const model = new ScriptedModel([TASK]);
  return {
    paid,
    open: () => createAgent({ model, tools: [task], middleware: middleware(), checkpointer, ...options }),
  };
}

const descriptions = (open) => open.map(({ value }) => value.actionRequests[0].description);

describe.each(["invoke", "durableThread"])("a run that %s continues inside a subagent", (name) => {
  const drive = DRIVERS[name];
  const continued = async ({ open }) => drive(open(), resume((await drive(open(), PAY))[0].id, "yes"));

  it.each(["v1", "v2"])("goes by its own agent's rules, in the version %s", async (version) => {
    const users = [rule("Ann's"), rule("Bob's"), rule("Eve's", 1000), { interruptOn: {} }].map((options) =>
      user(() => [humanInTheLoopMiddleware(options)], { version }),
    );
    const shown = await Promise.all(users.map(continued));
    expect(shown.map(descriptions)).toEqual([["Ann's"], ["Bob's"], [], []]);
    expect(users.map(({ paid }) => paid)).toEqual([[], [], [500], [500]]);
  });

  it("gets no rules from us under LangChain's own middleware", async () => {
    humanInTheLoopMiddleware(rule("Ann's"));
    const bob = user(() => [langChainMiddleware({ interruptOn: {} })]);
    expect([await continued(bob), bob.paid]).toEqual([[], [500]]);
  });

  it("keeps the rules of middleware that is copied under another name", async () => {
    const ann = user(() => [{ ...humanInTheLoopMiddleware(rule("Ann's")), name: "Review" }]);
    expect(descriptions(await continued(ann))).toEqual(["Ann's"]);
  });
});

it.each(["batched", "per_call"] as const)("a model's cached message carries no %s rules", async (interruptMode) => {
  const message = new AIMessage({ id: "cached", content: "", tool_calls: [{ ...TASK, id: "call" }] });
  const model = new ScriptedModel([]);
  model._generate = async (messages) => ({
    generations: [{ text: "", message: messages.length === 1 ? message : new AIMessage("Done.") }],
  });
  const ann = user(() => [humanInTheLoopMiddleware({ ...rule("Ann's"), interruptMode })], { model });
  await DRIVERS.invoke(ann.open(), PAY);

  const pay = payTool(() => "paid");
  const clerk = chain({ pay: (config) => pay.invoke({ amount: 500 }, config) }).compile();
  const task = tool(async (_, config) => (await clerk.invoke({ log: [] }, config)).log.join(), {
    name: "task",
    schema: z.object({}),
  });
  const bob = createAgent({ model, tools: [task], checkpointer: new InMemorySaver() });
  expect(await DRIVERS.invoke(bob, PAY)).toEqual([]);
});

it("fails an agent whose subagents would miss the rules", async () => {
  const { name, afterModel } = humanInTheLoopMiddleware(rule("Ann's"));
  const ann = user(() => [{ name, afterModel }]);
  await expect(DRIVERS.invoke(ann.open(), PAY)).rejects.toThrow("among the middleware of createAgent");
});
