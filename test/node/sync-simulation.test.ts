import { expect, it } from "vitest";
import { simulateSync } from "../simulation/sync/simulation.js";

const RARE_SEEDS = [
  1052, // A hub loses the version that a copy was made against.
  1133, // A conflict arrives for a thread whose process has died with a run in the queue.
  1167, // Every device adopts a new hub, and the one with an old item comes first.
  1574, // A pass moves a thread on while its old step is being claimed.
  1657, // A device that is behind uploads a thread that has expired on the hub.
];
// SYNC_SEED replays one seed, such as one that failed in the soak.
const seeds = process.env.SYNC_SEED ? [Number(process.env.SYNC_SEED)] : [...Array(15).keys(), ...RARE_SEEDS];

it.each(seeds)("brings three devices level with their hub, and loses nothing (seed %i)", async (seed) => {
  expect((await simulateSync(seed)).at(-1)).toBe("  C: sync ended");
});

it("replays a simulation of sync from its seed", async () => {
  expect(await simulateSync(seeds[0])).toEqual(await simulateSync(seeds[0]));
});
