// Another saver acts between two of a call's round trips.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { expect, it } from "vitest";
import { wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { chain, failureOf, gate, opener, stateOf } from "../support/runs.js";

async function stopAndTalk(thread) {
  await thread.stop();
  await thread.invoke({ log: ["two"] });
  await thread.invoke({ log: ["three"] });
}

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

  it.each([
    ["a stop", (thread) => thread.stop(), ["one", "last", "a"]],
    ["a stop and other turns", stopAndTalk, ["one", "two", "a", "three", "a", "last", "a"]],
  ])("stores input once if the reply to its commit is lost during %s", async (_, meanwhile, log) => {
    const store = await harness.open();
    const runs = [];
    const open = opener(store, chain({ a: () => void runs.push("a") }));
    const backend = wrapBackend(store.backend(), { locks: undefined, notices: undefined });
    const other = open({ onUnfinished: "supersede" }, new EdgeSaver(backend));
    let commits = 0;
    const lossy = wrapBackend(backend, {
      classify: () => "passing",
      async commit(change) {
        const landed = await backend.commit(change);
        if (++commits > 1) return landed;
        await meanwhile(other);
        throw new Error("The reply was lost.");
      },
    });
    const thread = open({ onUnfinished: "supersede" }, new EdgeSaver(lossy));
    expect(await failureOf(thread.invoke({ log: ["one"] }))).toMatchObject({ code: "aborted" });
    expect(await other.invoke({ log: ["last"] })).toEqual({ log });
    expect(runs).toEqual(log.filter((each) => each === "a"));
  });
}
