import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { allKeys, wrapBackend } from "../support/backends.js";

it("commits more rows at once than a function takes arguments", async () => {
  const backend = new MemoryBackend();
  const limits = { ...backend.limits, batchRows: 1e9, batchBytes: 1e9 };
  const { threads } = coreOf(new EdgeSaver(wrapBackend(backend, { limits })), "saver");
  const keys = Array.from({ length: 150_000 }, (_, i) => `t ${i} `);
  await threads.mutate("t", (tx) => keys.forEach((key) => tx.put(key, [])));
  expect((await allKeys(backend)).length).toBeGreaterThan(keys.length);
  await threads.mutate("t", (tx) => keys.forEach((key) => tx.delete(key)));
  expect(await allKeys(backend)).toHaveLength(4);
});
