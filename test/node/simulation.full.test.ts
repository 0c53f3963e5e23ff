import { expect, it } from "vitest";
import { simulateMany } from "../simulation/simulation.js";
import { memoryHarness } from "../support/memory.js";

it.each([2, 3, 4])("reads as the reference model does, however savers interleave (seed %i)", async (seed) => {
  expect(await simulateMany(memoryHarness, { seed, numRuns: 20, virtualTimers: true })).toBeGreaterThan(1000);
});
