// A prune leaves a call bound to the decision about it.
import { Command } from "@langchain/langgraph";
import { createMiddleware } from "langchain";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod/v4";
import { pausesIn } from "../../src/langgraph/approvals/recall.js";
import { coreOf } from "../../src/langgraph/core.js";
import { forgetRuns } from "../../src/runs/index.js";
import { ThreadStore } from "../../src/threads/index.js";
import { APPROVE, resultsOf } from "../support/approvals.js";
import { ASKERS, answerEach, answerTo, application, DRIVERS, MIXED, PAY, resume, sorted } from "../support/deploys.js";
import { CONFIG, chain, THREAD, collect } from "../support/runs.js";

describe("a prune after updateState", () => {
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
});

describe("a prune between a batch and its calls", () => {
  const late = createMiddleware({ name: "Late", afterModel: () => {} });
  const STOP = { ...CONFIG, interruptBefore: ["tools"] };
  const prune = async (saver) => {
    await saver.pruneThread(THREAD, { keepLast: 1 });
    return (await collect(saver.list(CONFIG))).length;
  };

  /** Asks about two calls, and answers under a deploy whose middleware skips them. The run stops before the tools. */
  async function skip({ middleware = [], retention, backend = new MemoryBackend(), limit = 1000 } = {}) {
    const checkpointer = new EdgeSaver(backend, { retention });
    const { deploy, paid } = application([500, 700], { checkpointer });
    const more = { middleware, stateSchema: z.object({ note: z.string().optional() }) };
    const [{ id, value }] = await DRIVERS.invoke(deploy("stock batched", 100, more), PAY);
    const agent = deploy("stock batched", limit, more);
    await agent.invoke(resume(id, answerTo(value, limit === 1000 ? MIXED : () => APPROVE)), STOP);
    return { agent, paid, checkpointer };
  }

  /** As version 0.2.0 prunes, which knows nothing of approvals. */
  async function pruneBlindly(backend) {
    const threads = new ThreadStore(coreOf(new EdgeSaver(backend), "saver").records, {
      cacheBytes: 0,
      maxSize: Infinity,
      forgetRuns,
    });
    await threads.prune(THREAD, 1, () => {});
    expect(await collect(new EdgeSaver(backend).list(CONFIG))).toHaveLength(1);
  }

  it.each([
    ["at once", {}, 2],
    ["after other middleware", { middleware: [late] }, 3],
    ["under retention", { retention: { keepLast: 1 } }, 2],
  ])("keeps the step that asked: %s", async (_, options, kept) => {
    const { agent, paid, checkpointer } = await skip(options);
    expect(await prune(checkpointer)).toBe(kept);
    expect([resultsOf(await agent.invoke(null, CONFIG)), paid]).toEqual([["No.", "paid 700"], [700]]);
    expect(await prune(checkpointer)).toBe(1);
  });

  it("keeps it after updateState", async () => {
    const { agent, paid, checkpointer } = await skip();
    await agent.graph.updateState(CONFIG, { note: "one" });
    await prune(checkpointer);
    await agent.invoke(null, CONFIG);
    expect(paid).toEqual([700]);
  });

  it.each([undefined, true])("keeps it in a subagent whose checkpointer is %s", async (own) => {
    const { deploy, paid, checkpointer } = application([500, 700]);
    let isDown = true;
    const outage = createMiddleware({
      name: "Outage",
      wrapToolCall: (request, handler) => (isDown ? Promise.reject(new Error("Down.")) : handler(request)),
    });
    const parentOf = (limit) => {
      const clerk = deploy("stock batched", limit, { checkpointer: own, middleware: [outage] });
      const node = async (config) => (await clerk.invoke(PAY, config), "done");
      return chain({ node }).compile({ checkpointer });
    };
    const [{ id, value }] = await DRIVERS.invoke(parentOf(100), { log: [] });
    await expect(parentOf(1000).invoke(resume(id, answerTo(value, MIXED)), CONFIG)).rejects.toThrow();
    await prune(checkpointer);
    const kept = await collect(checkpointer.list({ configurable: { thread_id: THREAD } }));
    expect(kept.filter((each) => each.config.configurable.checkpoint_ns && pausesIn(each)[0])).toHaveLength(1);
    isDown = false;
    await parentOf(1000).invoke(null, CONFIG);
    // LangGraph stores no answer by id in a subgraph unless a node takes it, so both calls are undecided.
    expect(paid).toEqual([]);
  });

  it.each([[[]], [[late]]])("makes no call if that step is gone all the same", async (middleware) => {
    const backend = new MemoryBackend();
    const { agent, paid } = await skip({ backend, middleware });
    await pruneBlindly(backend);
    const notMade = expect.stringContaining("was not made");
    expect([resultsOf(await agent.invoke(null, CONFIG)), paid]).toEqual([[notMade, notMade], []]);
  });

  it("makes the calls whose approval the guard has taken, if that step is gone", async () => {
    const backend = new MemoryBackend();
    const { agent, paid } = await skip({ backend, limit: 100 });
    await pruneBlindly(backend);
    await agent.invoke(null, CONFIG);
    expect(sorted(paid)).toEqual([500, 700]);
  });

  it.each([
    [[], 1],
    [["HumanInTheLoopMiddleware.after_model"], 2],
  ])("lets a call run that nobody was asked about, after breakpoints at %j", async (nodes, kept) => {
    const { deploy, paid, checkpointer } = application([5]);
    const agent = deploy("batched");
    await agent.invoke(PAY, { ...CONFIG, interruptBefore: [...nodes, "tools"] });
    if (nodes.length > 0) await agent.invoke(null, STOP);
    expect(await prune(checkpointer)).toBe(kept);
    await agent.invoke(null, CONFIG);
    expect(paid).toEqual([5]);
  });

  it("reads no checkpoint of a thread that waits at the batch, or has ended", async () => {
    const { deploy, checkpointer } = application([500]);
    const open = await DRIVERS.invoke(deploy("batched"), PAY);
    const load = vi.spyOn(coreOf(checkpointer, "saver").values, "load");
    for (const next of [() => answerEach(DRIVERS.invoke, deploy("batched"), open, MIXED), async () => {}]) {
      load.mockClear();
      await checkpointer.pruneThread(THREAD, { keepLast: 1 });
      // That is the metadata of the last one.
      expect(load).toHaveBeenCalledTimes(1);
      await next();
    }
  });
});
