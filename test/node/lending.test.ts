import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { expectError } from "../support/checkpoints.js";
import { memoryHarness } from "../support/memory.js";
import { chain, CONFIG, failureOf, gate, mortal, opener, stateOf, THREAD, trap } from "../support/runs.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const HOUR = 3_600_000;
const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const CHAT = { onUnfinished: "supersede" };
const userOf = ({ context, configurable, metadata }) => `for ${context?.user ?? configurable.user ?? metadata?.user}`;

describe.each(["context", "configurable"])("a call's %s", { timeout: 100 * HOUR }, (field) => {
  useVirtualClock();
  const as = (user: string) => ({ [field]: { user }, metadata: { user } });

  async function crashed(config) {
    const store = await memoryHarness.open();
    const { spring, crash } = trap(store);
    const open = opener(store, chain({ reply: (given) => (spring(), userOf(given)) }));
    await crash((saver) => open({}, saver).invoke({ log: ["ann"] }, config));
    return open(CHAT);
  }

  it("does not reach a crashed run that needs its own, whose input is kept", async () => {
    const thread = await crashed(as("ann"));
    expect((await thread.invoke({ log: ["bob"] }, as("bob"))).log).toEqual(["ann", "bob", "for bob"]);
  });

  it("does not reach a crashed run that had none, which is finished", async () => {
    const thread = await crashed({});
    expect((await thread.invoke({ log: ["bob"] }, as("bob"))).log).toEqual(["ann", "for undefined", "bob", "for bob"]);
  });

  it.each(["recover", "resume"])("reaches the run that %s continues", async (method) => {
    expect((await (await crashed(as("ann")))[method](as("ann"))).log).toEqual(["ann", "for ann"]);
  });

  it("does not reach a queued run whose caller has died, which can be resumed", async () => {
    const store = await memoryHarness.open();
    const [victim, held] = [mortal(store), gate()];
    const open = opener(store, chain({ reply: async (config) => (await held.pass(), userOf(config)) }));
    const first = open().invoke({ log: ["eve"] }, as("eve"));
    await held.reached;
    const second = failureOf(open({}, victim.saver).invoke({ log: ["ann"] }, as("ann")));
    await wait(100);
    victim.die();
    held.open();
    await Promise.all([first, second]);
    await expectError(open().invoke({ log: ["bob"] }, as("bob")), "unfinished_run");
    expect(await stateOf(open())).toBe("failed");
    expect((await open().resume(as("ann"))).log).toEqual(["eve", "for eve", "ann", "for ann"]);
  });

  const napping = chain({
    reply: async (config, { log }) => (log.at(-1) === "ann" && (await sleep(config, HOUR)), userOf(config)),
  });

  it("does not reach a waiting run from the queue behind it, or from another object's timer", async () => {
    const saver = (await memoryHarness.open()).saver();
    const graph = napping.compile({ checkpointer: saver });
    const [ann, bob] = [durableThread(graph, THREAD), durableThread(graph, THREAD)];
    await bob.invoke({ log: ["bob"] }, as("bob"));
    await ann.invoke({ log: ["ann"] }, as("ann"));
    await bob.status();
    await bob.invoke({ log: ["bob"] }, as("bob"));
    expect((await graph.getState(CONFIG)).values.log.join()).toBe("bob,for bob,ann,for ann,bob,for bob");
  });

  it("does not reach a waiting run whose process has gone", async () => {
    const store = await memoryHarness.open();
    const [open, gone] = [opener(store, napping), store.saver()];
    await open({}, gone).invoke({ log: ["ann"] }, as("ann"));
    await gone.close();
    expect((await open(CHAT).invoke({ log: ["bob"] }, as("bob"))).log).toEqual(["ann", "bob", "for bob"]);
  });
});
