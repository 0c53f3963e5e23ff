// Plain calls of a graph take no lock, so the saver must notice when two of them meet.
import { Command } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { at, collect, expectError } from "../support/checkpoints.js";
import { DURABILITIES, deltaLog, Log, run, says, sequence, statesOf } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver } from "../support/probes.js";
import { gate } from "../support/runs.js";

const reply = ({ log }) => ({ log: [`re ${log.at(-1)}`] });
const plain = (State) => (checkpointer) => sequence(State, { reply }).compile({ checkpointer });
const nested = (memory) => (checkpointer) => {
  const inner = sequence(Log, { reply }).compile({ checkpointer: memory });
  const call = async ({ log }, config) => ({ log: (await inner.invoke({ log: log.slice(-1) }, config)).log.slice(-1) });
  return sequence(Log, { call }).compile({ checkpointer });
};
const SHAPES = {
  "a list": plain(Log),
  "a DeltaChannel": plain(deltaLog()),
  "a subgraph": nested(undefined),
  "a subgraph with memory": nested(true),
};

/** A graph whose reply to "slow" waits at a gate. */
function slowGraph(State = Log) {
  const held = gate();
  const wait = async (state) => (state.log.at(-1) === "slow" && (await held.pass()), reply(state));
  return { held, on: (checkpointer) => sequence(State, { wait }).compile({ checkpointer }) };
}

/** Makes the next two reads of these savers end together, however long each takes to connect. */
function readTogether(...savers): void {
  const both = gate();
  let reads = 0;
  for (const saver of new Set(savers)) {
    const getTuple = saver.getTuple.bind(saver);
    saver.getTuple = async (config) => {
      const tuple = await getTuple(config);
      if (++reads === 2) both.open();
      await both.pass();
      return tuple;
    };
  }
}

const logOf = async (graph) => (await graph.getState(at("t"))).values.log;

export function plainRacesSuite(harness: Harness): void {
  describe.each(DURABILITIES)("with durability %s", (durability) => {
    const config = run("t", durability);

    it.each(Object.keys(SHAPES))("fails one of two calls at once, and keeps the other's turn: %s", async (shape) => {
      for (const [isShared, before] of [
        [true, []],
        [true, ["one", "re one"]],
        [false, []],
        [false, ["one", "re one"]],
      ] as const) {
        const store = await harness.open();
        const first = SHAPES[shape](store.saver());
        const graphs = [first, isShared ? first : SHAPES[shape](store.saver())];
        if (before.length > 0) await first.invoke({ log: ["one"] }, config);
        readTogether(...graphs.map(({ checkpointer }) => checkpointer));
        const inputs = ["a", "b"];
        const results = await Promise.allSettled(graphs.map((graph, i) => graph.invoke({ log: [inputs[i]] }, config)));
        const outcomes = results.map((result) => (result.status === "rejected" ? String(result.reason.code) : "ok"));
        expect(outcomes.toSorted()).toEqual(["conflict", "ok"]);
        const [won, lost] = outcomes[0] === "ok" ? inputs : inputs.toReversed();
        expect(await logOf(SHAPES[shape](store.saver()))).toEqual([...before, won, `re ${won}`]);
        for await (const tuple of store.saver().list(at("t"))) {
          expect(JSON.stringify([tuple.checkpoint.channel_values, tuple.pendingWrites])).not.toContain(`"${lost}"`);
        }
        const { log } = await graphs[inputs.indexOf(lost)].invoke({ log: [lost] }, config);
        expect(log).toEqual([...before, won, `re ${won}`, lost, `re ${lost}`]);
      }
    });

    it("fails a call that another has overtaken in the middle of a node", async () => {
      const store = await harness.open();
      const { held, on } = slowGraph(deltaLog());
      const slow = on(store.saver()).invoke({ log: ["slow"] }, config);
      await held.reached;
      const { log } = await durableThread(on(store.saver()), "t", { onUnfinished: "abandon" }).invoke({ log: ["b"] });
      held.open();
      await expectError(slow, "conflict", "Another call");
      expect(await logOf(on(store.saver()))).toEqual(log);
    });

    it("takes one of two answers at once", async () => {
      const store = await harness.open();
      const ask = (_, config) => ({ log: [interrupt(config, "go?")] });
      const on = (checkpointer) => sequence(deltaLog(), { ask }).compile({ checkpointer });
      await on(store.saver()).invoke({ log: [] }, config);
      const savers = [store.saver(), store.saver()];
      readTogether(...savers);
      const results = await Promise.all(
        ["yes", "no"].map((resume, i) =>
          on(savers[i])
            .invoke(new Command({ resume }), config)
            .catch(({ code }) => code),
        ),
      );
      expect(results.filter((result) => result !== "conflict")).toEqual([{ log: await logOf(on(store.saver())) }]);
    });

    it("never refuses forks and replays, even at once", async () => {
      const graph = plain(Log)((await harness.open()).saver());
      await graph.invoke({ log: ["one"] }, run());
      const [latest, beforeReply] = await statesOf(graph);
      const from = ({ config }) => ({ ...config, durability });
      const results = await Promise.all([
        graph.invoke({ log: ["a"] }, from(latest)),
        graph.invoke({ log: ["b"] }, from(latest)),
        graph.invoke(null, from(beforeReply)),
        graph.updateState(at("t"), { log: ["edit"] }),
      ]);
      expect(results.slice(0, 3).map(({ log }) => log.at(-1))).toEqual(["re a", "re b", "re one"]);
    });

    it("goes on beside a new title and a prune", async () => {
      const store = await harness.open();
      const { held, on } = slowGraph();
      const graph = on(store.saver());
      await graph.invoke({ log: ["one"] }, config);
      const slow = graph.invoke({ log: ["slow"] }, config);
      await held.reached;
      await store.saver().updateThread("t", { title: "Trip" });
      await store.saver().pruneThread("t", { keepLast: 1 });
      held.open();
      expect((await slow).log).toEqual(["one", "re one", "slow", "re slow"]);
    });

    it.each(["deleteThread", "clear"])("does not bring back a thread after %s", async (method) => {
      const store = await harness.open();
      const { held, on } = slowGraph(deltaLog());
      const saver = store.saver();
      await on(saver).invoke({ log: ["one"] }, config);
      const slow = on(saver).invoke({ log: ["slow"] }, config);
      await held.reached;
      await (method === "clear" ? saver.clear() : saver.deleteThread("t"));
      held.open();
      await expectError(slow, "conflict", "deleted");
      expect(await store.saver().getThread("t")).toBeUndefined();
    });

    it("runs a call that follows an abort at once", async () => {
      const { held, on } = slowGraph();
      const graph = on((await harness.open()).saver());
      const stop = new AbortController();
      const slow = graph.invoke({ log: ["slow"] }, { ...config, signal: stop.signal }).catch(() => "aborted");
      await held.reached;
      stop.abort();
      const { log } = await graph.invoke({ log: ["next"] }, config);
      held.open();
      expect([await slow, log.slice(-2)]).toEqual(["aborted", ["next", "re next"]]);
      expect(await logOf(graph)).toEqual(log);
    });
  });

  it("runs no further step of a call that has lost, though the default durability does not wait for writes", async () => {
    const saver = (await harness.open()).saver();
    readTogether(saver);
    const paid = [];
    const think = () => saver.usage("t").then(() => ({}));
    const graph = sequence(Log, { think, pay: ({ log }) => void paid.push(...log) }).compile({ checkpointer: saver });
    const results = await Promise.all(
      ["a", "b"].map((id) => graph.invoke({ log: [id] }, at("t")).catch(({ code }) => code)),
    );
    expect([paid.length, results.filter((result) => result !== "conflict")]).toEqual([1, [{ log: paid }]]);
  });

  it("fails a plain call while a durable run holds the thread, and leaves that run alone", async () => {
    const store = await harness.open();
    const { held, on } = slowGraph();
    const durable = durableThread(on(store.saver()), "t").invoke({ log: ["slow"] });
    await held.reached;
    await expectError(on(store.saver()).invoke({ log: ["plain"] }, run()), "conflict", "durable run");
    held.open();
    expect((await durable).log).toEqual(["slow", "re slow"]);
  });

  it("keeps an update that comes in the middle of a run, which can be resumed from it", async () => {
    const store = await harness.open();
    const held = gate();
    const graph = sequence(Log, { first: says("1"), wait: async () => (await held.pass(), { log: ["2"] }) }).compile({
      checkpointer: store.saver(),
    });
    const thread = durableThread(graph, "t");
    const running = thread.invoke({ log: [] });
    await held.reached;
    await graph.updateState(at("t"), { log: ["edit"] }, "first");
    held.open();
    await expectError(running, "conflict", "Another call");
    expect((await thread.resume()).log).toEqual(["1", "edit", "2"]);
  });

  it("does not take its own commit for another's, if the reply was lost and the thread was renamed since", async () => {
    const store = await harness.open();
    let commits = 0;
    const saver = interceptedSaver(store, async (_, send) => {
      const result = await send();
      if (++commits !== 2) return result;
      await store.saver().updateThread("t", { title: "Trip" });
      throw fault("passing");
    });
    await plain(Log)(saver).invoke({ log: ["one"] }, run());
    expect([commits > 2, await logOf(plain(Log)(store.saver()))]).toEqual([true, ["one", "re one"]]);
  });

  it("lets a subgraph that its node has given up on end during a later call", async () => {
    const [late, { held, on }] = [gate(), slowGraph()];
    const helper = sequence(Log, { help: () => late.pass().then(says("late")) }).compile();
    let helping;
    const start = (_, config) => ((helping = helper.invoke({ log: [] }, config)), late.reached.then(() => ({})));
    const saver = (await harness.open()).saver();
    await sequence(Log, { start }).compile({ checkpointer: saver }).invoke({ log: [] }, run());
    const next = on(saver).invoke({ log: ["slow"] }, run());
    await held.reached;
    late.open();
    expect(await helping).toEqual({ log: ["late"] });
    held.open();
    expect((await next).log).toEqual(["slow", "re slow"]);
  });

  it("takes an update with the config that an earlier run has streamed", async () => {
    const graph = plain(Log)((await harness.open()).saver());
    for (const runner of [graph, durableThread(graph, "t")]) {
      const chunks = await collect(await runner.stream({ log: ["one"] }, { ...run(), streamMode: "checkpoints" }));
      await graph.invoke({ log: ["two"] }, run());
      await graph.updateState(chunks.at(-1).config, { log: ["edit"] });
      expect((await logOf(graph)).slice(-2)).toEqual(["re one", "edit"]);
    }
  });

  it("leaves the caller's config as it was", async () => {
    const graph = plain(Log)((await harness.open()).saver());
    const config = run();
    await graph.invoke({ log: ["one"] }, config);
    await graph.updateState(config, { log: ["edit"] });
    expect([config, (await graph.getState(config)).config]).toStrictEqual([
      run(),
      { configurable: { thread_id: "t", checkpoint_ns: "", checkpoint_id: expect.any(String) } },
    ]);
  });
}
