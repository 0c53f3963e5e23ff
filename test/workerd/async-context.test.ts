import { entrypoint, interrupt as ambientInterrupt, task } from "@langchain/langgraph/web";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { enableAsyncContext } from "langgraph-checkpoint-edge/workers";
import { afterEach, expect, it } from "vitest";
import { d1Harness } from "../support/cloudflare.js";
import { chain, opener, THREAD, trap } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";

const STORAGE = Symbol.for("ls:tracing_async_local_storage");

afterEach(() => {
  delete globalThis[STORAGE];
});

it("makes the stock middleware work, which fails without it", async () => {
  const paid = [];
  const agent = createAgent({
    model: new ScriptedModel([{ name: "pay", args: { amount: 5 } }]),
    tools: [payTool(({ amount }) => `payment ${paid.push(amount)}`)],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true } })],
    checkpointer: (await d1Harness.open()).saver(),
  });
  const thread = durableThread(agent, THREAD);
  await expect(thread.invoke({ messages: "Pay." })).rejects.toThrow("outside the context of a graph");

  enableAsyncContext();
  const [{ id }] = (await thread.resume()).__interrupt__;
  expect(paid).toEqual([]);
  const { messages } = await thread.answer({ [id]: { decisions: [{ type: "approve" }] } });
  expect([messages.at(-1).text, paid]).toEqual(["payment 1", [5]]);
});

it("lets tasks ask at once after an await, and their answers outlast a crash", async () => {
  enableAsyncContext();
  const store = await d1Harness.open();
  const { spring, crash } = trap(store);
  const review = task("review", async (name: string) => {
    await scheduler.wait(1);
    const first = ambientInterrupt(`${name} 1`);
    spring();
    return `${first}, ${ambientInterrupt(`${name} 2`)}`;
  });
  const play = async (name: string, crashes: boolean) => {
    const open = (checkpointer = store.saver()) =>
      durableThread(
        entrypoint({ name: "flow", checkpointer }, (input: string) => review(input)),
        name,
      );
    const question = async () => (await open().status()).interrupts[0];
    await open().invoke(name);
    const first = await question();
    if (crashes) await crash((saver) => open(saver).answer({ [first.id]: first.value }));
    await (crashes ? open().recover() : open().answer({ [first.id]: first.value }));
    const second = await question();
    expect(await open().answer({ [second.id]: second.value })).toBe(`${name} 1, ${name} 2`);
  };
  await Promise.all(["a", "b", "c"].map((name) => play(name, false)));
  await play(THREAD, true);
});

it("keeps its first storage, which this package's interrupt() leaves in place", async () => {
  enableAsyncContext();
  const storage = globalThis[STORAGE];
  enableAsyncContext();
  const thread = opener(await d1Harness.open(), chain({ a: (config) => interrupt(config, "?") }))();
  expect((await thread.invoke({ log: [] })).__interrupt__).toMatchObject([{ value: "?" }]);
  expect(globalThis[STORAGE]).toBe(storage);
});

it("leaves a durable thread that a node calls with a history of its own", async () => {
  enableAsyncContext();
  const store = await d1Harness.open();
  const inner = opener(store, chain({ x: null }))();
  const call = async () => `${(await inner.invoke({ log: [] })).log.join()} ${(await inner.status()).state}`;
  const outer = durableThread(chain({ a: call, b: call }).compile({ checkpointer: store.saver() }), "outer");
  expect(await outer.invoke({ log: [] })).toEqual({ log: ["x idle", "x,x idle"] });
});
