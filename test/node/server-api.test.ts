// The parts of LangGraph's API that work on several runs, or build a history.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import { wire } from "../support/protocol.js";
import { collect } from "../support/runs.js";
import { refusal, serve, transcript, userInput } from "../support/server.js";

const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];

function setUp(options?) {
  const backend = new MemoryBackend();
  const served = serve(new EdgeSaver(backend), options);
  const { runs, threads } = served.client;
  const start = async (text, threadId = "t", more?) =>
    (await runs.create(threadId, "agent", { input: userInput(text), ifNotExists: "create", ...more })).run_id;
  const statuses = async (threadId = "t") => (await runs.list(threadId)).map(({ status }) => status).reverse();
  /** Starts a run that stays live, and two that wait behind it. */
  async function fill(threadId = "t") {
    const held = served.hold("two");
    const first = await start("one two", threadId);
    await held.reached;
    return { ids: [first, await start("Second", threadId), await start("Third", threadId)], open: held.open };
  }
  return { ...served, runs, threads, start, statuses, fill, rows: () => allRows(backend) };
}

describe("a run's metadata", () => {
  it("finds its checkpoints, as its id does, in both protocols and after a superseded approval", async () => {
    const { runs, threads, start, server } = setUp();
    const ids = [
      await start("pay", "t", { metadata: { topic: "money", source: "forged", counters_since_delta_snapshot: 1 } }),
    ];
    await runs.join("t", ids[0]);
    ids.push((await wire(server.connection).start("Never mind", { metadata: { topic: "other" } })).result.run_id);
    expect(transcript(await runs.join("t", ids[1])).slice(-2)).toEqual(turn("Never mind"));
    const history = await threads.getHistory("t", { limit: 100 });
    for (const [i, topic] of ["money", "other"].entries()) {
      const own = await threads.getHistory("t", { metadata: { run_id: ids[i] } });
      expect(own).toEqual(i === 0 ? history.slice(3) : history.slice(0, 3));
      expect(await threads.getHistory("t", { metadata: { topic } })).toEqual(own);
    }
    expect(history.at(-1).metadata).toEqual({
      source: "input",
      step: -1,
      parents: {},
      thread_id: "t",
      topic: "money",
      run_id: ids[0],
    });
  });

  it("is in a node's config over its thread's, which cannot set LangGraph's keys", async () => {
    const seen = [];
    const { threads, runs } = setUp({ hook: (point, config) => point === "model" && seen.push(config) });
    await threads.create({ threadId: "t", metadata: { title: "Trip", topic: "old", run_id: "forged", __secret: 1 } });
    await runs.wait("t", "agent", { input: userInput("Hello"), metadata: { topic: "new" } });
    const [{ metadata, serverInfo, configurable }] = seen;
    const [{ run_id }] = await runs.list("t");
    expect(metadata).toMatchObject({ title: "Trip", topic: "new", run_id, assistant_id: "agent", graph_id: "agent" });
    expect([metadata.__secret, configurable.assistant_id]).toEqual([undefined, "agent"]);
    expect(serverInfo).toMatchObject({ assistantId: "agent", graphId: "agent" });
  });
});

describe("supersteps", () => {
  const step = (asNode, values, command?) => ({ updates: [{ asNode, values, command }] });
  const STEPS = [step("__input__", userInput("Hello")), step("__start__", userInput("Hello"))];

  it("make a thread's history, from which it goes on", async () => {
    const { threads, runs } = setUp();
    const reply = { update: { messages: [{ type: "ai", content: "Hi." }] } };
    const supersteps = [...STEPS, step("model", null, reply)];
    const thread = await threads.create({ threadId: "t", graphId: "agent", metadata: { title: "Old" }, supersteps });
    expect([transcript(thread.values), thread.metadata.title, (await threads.getHistory("t")).length]).toEqual([
      ["human: Hello", "ai: Hi."],
      "Old",
      3,
    ]);
    expect(await threads.create({ threadId: "t", ifExists: "do_nothing", supersteps: STEPS })).toEqual(thread);
    expect((await refusal(threads.create({ threadId: "t", supersteps }))).status).toBe(409);
    expect(transcript(await runs.wait("t", "agent", { input: userInput("More") }))).toEqual([
      "human: Hello",
      "ai: Hi.",
      ...turn("More"),
    ]);
  });

  it("leave no thread if the graph refuses one", async () => {
    const { threads, rows } = setUp();
    const refused = await refusal(threads.create({ supersteps: [...STEPS, step("absent", {})] }));
    expect([refused, await rows()]).toMatchObject([{ status: 422, message: expect.stringContaining("absent") }, []]);
  });
});

describe("a run in the background with no thread", () => {
  const payload = (text, more?) => ({ assistantId: "agent", input: userInput(text), ...more });

  it("gets a thread of its own, alone or in a batch", async () => {
    const { runs } = setUp();
    const batch = await runs.createBatch([
      payload("One", { streamMode: ["updates"] }),
      payload("Two", { metadata: { n: 2 } }),
    ]);
    const all = [...batch, await runs.create(null, "agent", { input: userInput("Three") })];
    const results = await Promise.all(all.map(({ thread_id, run_id }) => runs.join(thread_id, run_id)));
    expect(results.map(transcript)).toEqual(["One", "Two", "Three"].map(turn));
    expect(batch).toMatchObject([{ kwargs: { stream_mode: ["updates"] } }, { metadata: { n: 2 } }]);
  });

  it.each([
    [404, { assistantId: "absent" }],
    [422, { input: { nothing: 1 } }],
    [422, { webhook: "https://example.com/" }],
    [402, { input: userInput("Costly") }],
  ])("is not stored if another of its batch gets %i", async (status, more) => {
    const beforeRun = ({ input }) =>
      JSON.stringify(input).includes("Costly") && Promise.reject(Object.assign(new Error("No."), { status }));
    const { runs, rows } = setUp({ beforeRun });
    expect([(await refusal(runs.createBatch([payload("One"), payload("Two", more)]))).status, await rows()]).toEqual([
      status,
      [],
    ]);
  });
});

describe("cancelMany", () => {
  it.each([
    ["by their ids", (ids) => ({ threadId: "t", runIds: [ids[0], ids[2]] }), ["interrupted", "success", "interrupted"]],
    ["that wait", () => ({ threadId: "t", status: "pending" }), ["success", "interrupted", "interrupted"]],
    ["that are live", () => ({ threadId: "t", status: "running" }), ["interrupted", "success", "success"]],
    ["of a thread, with a rollback", () => ({ threadId: "t", status: "all", action: "rollback" }), []],
  ])("cancels runs %s", async (_, options, expected) => {
    const { runs, fill, statuses, server } = setUp();
    const [own, other] = [await fill(), await fill("other")];
    await runs.cancelMany(options(own.ids));
    own.open();
    await server.recover("t");
    await expect.poll(statuses).toEqual(expected);
    expect(await statuses("other")).toEqual(["running", "pending", "pending"]);
    other.open();
  });

  it("cancels in every thread, unless one of them is not allowed", async () => {
    let forbidden = "other";
    const { runs, fill, statuses } = setUp({
      authorize: ({ action, threadId }) => action !== "run.cancel" || threadId !== forbidden,
    });
    const filled = [await fill("other"), await fill()];
    expect((await refusal(runs.cancelMany({ status: "all" }))).status).toBe(403);
    expect(await statuses()).toEqual(["running", "pending", "pending"]);
    forbidden = "none";
    await runs.cancelMany({ status: "all" });
    expect([...(await statuses()), ...(await statuses("other"))]).toEqual(Array(6).fill("interrupted"));
    for (const { open } of filled) open();
  });

  it("cancels nothing if it is not told which, or an id is unknown", async () => {
    const { runs, fill, statuses } = setUp();
    const { ids, open } = await fill();
    for (const [status, options] of [
      [422, {}],
      [422, { threadId: "t" }],
      [422, { runIds: ids }],
      [404, { threadId: "t", runIds: [...ids, "absent"] }],
    ])
      expect((await refusal(runs.cancelMany(options))).status).toBe(status);
    expect(await statuses()).toEqual(["running", "pending", "pending"]);
    open();
  });
});

describe("runs.delete", () => {
  it("removes a run from the list, and leaves its thread as it was", async () => {
    const { runs, threads, start, server } = setUp();
    const id = await start("pay");
    await runs.join("t", id);
    const before = await threads.getState("t");
    await runs.delete("t", id);
    for (const call of [runs.get("t", id), runs.join("t", id), runs.delete("t", id), collect(runs.joinStream("t", id))])
      expect((await refusal(call)).status).toBe(404);
    expect([await runs.list("t"), await threads.getState("t")]).toEqual([[], before]);
    const stream = await wire(server.connection).listen();
    await stream.ended();
    expect(stream.data("input.requested")).toHaveLength(1);
  });

  it("first cancels a run that has not ended, which needs that action", async () => {
    let mayCancel = false;
    const { runs, fill } = setUp({ authorize: ({ action }) => action !== "run.cancel" || mayCancel });
    const { ids, open } = await fill();
    expect((await refusal(runs.delete("t", ids[1]))).status).toBe(403);
    mayCancel = true;
    for (const id of [ids[1], ids[0]]) await runs.delete("t", id);
    open();
    expect(transcript(await runs.join("t", ids[2]))).toEqual(["human: one two", "ai: You said: one", ...turn("Third")]);
    expect(await runs.list("t")).toHaveLength(1);
  });
});

it("answers a command with the seq that parts its run's events from all earlier ones", async () => {
  const { listen, start } = wire(setUp().server.connection);
  const stream = await listen();
  await start("One");
  await stream.ended();
  const earlier = stream.events.length;
  const { meta } = await start("Two");
  await stream.ended(2);
  expect(stream.events.map(({ seq }) => seq > meta.applied_through_seq)).toEqual(
    stream.events.map((_, i) => i >= earlier),
  );
});
