import { expect, inject, it } from "vitest";
import { simulateMany } from "../simulation/simulation.js";
import { memoryHarness } from "../support/memory.js";

const { firstSeed, operations }: Record<string, number> = inject("simulation");

it(`plays ${operations} operations from seed ${firstSeed} on`, async () => {
  let played = 0;
  let seed = firstSeed;
  while (played < operations) {
    played += await simulateMany(memoryHarness, { seed: seed++, numRuns: 100, virtualTimers: true });
    console.log(`Seeds ${firstSeed} to ${seed - 1}: ${played} operations`);
  }
  expect(played).toBeGreaterThanOrEqual(operations);
});
