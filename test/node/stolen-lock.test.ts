// A tab that has decided to steal an idle lock may stall, and so take it from a run that has started since.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { chatServer } from "../support/classic.js";
import { memoryHarness } from "../support/memory.js";
import { chain, CONFIG, failureOf, gate, opener, PATIENT, stateOf } from "../support/runs.js";
import { transcript } from "../support/server.js";

/** A saver whose lock can be stolen, at once, at its next read or during its nth commit. */
async function robbed(atCommit = Infinity) {
  const store = await memoryHarness.open();
  const backend = store.backend();
  let steal: () => void;
  let commits = 0;
  let atRead = false;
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
      async read(request) {
        if (atRead) steal();
        atRead = false;
        return backend.read(request);
      },
      async commit(change) {
        if (++commits === atCommit) steal();
        return backend.commit(change);
      },
    }),
  );
  return { store, saver, steal: () => steal(), stealAtRead: () => (atRead = true) };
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

  it.each(["before", "after"])("stays stopped if its caller aborts it just %s", async (when) => {
    const { store, saver, steal } = await robbed();
    const held = gate();
    const abort = new AbortController();
    const open = opener(store, chain({ a: held.pass }));
    const failure = failureOf(open({}, saver).invoke({ log: [1] }, { signal: abort.signal }));
    await held.reached;
    if (when === "before") abort.abort();
    steal();
    abort.abort();
    await failure;
    held.open();
    await open().recover();
    expect(await stateOf(open())).toBe("stopped");
  });

  it("still takes back input that the graph has refused", async () => {
    const { store, saver, stealAtRead } = await robbed();
    const reducer = (old, added) => {
      if (!added.includes("bad")) return [...old, ...added];
      // The theft comes once the graph has failed, and before the run has ended.
      stealAtRead();
      throw new Error("Refused.");
    };
    const State = Annotation.Root({ log: Annotation({ reducer, default: () => [] }) });
    const open = opener(store, new StateGraph(State).addNode("a", () => ({})).addEdge(START, "a"));
    await expect(open({}, saver).invoke({ log: ["bad"] })).rejects.toThrow("Refused.");
    expect(await open().invoke({ log: ["good"] })).toEqual({ log: ["good"] });
  });

  it("is finished by its server, with no request", async () => {
    const { saver, steal } = await robbed();
    const chat = chatServer(saver);
    const { open } = await chat.startUntil("one two", "two");
    steal();
    open();
    const saved = async () => transcript((await chat.graph.getState(CONFIG)).values);
    await expect.poll(saved, PATIENT).toEqual(["human: one two", "ai: You said: one two"]);
    await expect.poll(chat.statuses, PATIENT).toEqual(["success"]);
    expect(chat.errors).toEqual([]);
  });
});
