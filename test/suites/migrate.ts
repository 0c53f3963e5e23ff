import { Command, MemorySaver } from "@langchain/langgraph/web";
import { EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { compareKeys } from "../../src/backend/keys.js";
import {
  at,
  collect,
  contentsOf,
  expectError,
  listIds,
  put,
  putChain,
  stopClock,
  text,
  threadIds,
} from "../support/checkpoints.js";
import { asks, counter, hasAsyncContext, Log, run, says, sequence, useAsyncContext } from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { pauseThread, RESUMED, resumeThread } from "../support/paused.js";
import { fault, interceptedSaver, meteredSaver, rowsOf } from "../support/probes.js";

/** MemorySaver lists one namespace after another. */
async function byId(saver, threadId = "t") {
  return (await contentsOf(saver, threadId)).sort((a, b) => (a.checkpoint.id < b.checkpoint.id ? -1 : 1));
}

export function migrateSuite(harness: Harness): void {
  it("brings whole histories from MemorySaver and back, and they resume in both", async () => {
    const [source, back] = [new MemorySaver(), new MemorySaver()];
    const store = await harness.open();
    await pauseThread(source);
    await putChain(source, "other", 2);
    const contents = await byId(source);
    const expected = { threads: 2, checkpoints: contents.length + 2 };
    expect(await migrate(source, store.saver())).toEqual(expected);
    expect(await contentsOf(store.saver(), "t")).toEqual(contents.toReversed());
    expect(await migrate(store.saver(), back)).toEqual(expected);
    expect([await byId(back), await byId(source)]).toEqual([contents, contents]);
    expect([await resumeThread(store.saver()), await resumeThread(back)]).toEqual([RESUMED, RESUMED]);
  });

  it.runIf(hasAsyncContext)("moves a thread between its answers to interrupts", async () => {
    await useAsyncContext();
    const twice = () => ({ log: [...asks("one?")().log, ...asks("two?")().log] });
    const builder = sequence(Log, { a: says("a"), twice });
    const [first, second, third] = [new MemorySaver(), (await harness.open()).saver(), new MemorySaver()];
    await builder.compile({ checkpointer: first }).invoke({ log: [] }, run());
    await migrate(first, second);
    await builder.compile({ checkpointer: second }).invoke(new Command({ resume: "yes" }), run());
    await migrate(second, third);
    const { log } = await builder.compile({ checkpointer: third }).invoke(new Command({ resume: "no" }), run());
    expect(log).toEqual(["a", "one? yes", "two? no"]);
  });

  it("can be run again after each failure, and then changes nothing", async () => {
    const source = new MemorySaver();
    await pauseThread(source);
    const store = await harness.open();
    let commits = 0;
    const saver = interceptedSaver(store, (_, send) => (++commits % 12 ? send() : Promise.reject(fault("permanent"))));
    const codes = [];
    while (
      await migrate(source, saver).then(
        () => false,
        ({ code }) => codes.push(code) < 20,
      )
    );
    expect(new Set(codes)).toEqual(new Set(["storage_failed"]));
    expect(await byId(store.saver())).toEqual(await byId(source));
    const before = await rowsOf(store);
    await migrate(source, store.saver());
    expect(await rowsOf(store)).toEqual(before);
    expect(await resumeThread(store.saver())).toEqual(RESUMED);
  });

  it.each([1, 5, 100])("leaves a thread alone that has gone on in the target, pruned to %i", async (keepLast) => {
    const source = new MemorySaver();
    const store = await harness.open();
    for (const word of "abc") await counter(source).invoke({ log: [word] }, run());
    await migrate(source, store.saver());
    await counter(store.saver()).invoke({ log: ["new"] }, run());
    await store.saver().pruneThread("t", { keepLast });
    const before = await rowsOf(store);
    await migrate(source, store.saver());
    expect(await rowsOf(store)).toEqual(before);
  });

  it("adds what the source has gained, but not what the target has pruned or renamed", async () => {
    const source = new InMemorySaver();
    const saver = (await harness.open()).saver();
    for (const word of "abc") await counter(source).invoke({ log: [word] }, run());
    await source.updateThread("t", { title: "Old" });
    await migrate(source, saver);
    await saver.pruneThread("t", { keepLast: 2 });
    await saver.updateThread("t", { title: "New" });
    await counter(source).invoke({ log: ["d"] }, run());
    await source.updateThread("t", { owner: "visitor-1" });
    await migrate(source, saver);
    expect(await contentsOf(saver, "t")).toEqual((await contentsOf(source, "t")).slice(0, 5));
    expect((await saver.getThread("t")).metadata).toEqual({ title: "New", owner: "visitor-1" });
  });

  it.each(["is another conversation", "has gone on in both"])("refuses a thread that %s", async (how) => {
    const source = new MemorySaver();
    const saver = (await harness.open()).saver();
    if (how === "has gone on in both") {
      await counter(source).invoke({ log: ["ours"] }, run());
      await migrate(source, saver);
    }
    await counter(source).invoke({ log: ["theirs"] }, run());
    await counter(saver).invoke({ log: ["mine"] }, run());
    await putChain(source, "other", 2);
    const before = await contentsOf(saver, "t");
    await expectError(migrate(source, saver, { threadIds: ["t", "other"] }), "thread_exists", 'Thread "t"');
    expect([await contentsOf(saver, "t"), await listIds(saver, at("other"))]).toEqual([before, ["c0001", "c0000"]]);
  });

  it("keeps order and metadata between two of these savers, in a few commits", async () => {
    const source = new InMemorySaver();
    const { config } = await putChain(source, "long", 40);
    await put(source, config, "a slow clock");
    await source.updateThread("empty", { title: "Nothing yet" });
    await pauseThread(source);
    await source.updateThread("t", { title: "Trip" });
    const { saver, meter } = meteredSaver((await harness.open()).backend());
    expect(await migrate(source, saver)).toEqual({ threads: 2, checkpoints: (await source.usage()).checkpoints });
    expect(meter.commits).toBeLessThan(10);
    const threadsOf = async (each) =>
      (await collect(each.listThreads())).map((thread) => ({ ...thread, updatedAt: 0 }));
    expect(await threadsOf(saver)).toEqual(await threadsOf(source));

    expect(await resumeThread(source)).toEqual(RESUMED);
    await migrate(source, saver);
    for (const id of ["long", "t"]) expect(await contentsOf(saver, id)).toEqual(await contentsOf(source, id));
  });

  it("stores values anew for a target with another serde", async () => {
    const source = new InMemorySaver({ serde: new MemorySaver().serde });
    const { config } = await putChain(source, "t", 3);
    await put(source, config, "a slow clock");
    await source.updateThread("t", { title: "Trip" });
    const saver = (await harness.open()).saver();
    await migrate(source, saver);
    expect(await contentsOf(saver, "t")).toEqual(await contentsOf(source, "t"));
    expect(await collect(saver.listThreads())).toMatchObject([{ metadata: { title: "Trip" } }]);
  });

  it.each([MemorySaver, InMemorySaver])("brings only the threads that are named", async (Source) => {
    const source = new Source();
    for (const id of ["a", "b"]) await putChain(source, id, 2);
    const saver = (await harness.open()).saver();
    expect(await migrate(source, saver, { threadIds: ["b", "unknown"] })).toEqual({ threads: 1, checkpoints: 2 });
    expect(await threadIds(saver)).toEqual(["b"]);
  });

  it.each([MemorySaver, InMemorySaver])("leaves deleted what the target has deleted", async (Source) => {
    const [source, store] = [new Source(), await harness.open()];
    const ids = ["deleted", "goes on", "id reused", "kept", "renamed"];
    for (const id of ids) await counter(source).invoke({ log: ["old"] }, run(id));
    await migrate(source, store.saver());
    for (const id of ids) if (id !== "kept") await store.saver().deleteThread(id);
    await counter(source).invoke({ log: ["more"] }, run("goes on"));
    await source.pruneThread?.("goes on", { keepLast: 1 });
    await counter(store.saver()).invoke({ log: ["new"] }, run("id reused"));
    await store.saver().updateThread("renamed", { title: "Empty" });
    const before = await rowsOf(store);
    for (const threadIds of [undefined, ids]) {
      expect(await migrate(source, store.saver(), { threadIds })).toMatchObject({ threads: 1 });
    }
    expect(await rowsOf(store)).toEqual(before);
  });

  it("brings another conversation with a deleted thread's id, and everything after clear()", async () => {
    const [first, second] = [new MemorySaver(), new MemorySaver()];
    const saver = (await harness.open()).saver();
    for (const source of [first, second]) await counter(source).invoke({ log: ["old"] }, run());
    await migrate(first, saver);
    await saver.deleteThread("t");
    await migrate(second, saver);
    expect(await byId(saver)).toEqual(await byId(second));
    await saver.clear();
    expect(await saver.usage()).toEqual({ bytes: 0, checkpoints: 0 });
    expect(await migrate(second, saver)).toMatchObject({ threads: 1 });
  });

  it("lets the source's side of a clash be brought as the error advises", async () => {
    const [source, saver] = [new MemorySaver(), (await harness.open()).saver()];
    await counter(source).invoke({ log: ["ours"] }, run());
    await migrate(source, saver);
    for (const each of [source, saver]) await counter(each).invoke({ log: ["own"] }, run());
    await expectError(migrate(source, saver), "thread_exists", "InMemorySaver, export it");
    const between = new InMemorySaver();
    await migrate(source, between);
    await saver.deleteThread("t");
    await saver.importThread(between.exportThread("t"));
    await counter(source).invoke({ log: ["later"] }, run());
    await migrate(source, saver);
    expect(await byId(saver)).toEqual(await byId(source));
  });

  it("leaves a metadata field deleted, and a thread that had only metadata", async () => {
    const [source, saver] = [new InMemorySaver(), (await harness.open()).saver()];
    await putChain(source, "t", 2);
    for (const id of ["t", "empty"]) await source.updateThread(id, { title: "Trip", owner: "visitor-1" });
    await migrate(source, saver);
    await saver.updateThread("t", { owner: undefined });
    await saver.deleteThread("empty");
    await source.updateThread("t", { pinned: true });
    for (const _ of [1, 2]) await migrate(source, saver);
    expect((await collect(saver.listThreads())).map(({ metadata }) => metadata)).toEqual([
      { title: "Trip", pinned: true },
    ]);
  });

  it.each([{}, { serde: new MemorySaver().serde }])("brings a store's items as they are", async (options) => {
    const [source, saver] = [new InMemorySaver(options), (await harness.open()).saver()];
    const embed = (words) => [words.length, 1];
    const embeddings = { embedDocuments: async (texts) => texts.map(embed), embedQuery: async (words) => embed(words) };
    const [from, to] = [source, saver].map(
      (each) => new EdgeStore(each, { index: { dims: 2, embeddings }, ttl: { refreshOnRead: false } }),
    );
    const advance = stopClock();
    await from.put(["z"], "b", { note: text(1, 70_000) });
    await from.put(["z"], "a", { note: "short" }, undefined, { ttl: 1 });
    await from.put(["a", "b"], "c", { note: "nested" });
    advance(30_000);
    await migrate(source, saver, { threadIds: [] });
    expect(await to.search([])).toEqual([]);
    await migrate(source, saver);
    for (const query of [undefined, "word"])
      expect(await to.search([], { query })).toEqual(await from.search([], { query }));
    advance(30_000);
    expect((await to.search([])).map(({ key }) => key)).toEqual(["b", "c"]);
  });

  it("brings later changes to items, but not over what the target has put or deleted", async () => {
    const [source, saver] = [new InMemorySaver(), (await harness.open()).saver()];
    const [from, to] = [new EdgeStore(source), new EdgeStore(saver)];
    const advance = stopClock();
    const keys = ["changed", "deleted", "edited"];
    for (const key of keys) await from.put(["n"], key, { by: "old" });
    await migrate(source, saver);
    advance(1000);
    await to.delete(["n"], "deleted");
    for (const key of ["edited", "own"]) await to.put(["n"], key, { by: "target" });
    for (const by of ["earlier", "source"]) {
      advance(1000);
      for (const key of [...keys, "own", "new"]) await from.put(["n"], key, { by });
      await migrate(source, saver);
    }
    const found = Object.fromEntries((await to.search(["n"])).map(({ key, value }) => [key, value.by]));
    expect(found).toEqual({ changed: "source", edited: "target", own: "target", new: "source" });
  });

  it("brings a thread whose id was a number to where that number finds it", async () => {
    // LangGraph's SqliteSaver binds a number as a float, in a column of text.
    const source = new MemorySaver();
    for (const id of ["42.0", "7.0", "7"]) await putChain(source, id, 2);
    const [plain, saver, named] = [new InMemorySaver(), (await harness.open()).saver(), new InMemorySaver()];
    await migrate(source, plain);
    const getTuple = source.getTuple.bind(source);
    source.getTuple = ({ configurable: { thread_id, ...rest } }) =>
      getTuple({ configurable: { ...rest, thread_id: typeof thread_id === "number" ? `${thread_id}.0` : thread_id } });
    await migrate(source, saver);
    await migrate(source, named, { threadIds: [42] });
    const found = await Promise.all(
      [plain, saver, named].map(async (each) => (await threadIds(each)).sort(compareKeys)),
    );
    expect(found).toEqual([["42.0", "7", "7.0"], ["42", "7", "7.0"], ["42"]]);
    expect(await listIds(saver, at(42))).toEqual(["c0001", "c0000"]);
  });

  it.each([undefined, ["t"]])("names the error of a source that cannot decode its rows", async (threadIds) => {
    const source = new MemorySaver();
    await putChain(source, "t", 2);
    source.storage.t[""].c0000[0] = new TextEncoder().encode("\x85 is msgpack");
    const { message, cause } = await migrate(source, (await harness.open()).saver(), { threadIds }).catch((e) => e);
    expect(message).toContain(`The source could not be read (SyntaxError: ${cause.message})`);
    expect(message).not.toMatch(/again|repeat/);
  });

  it("names the thread on which another saver failed, and refuses one saver as both ends", async () => {
    const source = new MemorySaver();
    await putChain(source, "t", 2);
    const saver = (await harness.open()).saver();
    source.getTuple = () => Promise.reject(new Error("disk gone"));
    await expectError(migrate(source, saver), "storage_failed", 'Thread "t"', "disk gone");
    await expectError(migrate(saver, saver), "invalid_argument");
    await expectError(migrate(source, saver, { threadIds: "t" }), "invalid_argument", "threadIds");
    expect(await listIds(saver, at("t"))).toEqual([]);
  });
}
