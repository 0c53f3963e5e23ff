import { Command } from "@langchain/langgraph/web";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import {
  at,
  checkpoint,
  contentsOf,
  expectError,
  idOf,
  listIds,
  put,
  putChain,
  text,
  valuesAt,
  whole,
} from "../support/checkpoints.js";
import {
  asks,
  counter,
  DURABILITIES,
  deltaLog,
  hasAsyncContext,
  Log,
  remembering,
  run,
  says,
  sequence,
  statesOf,
  useAsyncContext,
} from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { fault, interceptedSaver, meteredSaver, rowsOf, SMALL_LIMITS, sizeOfRows } from "../support/probes.js";

const WHOLE = { ok: true, problems: [] };

export function pruneSuite(harness: Harness): void {
  /** Prunes from a new saver, and expects all that stays to read as before. */
  async function prune(store, keepLast) {
    const before = await contentsOf(store.saver(), "t");
    const pruned = await store.saver().pruneThread("t", { keepLast });
    const after = await contentsOf(store.saver(), "t");
    const kept = new Set(after.map((tuple) => tuple.checkpoint.id));
    expect(after).toEqual(before.filter((tuple) => kept.has(tuple.checkpoint.id)));
    expect(pruned.checkpoints).toBe(before.length - after.length);
    expect(await store.saver().verify("t")).toEqual(WHOLE);
    return { ...pruned, namespaces: [...new Set<string>(after.map(({ ns }) => ns.replace(/:[^|]+/g, ":")))].sort() };
  }

  it.each([200, 70_000])("frees the items of %i characters that only removed checkpoints held", async (itemLength) => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 8, { keep: 2, itemLength });
    const before = await store.saver().usage("t");
    const { bytes, checkpoints } = await prune(store, 3);
    expect([checkpoints, await listIds(store.saver(), whole("t"))]).toEqual([5, [7, 6, 5].map(idOf)]);
    expect(bytes).toBe(before.bytes - (await store.saver().usage("t")).bytes);
    const stored = (await rowsOf(store)).join();
    const held = [0, 1, 2, 3, 4, 5, 6, 7].filter((step) => stored.includes(text(step, 100)));
    expect(held).toEqual([4, 5, 6, 7]);
    expect(await prune(store, 3)).toMatchObject({ bytes: 0, checkpoints: 0 });
  });

  it("counts across branches, and makes no thread of an unknown id", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "t", 4);
    await put(store.saver(), at("t", idOf(0)), "a fork", { items: [{ step: 0, text: text(0) }] });
    await prune(store, 2);
    expect(await listIds(store.saver(), at("t"))).toEqual(["a fork", idOf(3)]);
    const before = await rowsOf(store);
    expect(await store.saver().pruneThread("unknown", { keepLast: 1 })).toEqual({ bytes: 0, checkpoints: 0 });
    expect(await rowsOf(store)).toEqual(before);
  });

  describe.each(DURABILITIES)("after runs with durability %s", (durability) => {
    it.each([4, 1000])("loses nothing of a DeltaChannel that takes a snapshot every %i updates", async (frequency) => {
      const store = await harness.open();
      const warm = counter(store.saver(), deltaLog(frequency));
      for (const word of "abcdefg") await warm.invoke({ log: [word] }, run("t", durability));
      const before = (await statesOf(warm)).map(({ values }) => values);
      const { checkpoints } = await prune(store, 3);
      expect(checkpoints > 0).toBe(frequency === 4);
      const after = (await statesOf(counter(store.saver(), deltaLog(frequency)))).map(({ values }) => values);
      expect(after).toEqual(before.slice(0, before.length - checkpoints));
      expect((await warm.invoke({ log: ["h"] }, run())).log.join("")).toBe("a1b3c5d7e9f11g13h15");
    });

    it("removes finished subgraphs, and keeps one that is paused", async () => {
      const store = await harness.open();
      const done = sequence(Log, { x: says("x") }).compile();
      const inner = sequence(Log, { y: says("y"), z: says("z") }).compile({ interruptBefore: ["z"] });
      const builder = sequence(Log, { done, paused: sequence(Log, { inner }).compile() });
      const graph = builder.compile({ checkpointer: store.saver() });
      for (const thread of ["t", "unpruned"]) {
        for (const input of [{ log: [] }, null, { log: [] }]) await graph.invoke(input, run(thread, durability));
      }
      expect((await prune(store, 1)).namespaces).toEqual(["", "paused:", "paused:|inner:"]);
      expect(await graph.invoke(null, run())).toEqual(await graph.invoke(null, run("unpruned")));
      expect((await prune(store, 1)).namespaces).toEqual([""]);
    });

    it("keeps the memory of a subgraph, for its next call and for a replay", async () => {
      const store = await harness.open();
      const graph = remembering(store.saver());
      for (const word of "abc") await graph.invoke({ log: [word] }, run("t", durability));
      await store.saver().copyThread("t", "unpruned");
      const [, { config }] = await statesOf(graph);
      expect((await prune(store, 2)).checkpoints).toBeGreaterThan(0);
      const replay = (thread) => graph.invoke(null, at(thread, config.configurable.checkpoint_id));
      expect(await replay("t")).toEqual(await replay("unpruned"));
      await prune(store, 1);
      const next = (thread) => graph.invoke({ log: ["d"] }, run(thread));
      expect(await next("t")).toEqual(await next("unpruned"));
    });

    it.runIf(hasAsyncContext)("keeps an open interrupt", async () => {
      await useAsyncContext();
      const store = await harness.open();
      const builder = sequence(Log, { a: says("a"), ask: asks("sure?") });
      await builder.compile({ checkpointer: store.saver() }).invoke({ log: [] }, run("t", durability));
      await prune(store, 1);
      const graph = builder.compile({ checkpointer: store.saver() });
      expect((await graph.getState(run())).tasks[0].interrupts).toMatchObject([{ value: "sure?" }]);
      expect((await graph.invoke(new Command({ resume: "yes" }), run())).log).toEqual(["a", "sure? yes"]);
    });

    it("loses nothing beside a running writer", async () => {
      const store = await harness.open();
      const pruner = store.saver();
      const graph = remembering(store.saver());
      let removed = 0;
      for (const word of "abcde") {
        const running = graph.invoke({ log: [word.repeat(200)] }, run("t", durability));
        const [pruned] = await Promise.all([pruner.pruneThread("t", { keepLast: 1 }), running]);
        removed += pruned.checkpoints;
      }
      expect(removed).toBeGreaterThan(0);
      const { log } = (await remembering(store.saver()).getState(run())).values;
      expect(log.at(-1).replace(/(.)\1+/g, "$1")).toBe("a,noted,b,noted,c,noted,d,noted,e,noted");
      expect(await store.saver().verify("t")).toEqual(WHOLE);
    });
  });

  it.each(["", "sub:1"])("allows for a branch in the namespace %j from what it was about to remove", async (ns) => {
    const store = await harness.open();
    const other = store.saver();
    await putChain(other, "t", 4, { keep: 1 });
    const metadata = { parents: ns ? { "": idOf(0) } : {} };
    const from = ns ? await put(other, at("t", undefined, ns), `${idOf(0)}a`, {}, metadata) : at("t", idOf(0));
    const values = await valuesAt(other, at("t", idOf(0)));
    let branch;
    const saver = interceptedSaver(store, async (_, send) => {
      branch ??= await put(other, from, "d", values, metadata);
      return send();
    });
    await saver.pruneThread("t", { keepLast: 2 });
    expect(await store.saver().verify("t")).toEqual(WHOLE);
    expect(await valuesAt(store.saver(), branch)).toEqual(ns ? undefined : values);
  });

  it("keeps the memory that a replay reads, though the subgraph has since been run in an older step", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const first = await put(saver, at("t"), "a");
    const memory = await put(saver, at("t", undefined, "sub"), "b", {}, { parents: { "": "a" } });
    const kept = await put(saver, first, "c");
    await put(saver, memory, "d", {}, { parents: { "": "a" }, source: "update" });
    await prune(store, 1);
    expect(await listIds(saver, at("t", undefined, "sub"), { before: kept })).toEqual(["b"]);
  });

  it("keeps a subgraph that overtook two root checkpoints under a slow clock", async () => {
    const store = await harness.open();
    const saver = store.saver();
    const first = await put(saver, at("t"), "m");
    await put(saver, at("t", undefined, "sub:1"), "c", {}, { parents: { "": "b" } });
    const second = await put(saver, first, "a");
    await prune(store, 1);
    await put(saver, second, "b");
    expect(await listIds(saver, at("t", undefined, "sub:1"))).toEqual(["c"]);
  });

  it("refuses to go on from a pruned checkpoint that a DeltaChannel needs", async () => {
    const store = await harness.open();
    const saver = store.saver();
    await putChain(saver, "t", 3);
    await prune(store, 1);
    const metadata = { counters_since_delta_snapshot: { log: [1, 1] } };
    await expectError(saver.put(at("t", idOf(0)), checkpoint("d"), metadata, {}), "conflict", idOf(0), "pruned");
  });

  it("fails a read whose checkpoint is pruned before its DeltaChannel is rebuilt", async () => {
    const store = await harness.open();
    const checkpointer = store.saver();
    const graph = sequence(deltaLog(2), { reply: () => ({ log: ["reply"] }) }).compile({ checkpointer });
    await graph.invoke({ log: ["one"] }, at("t"));
    await graph.invoke({ log: ["two"] }, at("t"));
    const tuples = [];
    for await (const tuple of checkpointer.list(at("t"))) tuples.push(tuple);
    const { config } = tuples.findLast(
      ({ checkpoint }) => checkpoint.channel_versions.log && !checkpoint.channel_values.log,
    );
    const getTuple = checkpointer.getTuple.bind(checkpointer);
    checkpointer.getTuple = (given) => getTuple(given).finally(() => store.saver().pruneThread("t", { keepLast: 1 }));
    await expectError(graph.getState(config), "conflict", "history was changed");
  });

  describe.each([
    ["a list", Log],
    ["a DeltaChannel", deltaLog(1)],
  ])("a fork of %s whose checkpoint is pruned before the graph reads it", (_, state) => {
    it.each(["invoke", "durableThread"])("does not start from nothing through %s", async (way) => {
      const store = await harness.open();
      const checkpointer = store.saver();
      const graph = sequence(state, { reply: () => ({ log: ["reply"] }) }).compile({ checkpointer });
      const runner = way === "invoke" ? graph : durableThread(graph, "t");
      await runner.invoke({ log: ["one"] }, at("t"));
      const { config } = await graph.getState(at("t"));
      await runner.invoke({ log: ["two"] }, at("t"));
      const getTuple = checkpointer.getTuple.bind(checkpointer);
      checkpointer.getTuple = async (given) => {
        // A durable thread has by then found the checkpoint, and stored the input.
        if (way === "invoke" || given.configurable.__edge_fence) await store.saver().pruneThread("t", { keepLast: 1 });
        return getTuple(given);
      };
      const fork = runner.invoke({ log: ["edited"] }, { ...config, durability: "sync" });
      // A prune keeps the checkpoint that stored input will fork from.
      if (way === "durableThread") return expect((await fork).log).toEqual(["one", "reply", "edited", "reply"]);
      await expectError(fork, "conflict", config.configurable.checkpoint_id, "pruned");
      checkpointer.getTuple = getTuple;
      const { log } = await runner.invoke({ log: ["three"] }, at("t"));
      expect(log).toEqual(["one", "reply", "two", "reply", "three", "reply"]);
    });
  });

  it.each(DURABILITIES)("stores nothing of a fork from a pruned checkpoint, with durability %s", async (durability) => {
    const store = await harness.open();
    const graph = sequence(Log, { a: says("a"), b: says("b") }).compile({ checkpointer: store.saver() });
    await graph.invoke({ log: ["one"] }, at("t"));
    const { config } = await graph.getState(at("t"));
    await graph.invoke({ log: ["two"] }, at("t"));
    await prune(store, 1);
    const before = await rowsOf(store);
    await expectError(graph.invoke({ log: ["edited"] }, { ...config, durability }), "conflict", "pruned");
    expect(await rowsOf(store)).toEqual(before);
  });

  it("takes small steps where the backend needs them, and a whole thread is left after each", async () => {
    const store = await harness.open();
    const { items } = await putChain(store.saver(), "t", 16, { keep: 2 });
    for (let step = 0; step < 6; step++) await put(store.saver(), at("t", idOf(step)), `d${step}`, { items });
    const backend = store.backend();
    const send = backend.commit.bind(backend);
    const verdicts = [];
    backend.commit = async (commit) => (await send(commit)) && verdicts.push(await store.saver().verify("t")) > 0;
    await meteredSaver(backend, { limits: SMALL_LIMITS }).saver.pruneThread("t", { keepLast: 6 });
    expect(verdicts.length).toBeGreaterThan(4);
    expect(verdicts).toEqual(verdicts.map(() => WHOLE));
    expect(await listIds(store.saver(), at("t"))).toHaveLength(6);
  });

  it("holds a sliding window to its size with retention, and keeps everything without", async () => {
    const store = await harness.open();
    const { items } = await putChain(store.saver({ retention: { keepLast: 3 } }), "t", 70, { keep: 2 });
    expect(await listIds(store.saver(), at("t"))).toHaveLength(3 + (70 % 32));
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ items });
    expect((await rowsOf(store)).join()).not.toContain(text(59));
    await putChain(store.saver(), "all", 40, { keep: 2 });
    expect((await store.saver().usage("all")).checkpoints).toBe(40);
  });

  it("reports a failed retention without failing the put, and tries again", async () => {
    const store = await harness.open();
    const errors = [];
    const failOnce = ({ deleteRanges }, send) =>
      deleteRanges.length > 0 && errors.length === 0 ? Promise.reject(fault("permanent")) : send();
    const retention = { keepLast: 1, onError: (error) => errors.push(error.code) };
    await putChain(interceptedSaver(store, failOnce, { retention }), "t", 33, { keep: 1 });
    expect([errors, await listIds(store.saver(), at("t"))]).toEqual([["storage_failed"], [idOf(32)]]);
  });

  it("makes room by deletes alone where a full store refuses every put, but spares a DeltaChannel", async () => {
    const store = await harness.open();
    await putChain(store.saver(), "plain", 6);
    const graph = counter(store.saver(), deltaLog(4));
    for (const word of "abcd") await graph.invoke({ log: [word] }, run());
    const before = (await statesOf(graph)).map(({ values }) => values);
    let [full, freeing] = [true, false];
    const saver = interceptedSaver(store, async ({ puts }, send) => {
      if (full && puts.length > 0) throw fault("full");
      if (freeing) full = false;
      return send();
    });
    await expectError(saver.pruneThread("t", { keepLast: 1 }), "storage_full");
    expect((await statesOf(graph)).map(({ values }) => values)).toEqual(before);
    freeing = true;
    expect((await saver.pruneThread("plain", { keepLast: 1 })).checkpoints).toBe(5);
  });

  it("reports a full store, and goes on after a prune, though not a byte was free", async () => {
    const store = await harness.open();
    const { config, items } = await putChain(store.saver(), "t", 30, { keep: 1 });
    const backend = store.backend();
    const capacity = sizeOfRows(await allRows(backend));
    // As in SQLite, a commit can use the room that its own deletes make, and no other.
    const withinCapacity = async ({ puts, deletes, deleteRanges }, send) => {
      const goes = (key) => deletes.includes(key) || deleteRanges.some(({ start, end }) => start <= key && key < end);
      const staying = (await allRows(backend)).filter(({ key }) => !goes(key));
      if (sizeOfRows(staying) + sizeOfRows(puts) > capacity) throw fault("full");
      return send();
    };
    const saver = interceptedSaver(store, withinCapacity);
    const next = { items: [...items, text(99, 1000)] };
    await expectError(put(saver, config, "d", next), "storage_full", 'Thread "t"', "Prune");
    expect(await valuesAt(saver, at("t"))).toEqual({ items });
    await saver.pruneThread("t", { keepLast: 1 });
    await put(saver, config, "d", next);
    expect(await valuesAt(store.saver(), at("t"))).toEqual(next);
  });
}
