// What the long operations cost on a chat of 2,000 turns, on a store with the limits of D1.
import { RemoveMessage } from "@langchain/core/messages";
import { EdgeSaver, migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { beforeAll, describe, expect, it } from "vitest";
import { SQL_LIMITS } from "../../adapters/sql/table.js";
import { wrapBackend } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { at, exportBytes, put, valuesAt } from "../support/checkpoints.js";
import { fill } from "../support/fill.js";
import { liveBytes } from "../support/heap.js";
import { meteredSaver } from "../support/probes.js";
import { seeded } from "../support/seeded.js";

const TURNS = 2000;
const CHECKPOINTS = 5 * TURNS;

describe("on a thread of 2,000 turns", () => {
  const [store, other] = [new MemoryBackend(), new MemoryBackend()];
  const messages = expectedMessages(TURNS);
  let file;
  beforeAll(async () => {
    await fill(new EdgeSaver(store), messages);
    file = await exportBytes(new EdgeSaver(store), "t");
  }, 600_000);

  const expectWhole = async (backend, threadId) =>
    assertSameMessages((await valuesAt(new EdgeSaver(backend), at(threadId))).messages, messages);

  it("stores as many bytes a turn as at 200 turns, within 10%", async () => {
    const short = new InMemorySaver();
    await fill(short, messages.slice(0, 4 * 200));
    const [early, late] = [(await short.usage("t")).bytes / 200, (await new EdgeSaver(store).usage("t")).bytes / TURNS];
    expect(Math.abs(late / early - 1)).toBeLessThanOrEqual(0.1);
  });

  // Each takes a function that makes a watched saver, and may resolve to a check that runs unwatched.
  const OPERATIONS = {
    usage: async (on) => expect((await on(store).usage("t")).checkpoints).toBe(CHECKPOINTS),
    verify: async (on) => expect((await on(store).verify("t")).ok).toBe(true),
    async exportThread(on) {
      let length = 0;
      for await (const chunk of on(store).exportThread("t")) length += chunk.length;
      expect(length).toBe(file.length);
    },
    async importThread(on) {
      await on(other).importThread(file, { threadId: "imported" });
      return () => expectWhole(other, "imported");
    },
    async copyThread(on) {
      await on(store).copyThread("t", "copy");
      return () => expectWhole(store, "copy");
    },
    async migrate(on) {
      expect((await migrate(on(store), on(other), { threadIds: ["t"] })).checkpoints).toBe(CHECKPOINTS);
      return () => expectWhole(other, "t");
    },
    async pruneThread(on) {
      await new EdgeSaver(other).importThread(file, { threadId: "pruned" });
      expect((await on(other).pruneThread("pruned", { keepLast: 10 })).checkpoints).toBe(CHECKPOINTS - 10);
      return () => expectWhole(other, "pruned");
    },
  };

  it.for(Object.keys(OPERATIONS))("%s stays under 64 MB and 1,000 calls", async (name, { annotate }) => {
    let [calls, start, peak] = [0, 0, 0];
    const watch = <T>(result: T): T => {
      if (calls++ % 6 === 0) peak = Math.max(peak, liveBytes());
      return result;
    };
    // A real store hands out copies. What the operation writes stays on this heap, and is counted too.
    const copyOf = ({ values, scans }) => ({
      values: values.map((value) => value?.slice()),
      scans: scans.map((rows) => rows.map(({ key, value }) => ({ key, value: value.slice() }))),
    });
    const check = await OPERATIONS[name]((backend) => {
      start = liveBytes();
      const read = async (request) => watch(copyOf(await backend.read(request)));
      const commit = async (change) => watch(await backend.commit(change));
      return meteredSaver(wrapBackend(backend, { read, commit }), { limits: SQL_LIMITS }).saver;
    });
    if (typeof check === "function") await check();
    await annotate(`${((peak - start) / 1e6).toFixed(1)} MB, ${calls} calls`);
    expect(peak - start).toBeLessThan(64e6);
    expect(calls).toBeLessThan(1000);
  });
});

it("holds a sliding-window chat of 2,000 turns at a constant size", { timeout: 600_000 }, async ({ annotate }) => {
  const saver = new InMemorySaver({ retention: { keepLast: 10 } });
  const { graph, config, input, read } = chat(saver);
  // Retention prunes every 32 checkpoints, so the size repeats every 32 turns.
  const sizes = [];
  let messages = [];
  for (let turn = 1; turn <= TURNS; turn++) {
    const removals = messages.slice(0, -16).map(({ id }) => new RemoveMessage({ id }));
    ({ messages } = await graph.invoke({ messages: [...removals, ...input(turn).messages] }, config));
    if (turn <= 128 || turn > TURNS - 64) sizes.push((await saver.usage()).bytes);
  }
  const [early, late] = [sizes.slice(64, 128), sizes.slice(128)].map((some) => Math.max(...some));
  await annotate(`${early} bytes at most around turn 100, ${late} around turn 2,000`);
  expect(late).toBeLessThan(1.05 * early);
  assertSameMessages(await read(), expectedMessages(TURNS).slice(-20));
});

it("reads a thread of large items in pages of at most 8 MB", async () => {
  const backend = new MemoryBackend();
  let largest = 0;
  const read = async (request) => {
    const result = await backend.read(request);
    const values = [...result.values, ...result.scans.flat().map(({ value }) => value)];
    largest = Math.max(
      largest,
      values.reduce((sum, value) => sum + (value?.length ?? 0), 0),
    );
    return result;
  };
  // Random, so that nothing is shared or compressed.
  const random = seeded(1);
  const items = Array.from({ length: 600 }, () => random.bytes(30_000));
  await put(new EdgeSaver(backend), at("t"), "c", { items });
  expect((await exportBytes(new EdgeSaver(wrapBackend(backend, { read })), "t")).length).toBeGreaterThan(18e6);
  expect(largest).toBeLessThan(8.5e6);
});
