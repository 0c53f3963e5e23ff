import { EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread, sleep } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { simulateSchedules } from "../simulation/schedules.js";
import { allKeys, wrapBackend } from "../support/backends.js";
import { chain } from "../support/runs.js";
import { serve, userInput } from "../support/server.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const range = (count: number) => [...Array(count).keys()];

describe("each firing starts one run", { timeout: 100 * 3_600_000 }, () => {
  useVirtualClock();

  it.each(range(12).map((i) => i + 4))("whenever a server dies (seed %i)", async (seed) => {
    expect((await simulateSchedules(seed)).commits).toBeGreaterThan(20);
  });

  it.each(range(40).map((i) => i + 1))("if a server dies at commit %i", async (at) => {
    expect((await simulateSchedules(at % 2, at)).commits).toBeGreaterThanOrEqual(at);
  });
});

it("finds that nothing is due among 10,000 waiting threads in at most 10 rows", { timeout: 900_000 }, async () => {
  const backend = new MemoryBackend();
  const builder = chain({ nap: (config) => sleep(config, 86_400_000) });
  for (const options of [{}, { scope: "ann" }, { scope: "bob" }, { scope: "cy" }]) {
    const saver = new EdgeSaver(wrapBackend(backend, { close: undefined }), options);
    const graph = builder.compile({ checkpointer: saver });
    for (const i of range(2500)) await durableThread(graph, `t${i}`).invoke({});
    await saver.close();
  }
  let rows = 0;
  const read = async (request) => {
    const found = await backend.read(request);
    rows += request.keys.length + found.scans.flat().length;
    return found;
  };
  const saver = new EdgeSaver(wrapBackend(backend, { read }));
  await serve(saver).server.tick();
  await saver.close();
  expect((await allKeys(backend)).filter((key) => /^u /i.test(key))).toHaveLength(10_000);
  expect(rows).toBeGreaterThan(0);
  expect(rows).toBeLessThanOrEqual(10);
});

it("stores no row of time for a chat that uses none", async () => {
  const backend = new MemoryBackend();
  await serve(new EdgeSaver(backend)).client.runs.wait("t", "agent", {
    input: userInput("pay"),
    ifNotExists: "create",
  });
  expect((await allKeys(backend)).filter((key) => /^[jquw] /.test(key))).toEqual([]);
});
