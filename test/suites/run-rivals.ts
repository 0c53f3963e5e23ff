import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { LocalLocks } from "../../src/backend/local-locks.js";
import { sleep } from "../../src/base/backoff.js";
import { allKeys, wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import {
  chain,
  collect,
  expectState,
  expireLease,
  failureOf,
  gate,
  mortal,
  opener,
  stateOf,
  THREAD,
  trap,
  withoutLocks,
} from "../support/runs.js";

/** Holds only the first who comes. */
function once(held) {
  let calls = 0;
  return () => (calls++ === 0 ? held.pass() : undefined);
}

/** One run at a time: queueing, fencing and stopping. */
export function runRivalsSuite(harness: Harness): void {
  describe.each([
    ["as the store is", (store) => store.saver()],
    ["on a stored lease", (store) => withoutLocks(store.backend())],
  ])("%s", (_, saverOf) => {
    async function setUp(builder) {
      const store = await harness.open();
      return { store, open: (options = {}) => opener(store, builder)(options, saverOf(store)) };
    }

    it("keeps every turn of those sent at once, each in one piece", async () => {
      const { open } = await setUp(chain({ echo: (_, { log }) => `re ${log.at(-1)}` }));
      const shared = open();
      const threads = [open(), open(), shared, shared];
      const results = await Promise.all(threads.map((thread, i) => thread.invoke({ log: [i] })));
      const { log } = results.find((result) => result.log.length === 8);
      const order = log.filter((entry) => typeof entry === "number");
      expect(new Set(order)).toEqual(new Set([0, 1, 2, 3]));
      expect(log).toEqual(order.flatMap((i) => [i, `re ${i}`]));
    });

    it("rejects when told to, and lets a waiting call be aborted", async () => {
      const held = gate();
      const { open } = await setUp(chain({ a: held.pass }));
      const run = open().invoke({ log: [1] });
      await held.reached;
      const impatient = open({ onBusy: "reject" });
      await expect(impatient.invoke({ log: [2] })).rejects.toMatchObject({ code: "thread_busy", threadId: THREAD });
      await expect(impatient.stream({ log: [2] })).rejects.toMatchObject({ code: "thread_busy" });
      const abort = new AbortController();
      const waiting = failureOf(open().invoke({ log: [3] }, { signal: abort.signal }));
      expect(await stateOf(impatient)).toBe("running");
      abort.abort();
      expect(await waiting).toMatchObject({ code: "aborted" });
      held.open();
      await run;
      expect(await impatient.invoke({ log: [4] })).toEqual({ log: [1, "a", 4, "a"] });
    });

    it("acts once on an answer that two give at once", async () => {
      let acts = 0;
      const { open } = await setUp(chain({ act: (config) => `${interrupt<string>(config, "sure?")} ${++acts}` }));
      const [{ id }] = (await open().invoke({ log: [] })).__interrupt__;
      const ends = await Promise.all([1, 2, 3].map(() => failureOf(open().answer({ [id]: "yes" }))));
      expect(ends.filter(({ code }) => code === "unknown_interrupt")).toHaveLength(2);
      expect(ends).toContainEqual({ unexpectedSuccess: { log: ["yes 1"] } });
      expect(acts).toBe(1);
    });

    it("is stopped from another saver, which aborts the node's signal", async () => {
      const held = gate();
      const signals = [];
      const hold = once(held);
      const { open } = await setUp(chain({ a: null, b: ({ signal }) => signals.push(signal) && hold() }));
      const run = failureOf(open({ leaseMs: 400 }).invoke({ log: [] }));
      await held.reached;
      await open().stop();
      expect(await stateOf(open())).toBe("stopped");
      expect(await run).toMatchObject({ code: "aborted", threadId: THREAD });
      expect(signals[0].aborted).toBe(true);
      held.open();
      expect(await open().recover()).toBeUndefined();
      expect(await open().resume()).toEqual({ log: ["a", "b"] });
      expect(signals).toHaveLength(2);
    });

    it("cannot bring a deleted thread back", async () => {
      const held = gate();
      const { store, open } = await setUp(chain({ sub: chain({ a: held.pass }).compile() }));
      const run = failureOf(open().invoke({ log: [] }));
      await held.reached;
      await store.saver().deleteThread(THREAD);
      const keys = await allKeys(store.backend());
      held.open();
      expect(await run).toMatchObject({ code: "lease_lost" });
      expect(await allKeys(store.backend())).toEqual(keys);
      expect(await stateOf(open())).toBe("empty");
    });
  });

  it("fences a run whose lease another has taken over", async () => {
    const store = await harness.open();
    const held = gate();
    let calls = 0;
    const open = opener(store, chain({ a: () => (calls++ ? "new" : held.pass().then(() => "old")), b: null }));
    const old = failureOf(open({}, withoutLocks(store.backend())).invoke({ log: [] }));
    await held.reached;
    await expireLease(store.saver());
    expect(await open().recover()).toEqual({ log: ["new", "b"] });
    const keys = await allKeys(store.backend());
    held.open();
    expect(await old).toMatchObject({ code: "lease_lost" });
    expect(await allKeys(store.backend())).toEqual(keys);
    expect(await stateOf(open())).toBe("idle");
  });

  it.each([0, 1])("renews a stored lease during a long node, with the clock set back %i hours", async (hours) => {
    const store = await harness.open();
    const [held, renewed] = [gate(), gate()];
    const backend = store.backend();
    let waits = false;
    const watched = wrapBackend(backend, {
      commit: (change) => backend.commit(change).then((accepted) => (accepted && waits && renewed.open(), accepted)),
    });
    const open = opener(store, chain({ a: held.pass }));
    const run = open({ leaseMs: 2000 }, withoutLocks(watched)).invoke({ log: [] });
    await held.reached;
    await expireLease(store.saver());
    const realNow = Date.now.bind(Date);
    const clock = vi.spyOn(Date, "now").mockImplementation(() => realNow() - hours * 3_600_000);
    onTestFinished(() => clock.mockRestore());
    waits = true;
    await renewed.pass();
    await expectState(open(), "running");
    held.open();
    expect(await run).toEqual({ log: ["a"] });
  });

  it.each([0, 1])(
    "counts a run as crashed once its stored lease is out, with the clock set back %i hours",
    async (hours) => {
      const store = await harness.open();
      const victim = mortal({ ...store, backend: () => wrapBackend(store.backend(), { locks: undefined }) });
      const open = opener(store, chain({ a: victim.die }));
      await expect(open({ leaseMs: 200 }, victim.saver).invoke({ log: [] })).rejects.toThrow("has died");
      const realNow = Date.now;
      const clock = vi.spyOn(Date, "now").mockImplementation(() => realNow() - hours * 3_600_000);
      onTestFinished(() => clock.mockRestore());
      await expectState(open(), "crashed");
      expect(await open().recover()).toEqual({ log: ["a"] });
    },
  );

  it.each([
    ["is slow to be granted", (locks, name, how) => sleep(400).then(() => locks.acquire(name, how))],
    ["the last page still holds", (locks, name, how, asked) => (asked ? locks.acquire(name, how) : undefined)],
  ])("recovers through a lock that %s", async (_, acquire) => {
    const store = await harness.open();
    const { spring, crash } = trap(store);
    const open = opener(store, chain({ a: spring }));
    await crash((saver) => open({}, saver).invoke({ log: [] }));
    const free = new LocalLocks();
    let asked = 0;
    const locks = {
      isHeld: (name) => free.isHeld(name),
      acquire: async (name, how) => acquire(free, name, how, asked++),
    };
    expect(await open({}, new EdgeSaver(wrapBackend(store.backend(), { locks }))).recover()).toEqual({ log: ["a"] });
  });

  it("takes the thread once if its claim lands but seems to fail", async () => {
    const store = await harness.open();
    const backend = store.backend();
    let commits = 0;
    const flaky = wrapBackend(backend, {
      classify: () => "passing",
      commit: (change) => backend.commit(change).then((ok) => (commits++ ? ok : Promise.reject(new Error("lost")))),
    });
    const thread = opener(store, chain({ a: null }))({}, new EdgeSaver(flaky));
    expect(await thread.invoke({ log: ["hi"] })).toEqual({ log: ["hi", "a"] });
  });

  it.each([
    ["its own stop()", (thread) => thread.stop()],
    ["the caller's signal", (_, abort) => abort.abort()],
  ])("is stopped by %s, though the node takes no notice", async (_, stop) => {
    const held = gate();
    const open = opener(await harness.open(), chain({ a: null, b: once(held) }));
    const [thread, abort] = [open(), new AbortController()];
    const run = failureOf(thread.invoke({ log: [] }, { signal: abort.signal }));
    await held.reached;
    await stop(thread, abort);
    expect(await run).toMatchObject({ code: "aborted" });
    expect(await stateOf(open())).toBe("stopped");
    expect(await thread.resume()).toEqual({ log: ["a", "b"] });
    held.open();
  });

  it("is stopped when its stream is cancelled", async () => {
    const held = gate();
    const open = opener(await harness.open(), chain({ a: null, b: once(held) }));
    for await (const chunk of await open().stream({ log: [] }, { streamMode: "updates" })) {
      expect(chunk).toEqual({ a: { log: ["a"] } });
      await held.reached;
      break;
    }
    expect(await stateOf(open())).toBe("stopped");
    expect(await open().resume()).toEqual({ log: ["a", "b"] });
    held.open();
  });

  it("is not held by a stream that nobody reads, which keeps its chunks and then its error", async () => {
    const held = gate();
    const open = opener(await harness.open(), chain({ a: null, b: () => held.pass().then(() => JSON.parse("{")) }));
    const stream = await open().stream({ log: [] }, { streamMode: "updates" });
    await held.reached;
    held.open();
    await expectState(open(), "failed");
    expect((await stream.next()).value).toEqual({ a: { log: ["a"] } });
    await expect(collect(stream)).rejects.toThrow(SyntaxError);
  });
}
