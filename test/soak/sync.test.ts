import { expect, inject, it } from "vitest";
import { OPERATIONS_PER_SEED, simulateSync } from "../simulation/sync/simulation.js";

const { firstSeed, operations }: Record<string, number> = inject("sync");

it(`plays ${operations} operations on a hub and three devices from seed ${firstSeed} on`, async () => {
  const failed: number[] = [];
  for (let count = 1; count <= Math.ceil(operations / OPERATIONS_PER_SEED); count++) {
    const seed = firstSeed + count - 1;
    await simulateSync(seed).catch((error) => {
      failed.push(seed);
      console.log(error.message);
    });
    if (count % 200 === 0) console.log(`Seeds ${firstSeed} to ${seed}: ${count * OPERATIONS_PER_SEED} operations`);
  }
  expect(failed).toEqual([]);
});
