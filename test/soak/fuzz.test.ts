import { describe, expect, it } from "vitest";
import { fuzz } from "../fuzz/run.js";

describe.each([
  ["records", "damaged"],
  ["files", "invalid_export"],
  ["sync", "invalid_argument"],
  ["values", "damaged"],
] as const)("mutated %s", (target, code) => {
  it.each([2, 3, 4, 5, 6])("give nothing worse than a deliberate refusal (seed %i)", async (seed) => {
    const outcomes = await fuzz(target, seed, 2000);
    expect(Math.min(outcomes.ok, outcomes[code])).toBeGreaterThan(500);
  });
});
