import { deltaChannelHistoryTests, specTest } from "@langchain/langgraph-checkpoint-validation";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { allKeys, commit } from "../support/backends.js";
import { notebook } from "../support/notes.js";
import { seeded } from "../support/seeded.js";

describe("InMemorySaver", () => {
  const initializer = { checkpointerName: "InMemorySaver", createCheckpointer: () => new InMemorySaver() };
  specTest(initializer);
  deltaChannelHistoryTests(initializer);

  it("shares nothing with another instance", async () => {
    await notebook(new InMemorySaver()).add("a");
    expect(await notebook(new InMemorySaver()).add("b")).toEqual(["b"]);
  });
});

describe("MemoryBackend", () => {
  it("keeps its order through thousands of puts and range deletes", async () => {
    const backend = new MemoryBackend();
    const { below } = seeded(1);
    const key = (number) => String(number).padStart(6, "0");
    let model: string[] = [];
    for (let round = 0; round < 60; round++) {
      const from = below(20_000);
      const range = { start: key(from), end: key(from + 1 + below(6000)) };
      const added = [...new Set(Array.from({ length: 1000 }, () => key(below(20_000))))];
      const puts = added.map((key) => ({ key, value: new Uint8Array() }));
      await commit(backend, { deleteRanges: [range], puts });
      model = [...new Set([...model.filter((key) => key < range.start || key >= range.end), ...added])].sort();
      expect(await allKeys(backend)).toEqual(model);

      const scan = { start: key(below(10_000)), end: key(10_000 + below(10_000)), limit: 1 + below(2000) };
      const inRange = model.filter((key) => key >= scan.start && key < scan.end);
      const { scans } = await backend.read({ keys: [], scans: [scan, { ...scan, reverse: true }] });
      expect(scans.map((rows) => rows.map(({ key }) => key))).toEqual([
        inRange.slice(0, scan.limit),
        inRange.toReversed().slice(0, scan.limit),
      ]);
    }
  });
});
