import { describe } from "vitest";
import * as suites from "../suites/index.js";
import type { Harness } from "./harness.js";
import { QUICK } from "./quick-suites.js";

const SUITES = new Map(Object.entries(suites));
const ALL = [...SUITES.keys()];

/** The suites that `npm test` leaves out even in memory. */
const FULL_ONLY = ["budgetSuite", "prioritySuite", "storeSuite", "syncFaultsSuite", "threadListSuite"];

/** The suites that wait for timers or try every point of a crash. */
const SLOW = [
  ...FULL_ONLY,
  "runBackgroundAgentsSuite",
  "runBackgroundFaultsSuite",
  "runBackgroundSuite",
  "runCrashesSuite",
  "runRemovalSuite",
  "runRetrySuite",
  "serverCrashesSuite",
  "serverEndsSuite",
  "serverHookSuite",
  "serverStrategiesSuite",
];

/** The suites of what stands on the storage core. In memory they run on a virtual clock. */
const OF_RUNS = /^(run|server|sync)/;

/** A test that crashes a run at every commit takes ten seconds in memory, and several times that on a real store. */
const optionsOf = (name: string) => (SLOW.includes(name) ? { timeout: 300_000 } : {});

/** Each suite runs under its export name, so `vitest run -t backendSuite` picks one. */
function run(harness: Harness, names: string[], useVirtualClock?: () => void): void {
  const unknown = [...Object.keys(QUICK), ...SLOW].find((name) => !SUITES.has(name));
  if (unknown) throw new Error(`test/suites/index.ts does not export ${unknown}.`);
  for (const [name, suite] of SUITES) {
    if (!names.includes(name)) continue;
    describe(`${harness.name} ${name}`, optionsOf(name), () => {
      if (OF_RUNS.test(name)) useVirtualClock?.();
      suite(harness);
    });
  }
}

/** What `npm test` runs on an adapter: in memory nearly all suites, and elsewhere the quick ones. */
function isEveryday(harness: Harness, name: string): boolean {
  return harness.name === "memory" ? !FULL_ONLY.includes(name) : name in QUICK;
}

/** The caller passes the clock, since only Node can load it. */
export function runEverydaySuites(harness: Harness, useVirtualClock?: () => void): void {
  const everyday = ALL.filter((name) => isEveryday(harness, name));
  run(harness, everyday, useVirtualClock);
}

export function runRemainingSuites(harness: Harness, useVirtualClock?: () => void): void {
  const remaining = ALL.filter((name) => !isEveryday(harness, name));
  run(harness, remaining, useVirtualClock);
}

export function runSuitesOfRuns(harness: Harness, useVirtualClock: () => void): void {
  const own = ALL.filter((name) => OF_RUNS.test(name));
  run(harness, own, useVirtualClock);
}

/** Either those of storage, or those of runs, the server and sync. */
export function runRemainingSuitesOf(harness: Harness, part: "storage" | "runs"): void {
  const own = ALL.filter((name) => !isEveryday(harness, name) && OF_RUNS.test(name) === (part === "runs"));
  run(harness, own);
}

/** One of `shares` parts of them, counted from 1, for files that wait for their timers side by side. */
export function runShareOfRemainingSuites(harness: Harness, share: number, shares: number): void {
  const remaining = ALL.filter((name) => !isEveryday(harness, name));
  const own = remaining.filter((_, i) => i % shares === share - 1);
  run(harness, own);
}
