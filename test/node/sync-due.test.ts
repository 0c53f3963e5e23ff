// Work that falls due on a device whose thread has gone on elsewhere. Timers are virtual.
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { afterEach, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { threadIds } from "../support/checkpoints.js";
import { gate, THREAD } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";
import { deviceOf, hubOn, OFFLINE, ONLINE } from "../support/sync.js";

const realSetTimeout = setTimeout;
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] }));
afterEach(() => void vi.useRealTimers());

/** Lets the work that needs no timer go on. */
const settle = () => new Promise((resolve) => realSetTimeout(resolve, 50));
const never = () => new Promise(() => {});

const delayed = (client) => client.runs.create(THREAD, "agent", { input: userInput("Remind"), afterSeconds: 60 });
const cron = (client) =>
  client.crons.createForThread(THREAD, "agent", { input: userInput("Remind"), schedule: "* * * * *" });
const wait = (_, graph) => durableThread(graph, THREAD).invoke(userInput("Sleep"));

/** A device that has planned some work and synced. It is behind the hub by a turn and an item, and the work is overdue. */
async function overdue(plan, options = {}) {
  const backend = new MemoryBackend();
  const hub = hubOn(() => new EdgeSaver(backend));
  const device = deviceOf(hub, new EdgeSaver(new MemoryBackend()), options);
  const hook = (point, config) => plan === wait && isWaiting && point === "model" && sleep(config, 60_000);
  let isWaiting = false;
  const { server, client, graph, errors } = serve(device.saver, { hook });
  await durableThread(graph, THREAD).invoke(userInput("Hi"));
  isWaiting = true;
  await plan(client, graph);
  await device.sync();
  await durableThread(serve(hub.saver).graph, THREAD, { onUnfinished: "supersede" }).invoke(userInput("Elsewhere"));
  await new EdgeStore(hub.saver).put(["memory"], "new", {});
  vi.setSystemTime(Date.now() + 61_000);
  onTestFinished(device.client.stop);

  const asked = async () =>
    transcript((await graph.getState({ configurable: { thread_id: THREAD } })).values).flatMap(
      (line) => /^human: (.*)/.exec(line)?.[1] ?? [],
    );
  /** The client's own first pass hangs, as if it had many threads to move. Later requests go through `around`. */
  const start = async (around) => {
    const first = gate();
    device.around = first.pass;
    device.client.start();
    await first.reached;
    device.around = around;
  };
  return { hub, device, graph, server, errors, asked, start };
}

it.each([
  ["a delayed run", delayed, ["Hi", "Elsewhere", "Remind"]],
  ["a cron", cron, ["Hi", "Elsewhere", "Remind"]],
  ["a run whose wait has ended", wait, ["Hi", "Sleep", "Elsewhere"]],
])("brings the thread and the items up to date before %s", async (_, plan, expected) => {
  const { hub, device, server, errors, asked, start } = await overdue(plan);
  await start(ONLINE);
  await server.tick();
  expect([await asked(), errors]).toEqual([expected, []]);
  expect(await new EdgeStore(device.saver).get(["memory"], "new")).not.toBeNull();
  await device.client.stop();
  expect([(await device.sync()).conflicts, await threadIds(hub.saver)]).toEqual([[], [THREAD]]);
});

it("makes no conflict while the client's first pass moves the same thread", async () => {
  const { hub, device, server, asked } = await overdue(delayed);
  device.around = (send) => settle().then(send);
  device.client.start();
  await server.tick();
  await device.sync();
  expect([await asked(), await threadIds(hub.saver)]).toEqual([["Hi", "Elsewhere", "Remind"], [THREAD]]);
});

it.each([
  [false, "waiting"],
  [true, "idle"],
])("with answerOffline %s, leaves a shared wait that ends offline %s", async (answerOffline, state) => {
  const { graph, server, start } = await overdue(wait, { answerOffline });
  await start(OFFLINE);
  await server.tick();
  expect((await durableThread(graph, THREAD).status()).state).toBe(state);
});

it("starts at once when offline", async () => {
  const { server, errors, asked, start } = await overdue(delayed);
  await start(OFFLINE);
  await server.tick();
  expect([await asked(), errors]).toEqual([["Hi", "Remind"], []]);
});

it("waits five seconds for a silent hub", async () => {
  const { server, asked, start } = await overdue(delayed);
  await start(never);
  const ticking = server.tick();
  await settle();
  expect(await asked()).toEqual(["Hi"]);
  vi.advanceTimersByTime(5000);
  await ticking;
  expect(await asked()).toEqual(["Hi", "Remind"]);
});

it("stops waiting when the client is stopped", async () => {
  const { device, server, asked, start } = await overdue(delayed);
  await start(never);
  const ticking = server.tick();
  await settle();
  await device.client.stop();
  await ticking;
  expect(await asked()).toEqual(["Hi", "Remind"]);
});

it("asks no hub once the client is stopped", async () => {
  const { device, server, asked, start } = await overdue(delayed);
  await start(ONLINE);
  await device.client.stop();
  device.requests = [];
  await server.tick();
  expect([await asked(), device.requests]).toEqual([["Hi", "Remind"], []]);
});
