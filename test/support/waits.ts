// What the tests of waits share.
import { waitForEvent } from "langgraph-checkpoint-edge/agent";
import { expect } from "vitest";
import type { Harness } from "./harness.js";
import { CONFIG, opener, PATIENT, stateOf } from "./runs.js";

export const paid = async (config) => `paid ${await waitForEvent<number>(config, "paid")}`;

export async function openGraph(harness: Harness, builder) {
  const store = await harness.open();
  const values = async () => (await builder.compile({ checkpointer: store.saver() }).getState(CONFIG)).values;
  return { store, open: opener(store, builder), values };
}

/** Calls `recover` as page loads would, until the thread is idle. */
export const untilIdle = (open) =>
  expect.poll(async () => (await open().recover(), stateOf(open())), { ...PATIENT, interval: 50 }).toBe("idle");
