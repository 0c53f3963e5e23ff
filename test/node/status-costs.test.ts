// What it costs to know a thread's status, in reads and in revivals of its state.
import { Annotation, Send, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it, onTestFinished } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { CONFIG, Log, PATIENT, THREAD } from "../support/runs.js";

class Marker {}

const State = Annotation.Root({ ...Log.spec, marker: Annotation() });

/** A thread whose state holds one `Marker`, on a store without notices, as D1 is. */
async function setUp(word = "first") {
  const backend = new MemoryBackend();
  const seen = { revivals: 0, reads: [] };
  const decode = () => (seen.revivals++, new Marker());
  const types = [{ name: "Marker", test: (value) => value instanceof Marker, encode: () => 0, decode }];
  const read = (request) => (seen.reads.push(request), backend.read(request));
  const compile = (store) =>
    new StateGraph(State)
      .addNode("work", ({ log }, config) => ({ log: [log.at(-1) === "ask" ? interrupt(config, "?") : "done"] }))
      .addEdge(START, "work")
      .compile({ checkpointer: new EdgeSaver(store, { types }) });
  const graph = compile(wrapBackend(backend, { locks: undefined, notices: undefined, read }));
  const thread = durableThread(graph, THREAD, { pollMs: 1 });
  await thread.invoke({ log: [word], marker: new Marker() });
  const reset = () => Object.assign(seen, { revivals: 0, reads: [] });
  reset();
  return { graph, thread, seen, reset, other: compile(backend) };
}

it("revives the state once for a run on an idle thread, and not at all for its status", async () => {
  const { thread, seen } = await setUp();
  expect((await thread.status()).state).toBe("idle");
  expect(seen.revivals).toBe(0);
  expect((await thread.invoke({ log: ["second"] })).log).toEqual(["first", "done", "second", "done"]);
  expect(seen.revivals).toBe(1);
  expect(seen.reads).toHaveLength(2);
});

it.each([
  ["idle", "first"],
  ["interrupted", "ask"],
])("polls an unchanged %s thread by its head alone, and still sees it change", async (state, word) => {
  const { thread, seen, reset, other } = await setUp(word);
  onTestFinished(thread.subscribe(() => {}));
  await expect.poll(() => thread.getSnapshot()?.state, PATIENT).toBe(state);
  reset();
  await expect.poll(() => seen.reads.length, PATIENT).toBeGreaterThan(5);
  for (const read of seen.reads) expect(read).toEqual({ keys: [`h ${THREAD} `, "f "], scans: [] });
  expect(seen.revivals).toBe(0);

  await other.updateState(CONFIG, { log: ["edit"] }, START);
  await expect.poll(() => thread.getSnapshot()?.state, PATIENT).toBe("paused");
});

it("gives the graph a change that was made after the run took the thread", async () => {
  const { graph, thread } = await setUp();
  const invoke = graph.invoke.bind(graph);
  graph.invoke = async (input, config) => {
    await graph.updateState(CONFIG, { log: ["edit"] }, "work");
    return invoke(input, config);
  };
  expect((await thread.invoke({ log: ["second"] })).log).toEqual(["first", "done", "edit", "second", "done"]);
});

it.each([
  ["a Send", (builder) => builder.addConditionalEdges("a", () => new Send("b", {}))],
  [
    "a join",
    (builder) =>
      builder
        .addNode("c", () => ({}))
        .addEdge(START, "c")
        .addEdge(["a", "c"], "b"),
  ],
  ["a deferred node", (builder) => builder.addEdge("a", "b"), { defer: true }],
])("does not take a thread for idle when %s is to come", async (_, connect, options = {}) => {
  const builder = new StateGraph(Log).addNode("a", () => ({})).addNode("b", () => ({}), options);
  const checkpointer = new EdgeSaver(new MemoryBackend());
  const graph = connect(builder.addEdge(START, "a")).compile({ checkpointer, interruptAfter: ["a"] });
  await graph.invoke({ log: [] }, CONFIG);
  const thread = durableThread(graph, THREAD);
  expect((await thread.status()).state).toBe("paused");
  await thread.resume();
  expect((await thread.status()).state).toBe("idle");
});
