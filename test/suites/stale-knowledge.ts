// What a saver or a prune has learned can stop being true before it is used.
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { expect, it } from "vitest";
import { allRows, commit, EVERYTHING, wrapBackend } from "../support/backends.js";
import { at, collect, expectError, exportBytes, put, text, valuesAt, whole } from "../support/checkpoints.js";
import { counter, deltaLog, remembering, run, statesOf } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { fault, gate, interceptedSaver, SMALL_LIMITS } from "../support/probes.js";

const CLEAN = { ok: true, problems: [] };

export function staleKnowledgeSuite(harness: Harness): void {
  it.each(["sync", "async"])("keeps the memory that a %s replay of a subgraph goes back to", async (durability) => {
    const store = await harness.open();
    const saver = store.saver();
    const graph = remembering(saver);
    for (const word of "abcd") await graph.invoke({ log: [word] }, run());
    const [, , earlier] = (await statesOf(graph)).filter(({ next }) => next[0] === "call");

    // The prune makes its plan just before the subgraph's first put, and commits just after.
    const [planned, replayed] = [gate(), gate()];
    const pruner = interceptedSaver(store, (_, send) => (planned.open(), replayed.opened.then(send)));
    const plainPut = saver.put.bind(saver);
    let pruning;
    saver.put = async (config, ...rest) => {
      if (pruning || !config.configurable.checkpoint_ns) return plainPut(config, ...rest);
      pruning = pruner.pruneThread("t", { keepLast: 1 });
      await planned.opened;
      const stored = await plainPut(config, ...rest);
      replayed.open();
      await pruning;
      return stored;
    };
    await graph.invoke(null, { ...earlier.config, durability });
    expect((await pruning).checkpoints).toBeGreaterThan(0);
    expect(await store.saver().verify("t")).toEqual(CLEAN);
    expect((await exportBytes(store.saver(), "t")).length).toBeGreaterThan(0);
  });

  it("reads a value that shares its text with a larger one whose put failed", async () => {
    const store = await harness.open();
    const failing = ({ puts }, send) =>
      puts.some(({ key }) => key.endsWith(" c2 ")) ? Promise.reject(fault("permanent")) : send();
    const saver = interceptedSaver(store, failing, { limits: SMALL_LIMITS });
    const first = await put(saver, at("t"), "c1", { x: 1 });
    const body = text(1, 50_000);
    await expectError(put(saver, first, "c2", { file: { name: "report.txt", body } }), "storage_failed");
    await put(saver, first, "c3", { body });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ body });
  });

  it("puts a value that shares its text with one that another saver stored during the call", async () => {
    const store = await harness.open();
    const other = store.saver();
    const first = await put(other, at("t"), "c1", { x: 1 });
    const body = text(1);
    const backend = store.backend();
    let reads = 0;
    const read = async (request) => {
      // The first read brings the head, and the second the parent with its writes.
      if (++reads === 2) await other.putWrites(first, [["notes", [{ body }]]], "task");
      return backend.read(request);
    };
    await put(new EdgeSaver(wrapBackend(backend, { read })), first, "c2", { notes: [{ body, id: "new" }] });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ notes: [{ body, id: "new" }] });
    expect(await store.saver().verify("t")).toEqual(CLEAN);
  });

  it.each(["a put", "a read"])("forgets what a restore from a backup took away, if %s comes first", async (first) => {
    const store = await harness.open();
    const saver = store.saver();
    const one = await put(saver, at("t"), "c1", { x: text(1) });
    const puts = await allRows(store.backend());
    await put(saver, one, "c2", { x: text(2) });
    await commit(store.backend(), { deleteRanges: [EVERYTHING], puts });
    if (first === "a read") expect(await valuesAt(saver, at("t"))).toEqual({ x: text(1) });
    await put(saver, one, "c3", { y: text(3), x: text(2) });
    expect(await valuesAt(store.saver(), at("t"))).toEqual({ y: text(3), x: text(2) });
  });

  it.each([
    ["one saver has", 1],
    ["many savers have", 12],
  ])("notices a restore from a backup, after %s gone further than it had seen", async (_, savers) => {
    for (const first of ["read", "put", "prune"]) {
      const store = await harness.open();
      const [saver, writer] = [store.saver(), store.saver()];
      const one = await put(writer, at("t"), "c1", { items: [text(1)] });
      const puts = await allRows(store.backend());
      await put(writer, one, "c2", { items: [text(1), text(2)] });
      await saver.getTuple(at("t"));
      await commit(store.backend(), { deleteRanges: [EVERYTHING], puts });

      const items = [text(1)];
      let last = one;
      for (let n = 0; n < 12; n++) {
        items.push(text(10 + n));
        last = await put(n < savers - 1 ? store.saver() : writer, last, `d${10 + n}`, { items });
      }
      if (first === "read") expect(await valuesAt(saver, at("t"))).toEqual({ items });
      if (first === "put") await put(saver, last, "e", { items: (items.push(text(2)), items) });
      await saver.pruneThread("t", { keepLast: 1 });
      for (const each of [saver, store.saver()]) expect(await valuesAt(each, at("t"))).toEqual({ items });
      expect(await store.saver().verify("t")).toEqual(CLEAN);
    }
  });

  it.each([0, 1, 3])("searches the items of a restored backup, with %i more puts since", async (later) => {
    const store = await harness.open();
    const embeddings = { embedQuery: async () => [1], embedDocuments: async (texts) => texts.map(() => [1]) };
    const [warm, other] = [0, 1].map(() => new EdgeStore(store.saver(), { index: { dims: 1, embeddings } }));
    const found = async () => (await warm.search(["n"], { query: "?" })).map(({ value }) => String(value.is)).sort();
    await other.put(["n"], "a", { is: "kept" });
    const puts = await allRows(store.backend());
    await other.put(["n"], "a", { is: "lost" });
    expect(await found()).toEqual(["lost"]);
    await commit(store.backend(), { deleteRanges: [EVERYTHING], puts });
    const added = Array.from({ length: later }, (_, n) => `later ${n}`);
    for (const is of added) await other.put(["n"], is, { is });
    expect(await found()).toEqual(["kept", ...added]);
  });

  it("forks from a checkpoint whose writes a prune in a full store took before it gave up", async () => {
    const store = await harness.open();
    let full = false;
    const saver = interceptedSaver(store, ({ puts }, send) =>
      full && puts.length > 0 ? Promise.reject(fault("full")) : send(),
    );
    const graph = counter(saver, deltaLog(2));
    for (const word of "abcde") await graph.invoke({ log: [word] }, run());
    const before = await collect(saver.list(whole("t")));
    full = true;
    await expectError(saver.pruneThread("t", { keepLast: 1 }), "storage_full");
    full = false;
    const after = await collect(store.saver().list(whole("t")));
    const { config } = after.find(({ pendingWrites }, i) => pendingWrites.length < before[i].pendingWrites.length);
    await put(saver, config, "z", {}, { counters_since_delta_snapshot: { log: [1, 1] } });
    expect(await store.saver().verify("t")).toEqual(CLEAN);
  });
}
