// What runs cost in reads and bytes. These count, and never time.
import { AIMessage, RemoveMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { chatServer, reading } from "../support/classic.js";
import { wire } from "../support/protocol.js";
import { prose, randomFor } from "../support/prose.js";
import { CONFIG, THREAD } from "../support/runs.js";
import { clientOf, userInput } from "../support/server.js";

function metered(overrides = {}) {
  const backend = new MemoryBackend();
  const cost = { reads: 0, rows: 0, bytes: 0 };
  const read = async (request) => {
    const result = await backend.read(request);
    cost.reads++;
    cost.rows += request.keys.length + result.scans.flat().length;
    return result;
  };
  const commit = (change) => {
    for (const { key, value } of change.puts) cost.bytes += key.length + value.length;
    return backend.commit(change);
  };
  const saver = new EdgeSaver(wrapBackend(backend, { ...overrides, read, commit }));
  onTestFinished(() => saver.close());
  const during = async (work) => {
    Object.assign(cost, { reads: 0, rows: 0, bytes: 0 });
    await work();
    return { ...cost };
  };
  return { saver, during };
}

/** Time then stands still, so that no poll adds to a count. */
function stopTheClock() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
}

it.each([
  ["locks", {}],
  ["leases", { locks: undefined, notices: undefined }],
])("reads nothing for a reply's tokens, however many runs and readers wait, on %s", async (_, overrides) => {
  const { saver, during } = metered(overrides);
  const chat = chatServer(saver);
  const words = Array.from({ length: 500 }, (_, i) => `w${i}`);
  const { open } = await chat.startUntil(words.join(" "), "w0");
  const last = chat.hold("w499");
  const readers: Promise<unknown>[] = [];
  for (let i = 0; i < 10; i++) {
    readers.push(reading(chat.join(await chat.start(`served ${i}`))).done);
    await durableThread(chat.graph, THREAD).start(userInput(`own ${i}`));
  }
  await wire(chat.server.connection, THREAD).listen();
  await new Promise((resolve) => setTimeout(resolve, 300));
  const { reads } = await during(async () => (open(), last.reached));
  expect(reads).toBeLessThanOrEqual(2);
  last.open();
  await Promise.all(readers);
});

it.each(["Say", "research"])(
  "reads as many rows to roll back a turn of %s at turn 20 and at turn 200",
  async (word) => {
    const { saver, during } = metered();
    const chat = chatServer(saver);
    const rowsAfter = async (turns) => {
      for (let i = 0; i < turns; i++) await chat.graph.invoke(userInput(`${word} ${i}`), CONFIG);
      const { runId } = await chat.startUntil(`${word} one two`, "two");
      return (await during(() => chat.runs.cancel(THREAD, runId, true, "rollback"))).rows;
    };
    const early = await rowsAfter(20);
    expect(await rowsAfter(180)).toBeLessThanOrEqual(1.1 * early);
  },
);

it("reads as many rows to roll back an edit of the first turn at turn 20 and at turn 200", async () => {
  const { saver, during } = metered();
  const chat = chatServer(saver);
  await chat.graph.invoke(userInput("Say hello"), CONFIG);
  const checkpointId = (await chat.graph.getState(CONFIG)).config.configurable.checkpoint_id;
  const rowsAfter = async (turns) => {
    for (let i = 0; i < turns; i++) await chat.graph.invoke(userInput(`Say ${i}`), CONFIG);
    const { runId } = await chat.startUntil("Say one two", "two", { checkpointId });
    return (await during(() => chat.runs.cancel(THREAD, runId, true, "rollback"))).rows;
  };
  const early = await rowsAfter(20);
  expect(await rowsAfter(180)).toBeLessThanOrEqual(1.1 * early);
});

describe.each([
  ["the classic protocol", (server, input) => clientOf(server).runs.wait(THREAD, "agent", { input })],
  [
    "all its stream modes",
    (server, input) =>
      reading(clientOf(server).runs.stream(THREAD, "agent", { input, streamMode: ["values", "updates"] })).done,
  ],
  [
    "protocol v2",
    async (server, input) => {
      const { result } = await wire(server.connection, THREAD).command("run.start", { assistant_id: "agent", input });
      await clientOf(server).runs.join(THREAD, result.run_id);
    },
  ],
])("a turn served by %s", (_, serve) => {
  const text = (seed, length) => prose(randomFor(5, seed), length);
  const files = Object.fromEntries(Array.from({ length: 300 }, (_, i) => [`file-${i}.md`, text(i, 1200)]));
  const messages = Array.from({ length: 300 }, (_, i) => ({ role: "user", id: `m${i}`, content: text(i, 1200) }));
  const State = Annotation.Root({
    ...MessagesAnnotation.spec,
    files: Annotation({ reducer: (old, added) => ({ ...old, ...added }), default: () => ({}) }),
    project: Annotation(),
    draft: Annotation(),
  });

  it.each([
    ["changes one of 300 files", { files }, () => ({ files: { "file-150.md": text(1000, 1200) } })],
    [
      "drops the oldest message",
      { messages },
      (state) => ({ messages: [new RemoveMessage({ id: state.messages[0].id })] }),
    ],
    [
      "changes one file deep in an object that it returns whole",
      { project: { src: { files } } },
      ({ project }) => ({ project: { src: { files: { ...project.src.files, "file-7.md": text(1001, 1200) } } } }),
    ],
    ["is sent all the files again", { files }, () => ({}), { files: { ...files, "file-9.md": text(1003, 1200) } }],
    [
      "adds a line to a long text",
      { draft: text(1, 300_000) },
      ({ draft }) => ({ draft: `${draft}${text(1002, 200)}` }),
    ],
  ])("writes at most three times what invoke does when it %s", async (_, start, edit, more = {}) => {
    const bytesOf = async (turn) => {
      const { saver, during } = metered();
      const graph = new StateGraph(State)
        .addNode("edit", edit)
        .addNode("reply", () => ({ messages: [new AIMessage("Done.")] }))
        .addEdge(START, "edit")
        .addEdge("edit", "reply")
        .compile({ checkpointer: saver });
      await graph.updateState(CONFIG, start, "reply");
      return (await during(() => turn(graph, { ...userInput("Change it."), ...more }))).bytes;
    };
    const plain = await bytesOf((graph, input) => graph.invoke(input, CONFIG));
    const served = await bytesOf((graph, input) => serve(agentServer({ agent: graph }), input));
    expect(served).toBeLessThanOrEqual(3 * plain);
  });
});

it("reads the state of a busy thread with no wait", async () => {
  const chat = chatServer(metered().saver);
  await chat.startUntil("one two", "two");
  stopTheClock();
  const { connection } = chat.server;
  for (const path of ["state", "history"]) {
    expect((await connection.fetch(`${connection.apiUrl}/threads/${THREAD}/${path}`)).status).toBe(200);
  }
});
