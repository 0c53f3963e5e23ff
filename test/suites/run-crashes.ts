import { Command } from "@langchain/langgraph/web";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import type { Harness, TestStore } from "../support/harness.js";
import { askTwice, GRAPHS } from "../support/run-graphs.js";
import { atEveryCommit, CONFIG, chain, collect, opener, stateOf, THREAD, trap } from "../support/runs.js";

const NOT_OUTPUT = ["__error__", "__interrupt__", "__resume__"];

async function savedTasks(store: TestStore): Promise<string[]> {
  const writes = (await collect(store.saver().list(CONFIG))).flatMap(({ pendingWrites }) => pendingWrites);
  return writes.filter(([, channel]) => !NOT_OUTPUT.includes(channel)).map(([taskId]) => taskId);
}

/** A process that dies at each commit in turn, before and after that takes effect. */
export function runCrashesSuite(harness: Harness): void {
  describe.each(Object.entries(GRAPHS))("%s", (_, { input, build, result }) => {
    const read = async (graph) => result((await graph.getState(CONFIG)).values);

    it("takes its input once, and runs no saved task again", async () => {
      let visits: string[] = [];
      const visit = (config) => void visits.push(config.executionInfo.taskId);
      const graph = (saver) => build(saver, (config) => visit(config) ?? "done", visit);
      const expected = result(await graph((await harness.open()).saver()).invoke(input, CONFIG));

      await atEveryCommit(harness, async (store, crash) => {
        const { stored } = await crash((saver) => durableThread(graph(saver), THREAD).invoke(input));
        const saved = await savedTasks(store);
        visits = [];
        const thread = durableThread(graph(store.saver()), THREAD);
        expect(stored ? ["crashed", "idle"] : ["empty"]).toContain(await stateOf(thread));
        await (stored ? thread.recover() : thread.invoke(input));
        expect(await stateOf(thread)).toBe("idle");
        expect(await read(graph(store.saver()))).toEqual(expected);
        expect(visits.filter((taskId) => saved.includes(taskId))).toEqual([]);
      });
    });

    it.each([0, 1])("uses answer %i of a node that asks twice exactly once", async (fatal) => {
      const graph = (saver) => build(saver, askTwice, () => {});
      const plain = build(
        (await harness.open()).saver(),
        () => "one then two",
        () => {},
      );
      const expected = result(await plain.invoke(input, CONFIG));

      await atEveryCommit(harness, async (store, crash) => {
        const thread = durableThread(graph(store.saver()), THREAD);
        await thread.invoke(input);
        for (const [i, [question, reply]] of [
          ["first?", "one"],
          ["second?", "two"],
        ].entries()) {
          const status = await thread.status();
          expect(status).toMatchObject({ state: "interrupted", interrupts: [{ value: question }] });
          const answers = { [status.interrupts[0].id]: reply };
          const dying = (saver) => durableThread(graph(saver), THREAD).answer(answers);
          if (i !== fatal || !(await crash(dying)).stored) await thread.answer(answers);
          await expect(thread.answer(answers)).rejects.toMatchObject({ code: "unknown_interrupt" });
          await thread.recover();
        }
        expect(await thread.status()).toEqual({ state: "idle", interrupts: [] });
        expect(await read(graph(store.saver()))).toEqual(expected);
      });
    });
  });

  const steps = (b) => chain({ a: null, b, c: null });
  it.each([
    ["before a node", (b) => [steps(b), { interruptBefore: ["b"] }]],
    ["after a node", (b) => [steps(b), { interruptAfter: ["a"] }]],
    ["in a subgraph", (b) => [chain({ sub: steps(b).compile({ interruptBefore: ["b"] }) })]],
    ["that came with the call", (b) => [steps(b), {}, { interruptBefore: ["b"] }]],
  ])("never recovers past a breakpoint %s", async (_, make) => {
    await atEveryCommit(harness, async (store, crash) => {
      let calls = 0;
      const [builder, compile, config] = make(() => (calls++, "b"));
      const open = opener(store, builder, compile);
      const { stored } = await crash((saver) => open({}, saver).invoke({ log: [] }, config));
      await (stored ? open().recover() : open().invoke({ log: [] }, config));
      expect([await stateOf(open()), calls]).toEqual(["paused", 0]);
      expect(await open().resume()).toEqual({ log: ["a", "b", "c"] });
    });
  });

  it("tells the nodes of a recovered run, and of no other, where it went on from", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    const told = [];
    const note = ({ configurable }) => void told.push(configurable.recovered_from);
    const open = opener(store, chain({ a: note, b: spring, c: note }));
    await crash((saver) => open({}, saver).invoke({ log: [] }));
    const { checkpoint } = await store.saver().getTuple(CONFIG);
    await open().recover();
    await open().invoke({ log: [] });
    expect(told).toEqual([undefined, checkpoint.id, undefined, undefined]);
  });

  it("recovers past a breakpoint that resume() has passed", async () => {
    await atEveryCommit(harness, async (store, crash) => {
      const open = opener(store, steps(null), { interruptBefore: ["b"] });
      await open().invoke({ log: [] });
      const { stored } = await crash((saver) => open({}, saver).resume());
      await (stored ? open().recover() : open().resume());
      expect(await stateOf(open())).toBe("idle");
    });
  });

  it.each([
    ["an edit", { log: ["edit"] }, 0, ["hi", "edit", "a", "b"]],
    ["a regeneration", null, 1, ["hi", "a", "b"]],
    ["a Command", new Command({ update: { log: ["jump"] }, goto: "b" }), 2, ["hi", "a", "b", "jump", "b"]],
  ])("makes one branch for %s", async (_, input, step, log) => {
    await atEveryCommit(harness, async (store, crash) => {
      const builder = chain({ a: null, b: null });
      const graph = builder.compile({ checkpointer: store.saver() });
      const open = opener(store, builder);
      await open().invoke({ log: ["hi"] });
      const before = await collect(graph.getStateHistory(CONFIG));
      const { config } = before.find(({ metadata }) => metadata.step === step);
      const { stored } = await crash((saver) => open({}, saver).invoke(input, config));
      await (stored ? open().recover() : open().invoke(input, config));
      const added = (await collect(graph.getStateHistory(CONFIG))).slice(0, -before.length);
      expect(added[0].values).toEqual({ log });
      const parents = added.map(({ parentConfig }) => parentConfig.configurable.checkpoint_id);
      expect(parents).toEqual([...added.slice(1), { config }].map((each) => each.config.configurable.checkpoint_id));
      expect(await stateOf(open())).toBe("idle");
    });
  });
}
