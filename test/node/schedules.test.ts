import { MessagesValue, START, StateGraph, StateSchema, UntrackedValue } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, sleep, waitForEvent } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { simulateSchedules } from "../simulation/schedules.js";
import { callsTo, payments, resultsOf, toolNodeGraph } from "../support/approvals.js";
import { allRows, wrapBackend } from "../support/backends.js";
import { expectError } from "../support/checkpoints.js";
import { meteredSaver, SMALL_LIMITS } from "../support/probes.js";
import { wire } from "../support/protocol.js";
import { chain, collect, Log, stateOf } from "../support/runs.js";
import { payTool } from "../support/scripted-model.js";
import { clientOf, refusal, remote, serve, transcript, userInput } from "../support/server.js";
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

  it("a search of crons passes over the keys of a thread's events", async () => {
    const backend = new MemoryBackend();
    const { saver, meter } = meteredSaver(backend);
    const { client, server } = serve(saver);
    for (const threadId of ["t", "u"]) {
      await client.threads.create({ threadId });
      await client.crons.createForThread(threadId, "agent", { schedule: "0 0 1 1 *", input: userInput("Hi") });
    }
    for (let i = 0; i < 240; i++) await server.sendEvent("t", "paid", i, { idempotencyKey: `key ${i % 120}` });
    expect((await allRows(backend)).filter(({ key }) => key.startsWith("j t e "))).toHaveLength(120);
    meter.rowsRead = 0;
    expect(await client.crons.count()).toBe(2);
    expect(meter.rowsRead).toBeLessThan(120);
  });

  it("a wait ends its node, also in a race with a timer that is made after it has begun", async () => {
    const node = async (config) => {
      const paid = waitForEvent(config, "paid");
      await wait(10);
      return Promise.race([paid, wait(10)]);
    };
    const graph = chain({ node }).compile({ checkpointer: newSaver() });
    const thread = durableThread(graph, "t");
    await thread.invoke({});
    expect((await thread.status()).state).toBe("waiting");
    await thread.sendEvent("paid", "Paid.");
    expect((await graph.getState({ configurable: { thread_id: "t" } })).values.log).toEqual(["Paid."]);
  });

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

  it("the run of a user who may only answer goes on after a sleep", async () => {
    const { server, client } = serve(newSaver(), {
      hook: (point, config) => point === "Result:" && sleep(config, HOUR),
      authorize: ({ user, action }) => user !== "judge" || action === "run.answer",
    });
    await client.runs.wait("t", "agent", { input: userInput("pay"), ifNotExists: "create" });
    await clientOf({ connection: remote(server, "judge") }).runs.create("t", "agent", { command: { resume: "yes" } });
    await wait(1000);
    expect(await statusesOf(client)).toEqual(["running", "success"]);
    await wait(2 * HOUR);
    expect(await statusesOf(client)).toEqual(["success", "success"]);
  });

  it("a stateless run fails at a wait that only an event could end", async () => {
    const run = (timeoutMs) => {
      const hook = (point, config) => point === "model" && waitForEvent(config, "paid", { timeoutMs });
      const { server } = serve(newSaver(), { hook });
      return clientOf({ connection: remote(server) }).runs.wait(null, "agent", { input: userInput("Hi") });
    };
    await expect(run(undefined)).rejects.toThrow("No event can reach a stateless run");
    expect(transcript(await run(1000))).toHaveLength(2);
  });

  it("a run that starts later cannot set an untracked field", async () => {
    const backend = new MemoryBackend();
    const agent = new StateGraph(new StateSchema({ messages: MessagesValue, token: new UntrackedValue() }))
      .addNode("work", () => ({}))
      .addEdge(START, "work")
      .compile({ checkpointer: new EdgeSaver(backend) });
    const { runs, crons } = clientOf(agentServer({ agent }));
    const cron = { schedule: "0 0 * * *", input: userInput("Hi") };
    const { cron_id } = await crons.create("agent", cron);
    const before = await allRows(backend);
    const input = { ...userInput("Hi"), token: "secret" };
    for (const call of [
      () => runs.create("t", "agent", { ...LATER, input }),
      () => runs.create("t", "agent", { ...LATER, input: undefined, command: { update: input } }),
      () => runs.create("t", "agent", { ...LATER, input: undefined, command: { goto: { node: "work", input } } }),
      () => crons.create("agent", { ...cron, input }),
      () => crons.update(cron_id, { input }),
    ])
      expect(await refusal(call())).toMatchObject({ status: 422, message: expect.stringContaining('"token"') });
    expect(await allRows(backend)).toEqual(before);
  });

  it("more events than fit one commit are used, and given back", async () => {
    const { saver } = meteredSaver(new MemoryBackend(), { limits: { ...SMALL_LIMITS, batchRows: 32 } });
    const builder = new StateGraph(Log);
    const names = ["a", "b", "c", "d", "e", "f"];
    for (const name of names) {
      const node = async (_, config) => ({ log: [(await waitForEvent<string>(config, name))[0]] });
      builder.addNode(name, node).addEdge(START, name);
    }
    builder.addNode("last", (_, config) => sleep(config, HOUR).then(() => ({}))).addEdge(names, "last");
    const agent = builder.compile({ checkpointer: saver });
    const server = agentServer({ agent });
    const { runs, threads } = clientOf(server);
    await threads.create({ threadId: "t" });
    for (const name of names) await server.sendEvent("t", name, name.repeat(3500));
    for (const _ of [1, 2]) {
      await runs.create("t", "agent", { input: {}, multitaskStrategy: "rollback" });
      await wait(1000);
      expect((await threads.getState("t")).values.log).toEqual(names);
    }
  });

  it.each([null, "t"])("a tick on D1 starts only the crons that it has queries for (thread %s)", async (threadId) => {
    vi.stubGlobal("navigator", { userAgent: "Cloudflare-Workers" });
    onTestFinished(() => void vi.unstubAllGlobals());
    const database = new MemoryBackend();
    let started = 0;
    const request = () => {
      const quota = { limit: 50, used: 0 };
      const query = (name) => async (argument) => {
        if (++quota.used > quota.limit) throw new Error("Too many API requests by single worker invocation.");
        return database[name](argument);
      };
      const backend = { limits: database.limits, quota, read: query("read"), commit: query("commit") };
      return serve(new EdgeSaver(backend), { hook: (point) => point === "model" && started++ });
    };
    await request().client.threads.create({ threadId: "t" });
    const cron = { schedule: `0 ${new Date(Date.now() + 2 * HOUR).getUTCHours()} * * *`, input: userInput("Hi") };
    for (let i = 0; i < 6; i++) {
      const { crons } = request().client;
      await (threadId ? crons.createForThread(threadId, "agent", cron) : crons.create("agent", cron));
    }
    await wait(3 * HOUR);
    for (let ticks = 0; ticks < 6; ticks++) {
      const { server, errors } = request();
      await server.tick();
      expect(errors).toEqual([]);
    }
    expect(started).toBe(6);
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
