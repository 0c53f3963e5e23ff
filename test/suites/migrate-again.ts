import { Command, MemorySaver, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeStore, migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it, vi } from "vitest";
import { contentsOf, expectError } from "../support/checkpoints.js";
import {
  asks,
  counter,
  deltaLog,
  hasAsyncContext,
  Log,
  run,
  says,
  sequence,
  useAsyncContext,
} from "../support/graphs.js";
import type { Harness } from "../support/harness.js";
import { rowsOf } from "../support/probes.js";
import { inTaskOrder } from "../support/versions.js";

const thrice = () => ({ log: ["one?", "two?", "three?"].flatMap((question) => asks(question)().log) });

const GRAPHS = {
  "a node": () => sequence(Log, { thrice }),
  "a node in a subgraph": () => sequence(Log, { inner: sequence(Log, { thrice }).compile() }),
  "the nodes of a subgraph": () =>
    sequence(Log, { inner: sequence(Log, { a: asks("one?"), b: asks("two?"), c: asks("three?") }).compile() }),
  "a node beside another": () =>
    new StateGraph(deltaLog())
      .addNode({ a: thrice, b: says("b") })
      .addEdge(START, "a")
      .addEdge(START, "b"),
};

const byId = async (saver) =>
  (await contentsOf(saver, "t"))
    .map((each) => ({ ...each, writes: inTaskOrder(each.writes) }))
    .toSorted((a, b) => (a.checkpoint.id < b.checkpoint.id ? -1 : 1));

/** Text versions, as a Python saver or another package's writes them. */
function textSaver(format) {
  const saver = new MemorySaver();
  saver.getNextVersion = (current) => format(current === undefined ? 1 : Number(/\d+/.exec(current)[0]) + 1);
  return saver;
}

export function migrateAgainSuite(harness: Harness): void {
  it("brings an item that the source has deleted and put again", async () => {
    const [source, target] = [new InMemorySaver(), (await harness.open()).saver()];
    const items = new EdgeStore(source);
    await items.put(["u"], "k", { version: 1 });
    await migrate(source, target);
    const { updatedAt } = await items.get(["u"], "k");
    await items.delete(["u"], "k");
    await vi.waitFor(() => expect(Date.now()).toBeGreaterThan(updatedAt.getTime()));
    await items.put(["u"], "k", { version: 2 });
    await migrate(source, target);
    expect((await new EdgeStore(target).get(["u"], "k")).value).toEqual({ version: 2 });
  });

  it("keeps deleted a thread that an aborted migration had brought", async () => {
    const [source, target] = [new InMemorySaver(), (await harness.open()).saver()];
    await sequence(Log, { reply: says("hi") })
      .compile({ checkpointer: source })
      .invoke({ log: [] }, run());
    const stop = new AbortController();
    const onProgress = ({ done }) => done > 0 && stop.abort();
    await migrate(source, target, { signal: stop.signal, onProgress }).catch(() => {});
    expect([stop.signal.aborted, (await target.usage("t")).checkpoints]).toEqual([true, 3]);
    await target.deleteThread("t");
    await migrate(source, target);
    expect(await target.getThread("t")).toBeUndefined();
  });

  const cases = Object.keys(GRAPHS).flatMap((name) =>
    [MemorySaver, InMemorySaver].map((Source) => [name, Source.name, Source]),
  );
  describe.runIf(hasAsyncContext).each(cases)("with three interrupts in %s, from %s", (name, _, Source) => {
    async function migrated() {
      await useAsyncContext();
      const [source, store] = [new Source(), await harness.open()];
      const graph = (checkpointer) => GRAPHS[name]().compile({ checkpointer });
      const answer = (saver, resume) => graph(saver).invoke(new Command({ resume }), run());
      await graph(source).invoke({ log: [] }, run());
      await migrate(source, store.saver());
      return { source, store, answer };
    }

    it("brings each answer that the source gets", async () => {
      const { source, store, answer } = await migrated();
      for (const word of ["yes", "no", "maybe"]) {
        await answer(source, word);
        await migrate(source, store.saver());
        expect(await byId(store.saver())).toEqual(await byId(source));
      }
    });

    it("keeps an answer that the target got", async () => {
      const { source, store, answer } = await migrated();
      await answer(store.saver(), "yes");
      const before = await rowsOf(store);
      await migrate(source, store.saver());
      expect(await rowsOf(store)).toEqual(before);
    });

    it("refuses different answers on the two sides", async () => {
      const { source, store, answer } = await migrated();
      await answer(source, "no");
      await answer(store.saver(), "yes");
      const before = await rowsOf(store);
      await expectError(migrate(source, store.saver()), "thread_exists");
      expect(await rowsOf(store)).toEqual(before);
    });
  });

  it.each([
    ["Python's", (n) => `${String(n).padStart(32, "0")}.0.25`],
    ["two-digit", (n) => String(n).padStart(2, "0")],
    ["prefixed", (n) => `v${String(n).padStart(4, "0")}`],
    ["unpadded", String],
  ])("goes on with a thread that has %s text versions", async (_, format) => {
    const store = await harness.open();
    const [source, reference] = [textSaver(format), new MemorySaver()];
    for (const saver of [source, reference]) await counter(saver).invoke({ log: ["old"] }, run());
    await migrate(source, store.saver());
    for (const word of "abcde") {
      for (const saver of [store.saver(), reference]) await counter(saver).updateState(run(), { log: ["edit"] });
      const expected = await counter(reference).invoke({ log: [word] }, run());
      expect(await counter(store.saver()).invoke({ log: [word] }, run())).toEqual(expected);
    }
  });
}
