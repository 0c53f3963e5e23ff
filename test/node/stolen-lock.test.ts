// A tab that has decided to steal an idle lock may stall, and so take it from a run that has started since.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { chatServer } from "../support/classic.js";
import { memoryHarness } from "../support/memory.js";
import { chain, failureOf, gate, opener, stateOf, THREAD } from "../support/runs.js";

/** A saver whose lock can be stolen, at once or during its nth commit. */
async function robbed(atCommit = Infinity) {
  const store = await memoryHarness.open();
  const backend = store.backend();
  let steal: () => void;
  let commits = 0;
  const saver = new EdgeSaver(
    wrapBackend(backend, {
      locks: {
        isHeld: (name) => backend.locks.isHeld(name),
        async acquire(name, how) {
          const release = await backend.locks.acquire(name, how);
          if (release) steal = () => (release(), how.onLost());
          return release;
        },
      },
      async commit(change) {
        if (++commits === atCommit) steal();
        return backend.commit(change);
      },
    }),
  );
  return { store, saver, steal: () => steal() };
}

describe("a run whose lock is stolen", () => {
  it("reads as crashed, and is recovered", async () => {
    const { store, saver, steal } = await robbed();
    const held = gate();
    const open = opener(store, chain({ a: null, b: held.pass }));
    const failure = failureOf(open({}, saver).invoke({ log: [1] }));
    await held.reached;
    steal();
    expect([(await failure).code, await stateOf(open())]).toEqual(["lease_lost", "crashed"]);
    held.open();
    expect(await open().recover()).toEqual({ log: [1, "a", "b"] });
  });

  it("calls no node if that happens while it takes the thread", async () => {
    const { store, saver } = await robbed(1);
    let calls = 0;
    const open = opener(store, chain({ a: () => ++calls }));
    await expect(open({}, saver).invoke({ log: ["in"] })).rejects.toMatchObject({ code: "lease_lost" });
    expect(await open().recover()).toEqual({ log: ["in", 1] });
  });

  it("stays stopped if its caller has just aborted it", async () => {
    const { store, saver, steal } = await robbed();
    const held = gate();
    const abort = new AbortController();
    const open = opener(store, chain({ a: held.pass }));
    const failure = failureOf(open({}, saver).invoke({ log: [1] }, { signal: abort.signal }));
    await held.reached;
    abort.abort();
    steal();
    await failure;
    held.open();
    await open().recover();
    expect(await stateOf(open())).toBe("stopped");
  });

  it("is finished by its server", async () => {
    const { saver, steal } = await robbed();
    const chat = chatServer(saver);
    const { runId, open } = await chat.startUntil("one two", "two");
    steal();
    open();
    await chat.runs.join(THREAD, runId);
    expect([await chat.statuses(), await chat.saved()]).toEqual([
      ["success"],
      ["human: one two", "ai: You said: one two"],
    ]);
    expect(chat.errors).toEqual([]);
  });
});
