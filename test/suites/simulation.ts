import { expect, it } from "vitest";
import { simulateMany } from "../simulation/simulation.js";

export function simulationSuite(harness) {
  it("reads as the reference model does, however savers interleave", { timeout: 180_000 }, async () => {
    expect(await simulateMany(harness, { seed: 5, numRuns: 3 })).toBeGreaterThan(100);
  });
}
