// Another saver acts between two of a call's round trips.
import { expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { chain, gate, opener, stateOf } from "../support/runs.js";

export function runRacesSuite(harness: Harness): void {
  it("finds no damage when the run that its cache knows of has since ended", async () => {
    const store = await harness.open();
    const node = gate();
    const open = opener(store, chain({ a: node.pass }));
    const stale = open();
    const stopped = stale.invoke({ log: ["one"] }).catch(() => {});
    await node.reached;
    await stale.stop();
    await stopped;
    node.open();
    await open().resume();
    expect(await stateOf(stale)).toBe("idle");
  });
}
