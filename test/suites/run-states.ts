import { Command } from "@langchain/langgraph/web";
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { expect, it } from "vitest";
import { wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { CONFIG, chain, collect, failureOf, gate, opener, stateOf, THREAD, trap } from "../support/runs.js";

/** What a durable thread says of itself, and which calls each state takes. */
export function runStatesSuite(harness: Harness): void {
  it("is empty, running and idle to another saver", async () => {
    const held = gate();
    const open = opener(await harness.open(), chain({ a: null, b: held.pass }));
    const other = open();
    expect(await other.status()).toEqual({ state: "empty", interrupts: [] });
    const run = open().invoke({ log: ["hi"] });
    await held.reached;
    expect([await stateOf(other), await stateOf(open())]).toEqual(["running", "running"]);
    expect(await other.recover()).toBeUndefined();
    held.open();
    expect(await run).toEqual({ log: ["hi", "a", "b"] });
    expect(await other.status()).toEqual({ state: "idle", interrupts: [] });
    expect([await other.recover(), await other.resume()]).toEqual([undefined, undefined]);
  });

  it("leaves no thread behind when it only looks", async () => {
    const store = await harness.open();
    const thread = opener(store, chain({ a: null }))();
    for (const method of ["status", "recover", "resume", "stop"]) await thread[method]();
    expect(await collect(thread.streamRecover())).toEqual([]);
    expect(await collect(store.saver().listThreads())).toEqual([]);
  });

  it("is crashed after its process dies, and takes no new input until it is recovered", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    const open = opener(store, chain({ a: null, b: spring }));
    await crash((saver) => open({}, saver).invoke({ log: ["hi"] }));
    expect(await stateOf(open())).toBe("crashed");
    await expect(open().invoke({ log: ["more"] })).rejects.toMatchObject({ code: "unfinished_run", threadId: THREAD });
    const updates = await collect(open().streamRecover({ streamMode: "updates" }));
    expect(updates).toEqual([{ b: { log: ["b"] } }]);
    expect(await stateOf(open())).toBe("idle");
  });

  it("is interrupted until the very question is answered, and only once", async () => {
    const open = opener(await harness.open(), chain({ ask: (config) => interrupt(config, "sure?") }));
    const { __interrupt__ } = await open().invoke({ log: [] });
    const [{ id }] = __interrupt__;
    const waiting = { state: "interrupted", interrupts: [{ id, value: "sure?" }] };
    expect(await open().status()).toEqual(waiting);
    expect(await open().recover()).toBeUndefined();
    await open().stop();
    for (const [call, code] of [
      [() => open().resume(), "unfinished_run"],
      [() => open().invoke(null), "unfinished_run"],
      [() => open().invoke({ log: [] }), "unfinished_run"],
      [() => open().invoke(new Command({ resume: "yes" })), "invalid_argument"],
      [() => open().answer({}), "invalid_argument"],
      [() => open().answer({ [id]: () => {} }), "unsupported_value"],
      [() => open().answer({ [id]: "yes", other: "yes" }), "unknown_interrupt"],
      [() => open().streamAnswer({ other: "yes" }), "unknown_interrupt"],
    ] as const) {
      await expect(call()).rejects.toMatchObject({ code });
    }
    expect(await open().status()).toEqual(waiting);
    expect(await open().answer({ [id]: false })).toEqual({ log: [false] });
    await expect(open().answer({ [id]: true })).rejects.toMatchObject({ code: "unknown_interrupt" });
  });

  it.each([
    ["before", { interruptBefore: ["b"] }],
    ["after", { interruptAfter: ["a"] }],
  ])("is paused at a breakpoint %s a node, which only resume() passes", async (_, breakpoint) => {
    const open = opener(await harness.open(), chain({ a: null, b: null }), breakpoint);
    await open().invoke({ log: [] });
    expect(await open().recover()).toBeUndefined();
    expect(await open().status()).toEqual({ state: "paused", interrupts: [] });
    expect(await open().resume()).toEqual({ log: ["a", "b"] });
    expect(await stateOf(open())).toBe("idle");
  });

  it("is failed with the node's error, which recover() leaves and resume() tries again", async () => {
    const error = new RangeError("too far");
    let calls = 0;
    const open = opener(await harness.open(), chain({ a: null, b: () => (calls++ ? "b" : Promise.reject(error)) }));
    expect(await failureOf(open().invoke({ log: [] }))).toBe(error);
    expect(await open().recover()).toBeUndefined();
    const expected = { state: "failed", interrupts: [], error: { name: "RangeError", message: "too far" } };
    expect(await open().status()).toEqual(expected);
    expect(await collect(open().streamResume({ streamMode: "updates" }))).toEqual([{ b: { log: ["b"] } }]);
    expect(await open().status()).toEqual({ state: "idle", interrupts: [] });
  });

  it("reads a thread that was run without it", async () => {
    const store = await harness.open();
    const builder = chain({ a: () => Promise.reject(new Error("no")) });
    await expect(builder.compile({ checkpointer: store.saver() }).invoke({ log: [] }, CONFIG)).rejects.toThrow("no");
    expect(await opener(store, builder)().status()).toMatchObject({ state: "failed", error: { message: "no" } });
  });

  it("gives up on a step that keeps crashing, counting anew for each step", async () => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    let crashesOfA = 2;
    const open = opener(store, chain({ a: () => (crashesOfA-- > 0 ? spring() : "a"), b: spring }));
    const options = { maxRecoveries: 2 };
    await crash((saver) => open(options, saver).invoke({ log: [] }));
    // One more crash in a, the first in b, and two more there.
    for (let i = 0; i < 4; i++) await crash((saver) => open(options, saver).recover());
    expect(await open(options).recover()).toBeUndefined();
    expect(await open().status()).toMatchObject({ state: "failed", error: { name: "CrashLoop" } });
    expect(await open().resume()).toEqual({ log: ["a", "b"] });
  });

  it("keeps no trace of input that the graph turns down", async () => {
    const open = opener(await harness.open(), chain({ a: null }));
    await expect(open().invoke(null)).rejects.toThrow("no input");
    await expect(open().invoke({ log: [Symbol()] })).rejects.toMatchObject({ code: "unsupported_value" });
    expect(await stateOf(open())).toBe("empty");
    expect(await open().invoke({ log: [] })).toEqual({ log: ["a"] });
  });

  it("keeps input that the store failed to take", async () => {
    const store = await harness.open();
    const backend = store.backend();
    let commits = 0;
    const flaky = wrapBackend(backend, {
      commit: (change) => (++commits === 2 ? Promise.reject(new Error("disk")) : backend.commit(change)),
    });
    const open = opener(store, chain({ a: null }));
    const call = open({}, new EdgeSaver(flaky)).invoke({ log: ["hi"] });
    await expect(call).rejects.toMatchObject({ code: "storage_failed" });
    expect(await stateOf(open())).toBe("failed");
    expect(await open().resume()).toEqual({ log: ["hi", "a"] });
  });

  it("passes options through, and saves each step before the next unless told otherwise", async () => {
    const store = await harness.open();
    const saved = async ({ configurable }) =>
      `${configurable.user} ${String((await store.saver().getTuple(CONFIG))?.checkpoint.channel_values.log)}`;
    const open = opener(store, chain({ a: null, b: saved }));
    const configurable = { user: "ann" };
    expect((await open().invoke({ log: [] }, { configurable, durability: "exit" })).log[1]).toBe("ann undefined");
    expect((await open().invoke({ log: [] }, { configurable })).log[3]).toBe("ann a,ann undefined,a");
    await expect(open().invoke({ log: [] }, { recursionLimit: 1 })).rejects.toThrow("Recursion limit");
  });

  it("takes checkpointDuring in place of a durability", async () => {
    const store = await harness.open();
    await opener(store, chain({ a: null, b: null }))().invoke({ log: [] }, { checkpointDuring: false });
    expect(await collect(store.saver().list(CONFIG))).toHaveLength(1);
  });

  it("keeps a thread of its own when it is given the config of another graph's node", async () => {
    const store = await harness.open();
    const inner = opener(store, chain({ x: null }))();
    const call = (config) =>
      inner.invoke({ log: [] }, { configurable: { ...config.configurable, thread_id: THREAD } }).then(() => "called");
    const outer = durableThread(chain({ call }).compile({ checkpointer: (await harness.open()).saver() }), "outer");
    await outer.invoke({ log: [] });
    expect(await inner.invoke({ log: [] })).toEqual({ log: ["x", "x"] });
  });

  it("takes its input as it is at the call", async () => {
    const input = { log: ["hi"] };
    const run = opener(await harness.open(), chain({ a: null }))().invoke(input);
    input.log.push("late");
    expect(await run).toEqual({ log: ["hi", "a"] });
  });

  it("refuses what it cannot work with", async () => {
    const builder = chain({ a: null });
    const open = opener(await harness.open(), builder);
    const invalid = expect.objectContaining({ code: "invalid_argument" });
    for (const checkpointer of [undefined, new MemorySaver()]) {
      expect(() => durableThread(builder.compile({ checkpointer }), THREAD)).toThrow(invalid);
    }
    for (const options of [{ onBusy: "wait" }, { leaseMs: 0 }, { maxRecoveries: -1 }, { retry: { maxAttempts: 0 } }]) {
      expect(() => open(options)).toThrow(invalid);
    }
    for (const configurable of [{ thread_id: "other" }, { checkpoint_id: "unknown" }]) {
      await expect(open().invoke({ log: [] }, { configurable })).rejects.toEqual(invalid);
    }
  });
}
