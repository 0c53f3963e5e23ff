import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { simulateSchedules } from "../simulation/schedules.js";
import { callsTo, payments, resultsOf, toolNodeGraph } from "../support/approvals.js";
import { wrapBackend } from "../support/backends.js";
import { expectError } from "../support/checkpoints.js";
import { wire } from "../support/protocol.js";
import { chain, collect, stateOf } from "../support/runs.js";
import { payTool } from "../support/scripted-model.js";
import { clientOf, remote, serve, transcript, userInput } from "../support/server.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const HOUR = 3_600_000;
const wait = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

describe("on a clock", { timeout: 100 * HOUR }, () => {
  useVirtualClock();

  it.each([0, 1, 2, 3])("each firing starts one run, whenever a server dies (seed %i)", async (seed) => {
    expect((await simulateSchedules(seed)).commits).toBeGreaterThan(20);
  });

  it("a thread goes on by its own timer, with the config of its call", async () => {
    const nap = async (config) => (await sleep(config, HOUR), config.configurable.mood);
    const saver = new EdgeSaver(new MemoryBackend());
    const thread = durableThread(chain({ nap }).compile({ checkpointer: saver }), "t");
    await thread.invoke({}, { configurable: { mood: "rested" } });
    await wait(HOUR - 1000);
    expect(await stateOf(thread)).toBe("waiting");
    await wait(2000);
    const { checkpoint } = await saver.getTuple({ configurable: { thread_id: "t" } });
    expect(checkpoint.channel_values.log).toEqual(["rested"]);
  });

  it("a server that starts catches up with no request, and starts the firings that it has missed once", async () => {
    const backend = new MemoryBackend();
    const first = new EdgeSaver(wrapBackend(backend, { close: undefined }));
    const { client } = serve(first);
    await client.threads.create({ threadId: "t" });
    await client.crons.createForThread("t", "agent", { schedule: "0 0 * * *", input: userInput("Hi") });
    await first.close();
    await wait(72 * HOUR);
    const { graph } = serve(new EdgeSaver(backend));
    await wait(100);
    const { values } = await graph.getState({ configurable: { thread_id: "t" } });
    expect(transcript(values)).toEqual(["human: Hi", "ai: You said: Hi"]);
  });

  const newSaver = () => new EdgeSaver(new MemoryBackend());
  const statusesOf = async ({ runs }, threadId = "t") => (await runs.list(threadId)).map(({ status }) => status);
  const LATER = { input: userInput("Hi"), afterSeconds: 60, ifNotExists: "create" };
  const napping = { hook: (point, config) => point === "model" && sleep(config, HOUR) };

  it("a wait keeps its config when a later call is refused", async () => {
    const nap = async (config) => (await sleep(config, HOUR), config.configurable.user);
    const graph = chain({ nap }).compile({ checkpointer: newSaver() });
    const thread = durableThread(graph, "t", { onBusy: "reject" });
    await thread.invoke({}, { configurable: { user: "ann" } });
    await expectError(thread.invoke({}, { configurable: { user: "bob" } }), "thread_busy");
    await wait(2 * HOUR);
    expect((await graph.getState({ configurable: { thread_id: "t" } })).values.log).toEqual(["ann"]);
  });

  it("each server of a saver wakes the runs of its own graphs", async () => {
    const checkpointer = newSaver();
    const { client, errors } = serve(checkpointer, napping);
    agentServer({ other: chain({ a: null }).compile({ checkpointer }) }, { onError: (error) => errors.push(error) });
    await client.runs.create("t", "agent", LATER);
    await wait(2 * HOUR);
    expect([await statusesOf(client), errors]).toEqual([["success"], []]);
  });

  it("a server leaves the wait of a graph that only durableThread has", async () => {
    const backend = wrapBackend(new MemoryBackend(), { close: undefined });
    const builder = chain({ nap: (config) => sleep(config, 60_000) });
    const [first, checkpointer] = [new EdgeSaver(backend), new EdgeSaver(backend)];
    await durableThread(builder.compile({ checkpointer: first }), "t").invoke({});
    await first.close();
    serve(checkpointer);
    await wait(120_000);
    expect(await durableThread(builder.compile({ checkpointer }), "t").recover()).toEqual({ log: ["nap"] });
  });

  it("a timeout rejects even if a deploy has ruled out a rejection", async () => {
    const backend = wrapBackend(new MemoryBackend(), { close: undefined });
    const pay = payTool(() => "paid");
    const open = (options, checkpointer) =>
      durableThread(toolNodeGraph([withApproval(pay, options)]).compile({ checkpointer }), "t");
    const first = new EdgeSaver(backend);
    await open({ timeoutMs: 1000 }, first).invoke(callsTo(payments([5])));
    await first.close();
    await wait(2000);
    const state = await open({ allowedDecisions: ["approve"] }, new EdgeSaver(backend)).recover();
    expect(resultsOf(state)).toEqual([expect.stringContaining("in time")]);
  });

  it("a delayed run starts on a thread that was seeded, or whose interrupt an update has ended", async () => {
    const { client } = serve(newSaver());
    await client.threads.create({ threadId: "seeded", graphId: "agent" });
    await client.threads.updateState("seeded", { values: { messages: [{ type: "system", content: "Be brief." }] } });
    await client.runs.wait("t", "agent", { input: userInput("pay"), ifNotExists: "create" });
    for (const threadId of ["seeded", "t"]) await client.runs.create(threadId, "agent", LATER);
    await wait(120_000);
    await client.threads.updateState("t", { values: null, asNode: "__end__" });
    await wait(1000);
    expect([await statusesOf(client, "seeded"), (await statusesOf(client))[0]]).toEqual([["success"], "success"]);
  });

  it("a firing that is held until long after its cron's end is dropped", async () => {
    const { client } = serve(newSaver());
    await client.runs.wait("t", "agent", { input: userInput("pay"), ifNotExists: "create" });
    const endTime = new Date(Date.now() + 300_000).toISOString();
    await client.crons.createForThread("t", "agent", { input: userInput("Hi"), schedule: "* * * * *", endTime });
    await wait(2 * HOUR);
    await client.runs.wait("t", "agent", { command: { resume: "yes" } });
    await wait(60_000);
    expect(await statusesOf(client)).toHaveLength(2);
  });

  it("a cron whose beforeRun keeps failing holds up no other run", async () => {
    const beforeRun = ({ user }) => (user === "gone" ? Promise.reject(new Error("No such user.")) : undefined);
    const { client, server } = serve(newSaver(), { beforeRun });
    await client.runs.create("t", "agent", { ...LATER, afterSeconds: 120 });
    const { crons } = clientOf({ connection: remote(server, "gone") });
    await crons.createForThread("t", "agent", { input: userInput("Cron"), schedule: "* * * * *" });
    await wait(300_000);
    expect(await statusesOf(client)).toEqual(["success"]);
  });

  it("a run fails if it gets no context when it wakes", async () => {
    let isGone = false;
    const context = () => (isGone ? Promise.reject(new Error("No such user.")) : {});
    const { client } = serve(newSaver(), { ...napping, context });
    await client.runs.create("t", "agent", { ...LATER, afterSeconds: 0 });
    await wait(1000);
    isGone = true;
    await wait(2 * HOUR);
    expect(await statusesOf(client)).toEqual(["error"]);
  });

  it("a server whose store is down at its start catches up later", async () => {
    const backend = wrapBackend(new MemoryBackend(), { close: undefined });
    const first = new EdgeSaver(backend);
    await serve(first).client.runs.create("t", "agent", LATER);
    await first.close();
    const upAt = Date.now() + 30_000;
    const read = (request) => (Date.now() < upAt ? Promise.reject(new Error("Down.")) : backend.read(request));
    const { graph } = serve(new EdgeSaver(wrapBackend(backend, { read })));
    await wait(120_000);
    expect(transcript((await graph.getState({ configurable: { thread_id: "t" } })).values)).toHaveLength(2);
  });

  it("a delayed run is cancelled with its caller, if it has asked for that", async () => {
    const { client } = serve(newSaver());
    const options = { ...LATER, onDisconnect: "cancel", signal: AbortSignal.timeout(1000) };
    await expect(client.runs.wait("t", "agent", options)).rejects.toThrow(/abort|timeout/i);
    await wait(HOUR);
    expect(await statusesOf(client)).toEqual(["interrupted"]);
  });

  it("no frame is about the task that saves a wait's time", async () => {
    const { client } = serve(newSaver(), { hook: (point, config) => point === "model" && sleep(config, 1000) });
    const streamMode = ["values", "updates", "tasks", "events"];
    const frames = await collect(client.runs.stream("t", "agent", { ...LATER, afterSeconds: 0, streamMode }));
    expect(JSON.stringify(frames)).toContain("You said: Hi");
    expect(frames.filter((frame) => JSON.stringify(frame).includes("__wait__"))).toEqual([]);
  });

  it("a stream that opens after an approval's timeout takes the approval back", async () => {
    const builder = toolNodeGraph([
      withApproval(
        payTool(() => "paid"),
        { timeoutMs: 1000 },
      ),
    ]);
    const server = agentServer({ agent: builder.compile({ checkpointer: newSaver() }) });
    const { __interrupt__ } = await clientOf(server).runs.wait("t", "agent", {
      input: callsTo(payments([5])),
      ifNotExists: "create",
    });
    await wait(60_000);
    const stream = await wire(server.connection).listen();
    await stream.ended();
    expect(stream.data("input.answered")).toEqual([{ interrupt_ids: [__interrupt__[0].id] }]);
  });

  it("an open chat shows a delayed run", async () => {
    const { client, server } = serve(new EdgeSaver(new MemoryBackend()));
    await client.runs.create("t", "agent", { input: userInput("Hi"), afterSeconds: 5, ifNotExists: "create" });
    const stream = await wire(server.connection).listen();
    await stream.ended();
    expect(JSON.stringify(stream.events)).toContain("You said: Hi");
  });
});
