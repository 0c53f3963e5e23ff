import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { expect, it, onTestFinished, vi } from "vitest";
import { wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import {
  CONFIG,
  chain,
  expireLease,
  failureOf,
  gate,
  mortal,
  opener,
  PATIENT,
  THREAD,
  withoutLocks,
} from "../support/runs.js";

const NEVER = 2 ** 30;

function watch(thread) {
  const { subscribe, getSnapshot } = thread;
  const seen = [];
  const stop = subscribe((snapshot) => seen.push(snapshot));
  onTestFinished(stop);
  const reach = (expected) => expect.poll(() => seen.at(-1), PATIENT).toMatchObject(expected);
  return { seen, stop, reach, getSnapshot };
}

export function runWatchingSuite(harness: Harness): void {
  it("reports another saver's states and checkpoints, in one object for each change", async () => {
    const store = await harness.open();
    const [first, second] = [gate(), gate()];
    const open = opener(store, chain({ a: first.pass, b: second.pass, c: (config) => interrupt(config, "?") }));
    const { seen, reach, getSnapshot } = watch(open({ pollMs: store.backend().notices ? NEVER : 10 }));
    const latest = async () => (await store.saver().getTuple(CONFIG)).checkpoint.id;
    expect(getSnapshot()).toBeUndefined();
    await reach({ state: "empty", checkpointId: undefined });
    const run = open().invoke({ log: [] });
    for (const held of [first, second]) {
      await held.reached;
      await reach({ state: "running", checkpointId: await latest() });
      held.open();
    }
    const [{ id }] = (await run).__interrupt__;
    await reach({ state: "interrupted", interrupts: [{ id, value: "?" }] });
    await open().answer({ [id]: 1 });
    await reach({ state: "idle", checkpointId: await latest() });
    expect(getSnapshot()).toBe(seen.at(-1));
    await store.saver().deleteThread(THREAD);
    await reach({ state: "empty" });
    for (const [i, snapshot] of seen.entries()) expect(snapshot).not.toEqual(seen[i + 1]);
  });

  it("sees its own runs without notices or polling", async () => {
    const store = await harness.open();
    const [first, second] = [gate(), gate()];
    const thread = opener(store, chain({ a: first.pass, b: second.pass }))(
      { pollMs: NEVER },
      withoutLocks(store.backend()),
    );
    const { reach } = watch(thread);
    const run = thread.invoke({ log: [] });
    await first.reached;
    await reach({ state: "running" });
    first.open();
    second.open();
    await run;
    await reach({ state: "idle" });
  });

  it("notices a run that dies without a word", async () => {
    const store = await harness.open();
    const held = gate();
    const victim = mortal(store);
    const open = opener(store, chain({ a: held.pass }));
    const run = failureOf(open({}, victim.saver).invoke({ log: [] }));
    await held.reached;
    const { reach } = watch(open({ pollMs: 10 }));
    await reach({ state: "running" });
    victim.die();
    await expireLease(store.saver());
    await reach({ state: "crashed" });
    held.open();
    await run;
  });

  it("warns once of a store that cannot be read, and goes on when it can", async () => {
    const store = await harness.open();
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const backend = store.backend();
    let failures = 3;
    const read = (request) => (failures-- > 0 ? Promise.reject(new Error("disk")) : backend.read(request));
    const thread = opener(store, chain({ a: null }))({ pollMs: 1 }, new EdgeSaver(wrapBackend(backend, { read })));
    await watch(thread).reach({ state: "empty" });
    expect(warn).toHaveBeenCalledOnce();
  });

  it("leaves no timer or listener behind", async () => {
    const store = await harness.open();
    const backend = store.backend();
    // Only this thread's timers have these lengths, which tells them from the test runner's.
    const [leaseMs, pollMs, waitMs] = [4 * 400_001, 400_002, 400_003];
    const live = new Set();
    const made = new Set();
    for (const kind of ["Timeout", "Interval"]) {
      const [set, clear] = [globalThis[`set${kind}`], globalThis[`clear${kind}`]];
      vi.stubGlobal(`set${kind}`, (call, ms, ...rest) => {
        const timer = set(call, ms, ...rest);
        if (ms > 400_000) live.add(timer);
        if (ms > 400_000) made.add(ms);
        return timer;
      });
      vi.stubGlobal(`clear${kind}`, (timer) => (live.delete(timer), clear(timer)));
    }
    onTestFinished(() => void vi.unstubAllGlobals());
    const notices = {
      send: (threadId) => backend.notices?.send(threadId),
      listen(listener) {
        const stop = backend.notices?.listen(listener);
        live.add(listener);
        return () => (live.delete(listener), stop?.());
      },
    };
    const errors = [Object.assign(new Error("later"), { status: 503, retryAfterMs: waitMs }), new Error("never")];
    const open = opener(store, chain({ a: () => errors.length > 0 && Promise.reject(errors.shift()) }));
    const saver = new EdgeSaver(wrapBackend(backend, { locks: undefined, notices }));
    const thread = open({ leaseMs, pollMs, retry: { initialDelayMs: 0 } }, saver);
    const { stop } = watch(thread);
    const run = failureOf(thread.invoke({ log: [] }));
    await expect.poll(() => made, PATIENT).toEqual(new Set([leaseMs / 4, pollMs, waitMs]));
    stop();
    await thread.stop();
    await run;
    await expect(thread.resume()).rejects.toThrow("never");
    await thread.resume();
    expect(live).toEqual(new Set());
  });
}
