import { Command, MemorySaver } from "@langchain/langgraph/web";
import { migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { at, collect, contentsOf, expectError, listIds, put, putChain, threadIds } from "../support/checkpoints.js";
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
