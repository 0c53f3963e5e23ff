import { expect, it } from "vitest";
import { simulateSync } from "../simulation/sync/simulation.js";

const RARE_SEEDS = [
  33, // A prune must trim a blob that a kept value slices.
  1668, // A device resumes a step that the hub has also run, and has pruned the history of.
  2045, // One pass finishes a download while another checks a part of it.
  2448, // A prune removes the checkpoint that a fork is about to read.
  2751, // Two devices have one version, and one renames it.
];
// SYNC_SEED replays one seed, such as one that failed in the soak.
const seeds = process.env.SYNC_SEED ? [Number(process.env.SYNC_SEED)] : [...Array(12).keys(), ...RARE_SEEDS];

it.each(seeds)("brings three devices level with their hub, and loses nothing (seed %i)", async (seed) => {
  expect((await simulateSync(seed)).at(-1)).toBe("  C: sync ended");
});

it("replays a simulation of sync from its seed", async () => {
  expect(await simulateSync(seeds[0])).toEqual(await simulateSync(seeds[0]));
});
