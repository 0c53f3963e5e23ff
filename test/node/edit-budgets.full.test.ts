// Storage grows with the size of an edit, and not with the size of the value that is edited.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { concatBytes } from "../../src/base/bytes.js";
import { TEXTS } from "../support/edits.js";
import { editFile, measureDeepAgent } from "../support/file-editing.js";
import { prose, randomFor } from "../support/prose.js";

const times = (length, make) => Array.from({ length }, make);
const flips = (random, length, odds = 2) => times(length, () => random.below(odds) === 0);

/** The value at first, and one step of its growth. */
const GROWTH = {
  "a string that gains 200 bytes": ["", (random, old) => old + prose(random, 200)],
  "a string that is prepended to": ["", (random, old) => prose(random, 200) + old],
  "a log of three lines": ["", (random, old) => old + TEXTS["three lines in any order"](random, 200)],
  "a byte array that gains 200 bytes": [new Uint8Array(), (random, old) => concatBytes([old, random.bytes(200)])],
  "booleans that are prepended to": [[], (random, old) => [...flips(random, 10), ...old]],
  "mostly false booleans that are prepended to": [[], (random, old) => [...flips(random, 10, 50), ...old]],
  "equal items that are prepended to": [[], (_, old) => [...times(10, () => 0), ...old]],
  "two long items in any order": [[], (random, old) => [random.pick(["a", "b"]).repeat(60), ...old]],
};

describe("storage", { timeout: 300_000 }, () => {
  it("is at most 2 MB after 500 edits of a 100 kB file, with a new saver for each", async () => {
    const backend = new MemoryBackend();
    await editFile(() => new EdgeSaver(backend));
    expect((await new EdgeSaver(backend).usage()).bytes).toBeLessThanOrEqual(2_000_000);
  });

  it("grows by at most 5 kB more than for a plain turn when deepagents edits a line of a 47 kB file", async () => {
    const { edit, plain } = await measureDeepAgent();
    expect(edit - plain).toBeLessThanOrEqual(5000);
  });

  it.each(Object.entries(GROWTH))(
    "is at most 13 times as large after 10 times the steps: %s",
    async (_, [first, grow]) => {
      const random = randomFor(1);
      const saver = new InMemorySaver();
      const config = { configurable: { thread_id: "t" }, durability: "sync" };
      let [steps, limit, expected] = [0, 0, first];
      const graph = new StateGraph(Annotation.Root({ value: Annotation }))
        .addNode("grow", () => {
          steps++;
          expected = grow(random, expected);
          return { value: expected };
        })
        .addEdge(START, "grow")
        .addConditionalEdges("grow", () => (steps < limit ? ["grow"] : []))
        .compile({ checkpointer: saver });
      const sizes = [];
      for (limit of [100, 1000]) {
        await graph.invoke({}, { ...config, recursionLimit: limit + 1 });
        sizes.push((await saver.usage()).bytes);
      }
      await saver.close();
      expect((await graph.getState(config)).values.value).toEqual(expected);
      expect(sizes[1] / sizes[0]).toBeLessThanOrEqual(13);
    },
  );
});
