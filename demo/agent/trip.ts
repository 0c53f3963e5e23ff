import { z } from "zod";
import { sleep } from "./sleep.js";

/** Slow enough to reload the page in the middle. */
const DAY_MS = 700;

const OUTINGS = [
  "walk the old town",
  "eat through the market",
  "see the best museum",
  "take a boat trip",
  "climb to a viewpoint",
  "ride a train to the coast",
  "do nothing in a park",
];

/** The slow tool. It has no function of its own: the graph does its work, with a checkpoint after each day. */
export const planTrip = {
  name: "plan_trip",
  description: "Plans a trip, one day at a time.",
  schema: z.object({ city: z.string().max(200), days: z.number().int().min(1).max(30) }),
};

export async function planDay(index: number, signal?: AbortSignal): Promise<string> {
  await sleep(DAY_MS, signal);
  return `Day ${index + 1}: ${OUTINGS[index % OUTINGS.length]}`;
}
