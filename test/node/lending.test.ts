import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { callsTo, payments, toolNodeGraph } from "../support/approvals.js";
import { expectError } from "../support/checkpoints.js";
import { memoryHarness } from "../support/memory.js";
import { chain, CONFIG, failureOf, gate, mortal, opener, stateOf, THREAD, trap } from "../support/runs.js";
import { payTool } from "../support/scripted-model.js";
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

  const logIn = async (saver) => (await saver.getTuple(CONFIG)).checkpoint.channel_values.log;

  it.each(["bob", undefined])("of %s does not reach a waiting run by an event that it ignores", async (user) => {
    const saver = (await memoryHarness.open()).saver();
    const graph = napping.compile({ checkpointer: saver });
    await durableThread(graph, THREAD).invoke({ log: ["ann"] }, as("ann"));
    await durableThread(graph, THREAD).sendEvent("unrelated", 1, user && as(user));
    await wait(2 * HOUR);
    expect(await logIn(saver)).toEqual(["ann", "for ann"]);
  });

  it("reaches the runs that recover finds queued behind a wait", async () => {
    const store = await memoryHarness.open();
    const [open, victim] = [opener(store, napping), mortal(store)];
    const thread = open({}, victim.saver);
    await thread.invoke({ log: ["ann"] }, as("ann"));
    await thread.start({ log: ["ann"] }, as("ann"));
    victim.die();
    await victim.saver.close();
    await open().recover(as("ann"));
    await wait(3 * HOUR);
    expect(await logIn(store.saver())).toEqual(["ann", "for ann", "ann", "for ann"]);
  });

  /** A graph whose approval times out, and the users that its last node has run for. */
  function timingOut() {
    const users = [];
    const pay = withApproval(
      payTool(() => "paid"),
      { timeoutMs: HOUR },
    );
    const after = (_, config) => (users.push(userOf(config)), {});
    return { users, builder: toolNodeGraph([pay]).addNode("after", after).addEdge("tools", "after") };
  }

  it("reaches the run that an approval's timeout starts, though another object watches", async () => {
    const { users, builder } = timingOut();
    const graph = builder.compile({ checkpointer: (await memoryHarness.open()).saver() });
    const watcher = durableThread(graph, THREAD);
    await watcher.recover();
    await durableThread(graph, THREAD).invoke(callsTo(payments([5])), as("ann"));
    await watcher.status();
    await wait(2 * HOUR);
    expect(users).toEqual(["for ann"]);
  });

  describe("is not made up for by a server, which fails the run so that it can be resumed", () => {
    async function leaveToServer(store, builder, input) {
      const [open, gone] = [opener(store, builder), store.saver()];
      if (input) await open({}, gone).invoke(input, as("ann"));
      await gone.close();
      const server = agentServer({ agent: builder.compile({ checkpointer: store.saver() }) }, { onError() {} });
      await server.recover(THREAD);
      await wait(2 * HOUR);
      expect(await open().status()).toMatchObject({
        state: "failed",
        error: { message: expect.stringContaining("resume()") },
      });
      return open().resume(as("ann"));
    }

    it("after a crash", async () => {
      const store = await memoryHarness.open();
      const { spring, crash } = trap(store);
      const builder = chain({ reply: (given) => (spring(), userOf(given)) });
      await crash((saver) => opener(store, builder)({}, saver).invoke({ log: ["ann"] }, as("ann")));
      expect((await leaveToServer(store, builder)).log).toEqual(["ann", "for ann"]);
    });

    it("after a wait", async () => {
      expect((await leaveToServer(await memoryHarness.open(), napping, { log: ["ann"] })).log).toEqual([
        "ann",
        "for ann",
      ]);
    });

    it("after an approval's timeout", async () => {
      const { users, builder } = timingOut();
      await leaveToServer(await memoryHarness.open(), builder, callsTo(payments([5])));
      expect(users).toEqual(["for ann"]);
    });
  });
});
