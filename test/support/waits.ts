// What the tests of waits share.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { waitForEvent } from "langgraph-checkpoint-edge/agent";
import { expect } from "vitest";
import { wrapBackend } from "./backends.js";
import type { Harness } from "./harness.js";
import { CONFIG, opener, PATIENT, stateOf } from "./runs.js";

export const paid = async (config) => `paid ${await waitForEvent<number>(config, "paid")}`;

export async function openGraph(harness: Harness, builder) {
  const store = await harness.open();
  const values = async () => (await builder.compile({ checkpointer: store.saver() }).getState(CONFIG)).values;
  return { store, open: opener(store, builder), values };
}

/** A saver that awaits `then` before it learns of each commit's result. */
export function afterCommits(store, then, overrides = {}): EdgeSaver {
  const backend = store.backend();
  const commit = (change) => backend.commit(change).finally(then);
  return new EdgeSaver(wrapBackend(backend, { commit, ...overrides }));
}

/** Calls `recover` as page loads would, until the thread is idle. */
export const untilIdle = (open) =>
  expect.poll(async () => (await open().recover(), stateOf(open())), { ...PATIENT, interval: 50 }).toBe("idle");
