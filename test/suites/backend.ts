import { backendConformance } from "langgraph-checkpoint-edge/testing";
import { expect, it } from "vitest";
import type { Harness } from "../support/harness.js";

/** The published suite, which passes a backend without locks or notices, and a check of which ones have them. */
export function backendSuite(harness: Harness): void {
  for (const { name, run } of backendConformance(() => harness.create())) it(name, run);

  it("has locks and notices unless its users share no memory, and steals locks only among tabs", async () => {
    const { locks, notices, limits } = (await harness.open()).backend();
    const shared = !/^(D1|SQLite|Postgres)/.test(harness.name);
    expect([!!locks, !!notices, !!locks?.steal]).toEqual([shared, shared, harness.name.startsWith("IndexedDB")]);
    // Smaller limits would get shorter keys and batches from the suite.
    expect(limits.batchRows).toBeGreaterThanOrEqual(1000);
    expect(limits.valueBytes).toBeGreaterThanOrEqual(60_000);
  });
}
