import { expect, it } from "vitest";
import { simulateSync } from "../simulation/sync/simulation.js";

/** In this seed, one pass finishes a download while another checks a part of it. */
const OVERLAPPING_PASSES = 2045;
// SYNC_SEED replays one seed, such as one that failed in the soak.
const seeds = process.env.SYNC_SEED ? [Number(process.env.SYNC_SEED)] : [...Array(12).keys(), OVERLAPPING_PASSES];

it.each(seeds)("brings three devices level with their hub, and loses nothing (seed %i)", async (seed) => {
  expect((await simulateSync(seed)).at(-1)).toBe("  C: sync ended");
});

it("replays a simulation of sync from its seed", async () => {
  expect(await simulateSync(seeds[0])).toEqual(await simulateSync(seeds[0]));
});
