import { MemorySaver } from "@langchain/langgraph/web";
import { migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { at, expectError, exportBytes, putChain, threadIds, valuesAt } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { meteredSaver, rowsOf, SMALL_LIMITS } from "../support/probes.js";

async function filled(saver) {
  for (const id of ["a", "b"]) await putChain(saver, id, 3);
  return saver;
}

const OPERATIONS = {
  pruneThread: (saver, options) => saver.pruneThread("t", { keepLast: 1, ...options }),
  copyThread: (saver, options) => saver.copyThread("t", "copy", options),
  exportThread: (saver, options) => exportBytes(saver, "t", options),
  importThread: (saver, options) => saver.importThread(saver.exportThread("t"), { threadId: "copy", ...options }),
  verify: (saver, options) => saver.verify("t", options),
  "usage of a thread": (saver, options) => saver.usage("t", options),
  "usage of the store": (saver, options) => saver.usage(undefined, options),
  deleteIdleThreads: (saver, options) => saver.deleteIdleThreads({ idleMs: 0, ...options }),
  "migrate from MemorySaver": async (saver, options) => migrate(await filled(new MemorySaver()), saver, options),
  "migrate from InMemorySaver": async (saver, options) => migrate(await filled(new InMemorySaver()), saver, options),
};

export function longOperationsSuite(harness: Harness): void {
  describe.each(Object.keys(OPERATIONS))("%s", (name) => {
    it("stops when it is aborted, and reports progress when it is run again", async () => {
      const store = await harness.open();
      const { saver } = meteredSaver(store.backend(), { limits: SMALL_LIMITS });
      for (const id of ["u", "v", "w", "x", "y"]) await saver.updateThread(id, {});
      const { items } = await putChain(saver, "t", 2, { itemLength: 5000 });
      const before = await rowsOf(store);
      const reason = new Error("enough");
      const early = await expectError(OPERATIONS[name](saver, { signal: AbortSignal.abort(reason) }), "aborted");
      expect(early.cause).toBe(reason);
      expect(await rowsOf(store)).toEqual(before);

      const controller = new AbortController();
      let reports = 0;
      const abort = () => {
        reports++;
        controller.abort();
      };
      await expectError(OPERATIONS[name](saver, { signal: controller.signal, onProgress: abort }), "aborted");
      expect(reports).toBe(1);
      expect(await valuesAt(store.saver(), at("t"))).toEqual({ items });
      expect(await threadIds(saver)).not.toContain("copy");

      const counts = [];
      await OPERATIONS[name](saver, { onProgress: ({ done }) => counts.push(done) });
      expect(counts.length).toBeGreaterThan(1);
      expect(counts).toEqual([...new Set(counts)].sort((a, b) => a - b));
    });
  });

  it("aborts an import whose stream has stalled, and cancels the stream", async () => {
    const saver = (await harness.open()).saver();
    const controller = new AbortController();
    let cancelled = false;
    const source = {
      pull: () => controller.abort(),
      cancel() {
        cancelled = true;
      },
    };
    const stream = new ReadableStream(source, { highWaterMark: 0 });
    await expectError(saver.importThread(stream, { signal: controller.signal }), "aborted");
    expect(cancelled).toBe(true);
  });

  it("aborts a listing of threads that no thread passes", async () => {
    const saver = await filled((await harness.open()).saver());
    await expectError(threadIds(saver, { filter: { owner: "nobody" }, signal: AbortSignal.abort() }), "aborted");
  });
}
