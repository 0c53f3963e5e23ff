// What depends on LangGraph's version. `npm run test:oldest` runs this on the oldest.
import { Command, interrupt as stockInterrupt } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware } from "langgraph-checkpoint-edge/middleware";
import { expect, it } from "vitest";
import { z } from "zod/v4";
import { hasInterruptOptions, hasUniqueInterruptIds } from "../../src/pregel/versions.js";
import { payments } from "../support/approvals.js";
import { askTwice } from "../support/run-graphs.js";
import { CONFIG, chain, collect, THREAD } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { needs, OLDEST } from "../support/versions.js";

const graphOf = (nodes) => chain(nodes).compile({ checkpointer: new InMemorySaver() });
const idOf = ({ __interrupt__ }) => __interrupt__[0].id;

it("runs on the release that it is meant to", () => {
  expect([!hasInterruptOptions(), !hasUniqueInterruptIds()]).toEqual([OLDEST, OLDEST]);
});

it("gives a node's second interrupt an id of its own, which a plain graph accepts", async () => {
  const graph = graphOf({ ask: askTwice });
  const answer = (result, value) => graph.invoke(new Command({ resume: { [idOf(result)]: value } }), CONFIG);
  const first = await graph.invoke({ log: [] }, CONFIG);
  const second = await answer(first, "a");
  expect(idOf(second)).not.toBe(idOf(first));
  expect(await answer(second, "b")).toEqual({ log: ["a then b"] });
});

it("needs LangGraph 1.7.0 for a second call of its own interrupt(), and goes on once that is replaced", async () => {
  let ask = (_config, value) => stockInterrupt(value);
  const thread = durableThread(graphOf({ ask: (config) => ask(config, "one?") + ask(config, "two?") }), THREAD);
  const answering = thread.answer({ [idOf(await thread.invoke({ log: [] }))]: "a" });
  if (OLDEST) {
    await expect(answering).rejects.toMatchObject(needs("1.7.0"));
    expect((await thread.status()).state).toBe("failed");
    ask = interrupt;
  }
  const second = await (OLDEST ? thread.resume() : answering);
  expect(await thread.answer({ [idOf(second)]: "b" })).toEqual({ log: ["ab"] });
});

it("shows a responseSchema, and parses the answer with it once", async () => {
  const responseSchema = z.string().overwrite((text) => `${text}!`);
  const thread = durableThread(graphOf({ ask: (config) => interrupt(config, "?", { responseSchema }) }), THREAD);
  const [{ id, response_schema }] = (await thread.invoke({ log: [] })).__interrupt__;
  expect(response_schema).toMatchObject({ type: "string" });
  await expect(thread.answer({ [id]: 1 })).rejects.toThrow("expected string");
  expect(await thread.answer({ [id]: "yes" })).toEqual({ log: ["yes!"] });
});

it.each([
  ["invoke", (thread) => thread.invoke({ log: [] })],
  ["stream", (thread) => collect(thread.stream({ log: [] }))],
  ["streamEvents", (thread) => collect(thread.streamEvents({ log: [] }, { version: "v2" }))],
])("calls the callbacks of withConfig in %s as the graph itself does", async (_, call) => {
  const starts = async (open) => {
    let count = 0;
    const handler = { awaitHandlers: true, handleChainStart: () => (count += 1) };
    await call(open(graphOf({ a: null }).withConfig({ ...CONFIG, callbacks: [handler] })));
    return count;
  };
  const expected = await starts((graph) => graph);
  expect(expected).toBeGreaterThan(0);
  expect(await starts((graph) => durableThread(graph, THREAD))).toBe(expected);
});

it("follows a rule's `when` in the run's context", async () => {
  const agent = createAgent({
    model: new ScriptedModel(payments([5, 50])),
    tools: [payTool(() => "paid")],
    middleware: [humanInTheLoopMiddleware({})],
    checkpointer: new InMemorySaver(),
  });
  const pay = { allowedDecisions: ["approve"], when: ({ toolCall }) => toolCall.args.amount > 10 };
  const { __interrupt__ } = await agent.invoke({ messages: "Pay." }, { ...CONFIG, context: { interruptOn: { pay } } });
  expect(__interrupt__[0].value.actionRequests).toMatchObject([{ args: { amount: 50 } }]);
});
