import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { simulateSchedules } from "../simulation/schedules.js";
import { wrapBackend } from "../support/backends.js";
import { wire } from "../support/protocol.js";
import { chain, stateOf } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";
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

  it("an open chat shows a delayed run", async () => {
    const { client, server } = serve(new EdgeSaver(new MemoryBackend()));
    await client.runs.create("t", "agent", { input: userInput("Hi"), afterSeconds: 5, ifNotExists: "create" });
    const stream = await wire(server.connection).listen();
    await stream.ended();
    expect(JSON.stringify(stream.events)).toContain("You said: Hi");
  });
});
