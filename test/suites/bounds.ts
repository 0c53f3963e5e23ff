import { Annotation, DeltaChannel } from "@langchain/langgraph/web";
import { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { allKeys, wrapBackend } from "../support/backends.js";
import { chat } from "../support/chat-workload.js";
import { at, collect, contentsOf, exportBytes, idOf, put, putChain, text, valuesAt } from "../support/checkpoints.js";
import { sequence } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver } from "../support/probes.js";

const WHOLE = { ok: true, problems: [] };

/** A saver that notes the keys that it finds, and the most rows that one read asks for. */
function watchedSaver(backend, options = {}) {
  const seen = { keys: [], mostRows: 0 };
  const read = async (request) => {
    const result = await backend.read(request);
    seen.keys.push(...request.keys.filter((_, i) => result.values[i]), ...result.scans.flat().map(({ key }) => key));
    seen.mostRows = Math.max(
      seen.mostRows,
      request.scans.reduce((rows, { limit }) => rows + limit, 0),
    );
    return result;
  };
  const blobsRead = () => seen.keys.splice(0).filter((key) => /^(t \S+ b|c) /.test(key)).length;
  return { saver: new EdgeSaver(wrapBackend(backend, { read }), options), seen, blobsRead };
}

export function boundsSuite(harness: Harness): void {
  describe("a prune", () => {
    it("that removes nothing leaves every saver's cache as it is", async () => {
      const store = await harness.open();
      const [own, other] = [watchedSaver(store.backend()), watchedSaver(store.backend())];
      const { items } = await putChain(own.saver, "t", 10);
      await valuesAt(other.saver, at("t"));
      expect(other.blobsRead()).toBeGreaterThan(0);
      expect(await own.saver.pruneThread("t", { keepLast: 10 })).toEqual({ checkpoints: 0, bytes: 0 });
      own.blobsRead();
      for (const { saver, blobsRead } of [own, other]) {
        expect(await valuesAt(saver, at("t"))).toEqual({ items });
        expect(blobsRead()).toBe(0);
      }
    });

    it("under retention reads no blob that is cached, and keeps none that it deletes", async () => {
      const store = await harness.open();
      const { saver, blobsRead } = watchedSaver(store.backend(), { retention: { keepLast: 2 } });
      const { config, items } = await putChain(saver, "t", 34, { keep: 5 });
      expect(await valuesAt(saver, at("t"))).toEqual({ items });
      expect(blobsRead()).toBe(0);
      // Retention has left no garbage.
      expect(await store.saver().pruneThread("t", { keepLast: 4 })).toEqual({ checkpoints: 0, bytes: 0 });
      const again = { items: [{ step: 0, text: text(0) }, ...items] };
      await put(saver, config, idOf(99), again);
      expect(await valuesAt(store.saver(), at("t"))).toEqual(again);
      expect(await store.saver().verify("t")).toEqual(WHOLE);
    });

    it.for(["t", "imported"])("keeps the chunks of cached blobs, and no others: thread %s", async (threadId) => {
      const store = await harness.open();
      const saver = store.saver();
      const { items } = await putChain(saver, "t", 6, { keep: 2, itemLength: 20_000 });
      await saver.importThread(await exportBytes(saver, "t"), { threadId: "imported" });
      await saver.deleteThread(threadId === "t" ? "imported" : "t");
      await contentsOf(saver, threadId);
      const chunks = async () => (await allKeys(store.backend())).filter((key) => key.startsWith("c ")).length;
      const before = await chunks();
      // The second prune goes by what the first has carried over.
      for (const keepLast of [3, 1]) await saver.pruneThread(threadId, { keepLast });
      expect(await chunks()).toBe(before / 3);
      expect(await valuesAt(store.saver(), at(threadId))).toEqual({ items });
    });
  });

  describe("the history of a DeltaChannel", () => {
    const append = (old, writes) => [...old, ...writes.flat()];

    it("takes at most 30 round trips for 40 turns", async () => {
      const store = await harness.open();
      await chat(store.saver(), { delta: true }).play(40);
      const { saver, meter } = meteredSaver(store.backend());
      const { graph, config } = chat(saver, { delta: true });
      const lengths = (await collect(graph.getStateHistory(config))).map(({ values }) => values.messages?.length ?? 0);
      expect(lengths.reverse()).toEqual(Array.from({ length: 200 }, (_, n) => n - Math.floor(n / 5)));
      expect(meter.reads).toBeLessThanOrEqual(30);
    });

    it.for([2, 1000])("is as LangGraph's own walk has it, across forks and a snapshot every %i", async (every) => {
      const store = await harness.open();
      const State = Annotation.Root({
        a: () => new DeltaChannel(append, { snapshotFrequency: every }),
        b: () => new DeltaChannel(append, { snapshotFrequency: 3 }),
      });
      const builder = sequence(State, { one: ({ a }) => ({ a: [a.length] }), two: ({ a }) => ({ b: [a.length] }) });
      const graph = builder.compile({ checkpointer: store.saver() });
      let from = at("t");
      for (let turn = 0; turn < 8; turn++) {
        await graph.invoke({ a: [`turn ${turn}`] }, from);
        if (turn % 3 === 0) await graph.updateState(at("t"), { b: ["edit"] }, "two");
        // Every other turn is left behind as a branch.
        if (turn % 2 === 0) from = (await graph.getState(at("t"))).config;
      }
      const historyOn = async (checkpointer) =>
        (await collect(builder.compile({ checkpointer }).getStateHistory(at("t")))).map(({ values }) => values);
      const walking = store.saver();
      walking.getDeltaChannelHistory = Reflect.get(BaseCheckpointSaver.prototype, "getDeltaChannelHistory");
      const { saver, meter } = meteredSaver(store.backend());
      expect(await historyOn(saver)).toEqual(await historyOn(walking));
      expect(meter.reads).toBeLessThanOrEqual(20);
    });

    it("is read anew once a listing has moved on", async () => {
      const store = await harness.open();
      const saver = store.saver();
      const first = await put(saver, at("t"), "a");
      await put(saver, first, "b");
      const writesAt = async (config) => (await saver.getDeltaChannelHistory({ config, channels: ["log"] })).log.writes;
      let last;
      for await (const { config } of saver.list(at("t"), { limit: 1 })) {
        expect(await writesAt(config)).toEqual([]);
        last = config;
      }
      await store.saver().putWrites(first, [["log", 1]], "task");
      expect(await writesAt(last)).toEqual([["task", "log", 1]]);
    });
  });

  it("shares one page among the namespaces of a listing", async () => {
    const store = await harness.open();
    const writer = store.saver();
    for (let n = 0; n < 12; n++) await put(writer, at("t", undefined, `child:${n}`), idOf(n));
    const { saver, seen } = watchedSaver(store.backend());
    expect(await contentsOf(saver, "t")).toHaveLength(12);
    expect(seen.mostRows).toBeLessThanOrEqual(1024);
  });

  it("asks for fewer items at a time once a namespace has a large one", async () => {
    const store = await harness.open();
    const embeddings = { embedDocuments: async (texts) => texts.map(() => [1]), embedQuery: async () => [1] };
    const itemsOn = (saver) => new EdgeStore(saver, { index: { dims: 1, embeddings } });
    const mostRowsOfItems = async () => {
      const backend = store.backend();
      let most = 0;
      const read = (request) => {
        for (const { start, limit } of request.scans) if (start.startsWith("s i ")) most = Math.max(most, limit);
        return backend.read(request);
      };
      await itemsOn(new EdgeSaver(wrapBackend(backend, { read }))).search(["n"], { query: "any" });
      return most;
    };
    const items = itemsOn(store.saver());
    await items.batch(Array.from({ length: 500 }, (_, n) => ({ namespace: ["n"], key: `a${n}`, value: { n } })));
    expect(await mostRowsOfItems()).toBeGreaterThan(350);
    await items.put(["n"], "z", { text: text(1, 30_000) });
    expect(await mostRowsOfItems()).toBeLessThan(290);
  });
}
