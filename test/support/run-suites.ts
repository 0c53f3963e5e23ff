import { describe } from "vitest";
import * as suites from "../suites/index.js";
import type { Harness } from "./harness.js";

const SUITES = new Map(Object.entries(suites));
const ALL = [...SUITES.keys()];

/** The suites that `npm test` runs on every adapter. */
const QUICK = [
  "approvalsSuite",
  "backendSuite",
  "encryptionSuite",
  "failingStoreSuite",
  "graphsSuite",
  "integritySuite",
  "officialSuite",
  "runContextSuite",
  "runStatesSuite",
  "runWatchingSuite",
  "scopesSuite",
  "sharedStoreSuite",
  "valuesSuite",
];

/** The suites that `npm test` leaves out even in memory, since they wait for timers or try every point of a crash. */
const SLOW = [
  "budgetSuite",
  "prioritySuite",
  "runBackgroundAgentsSuite",
  "runBackgroundFaultsSuite",
  "runBackgroundSuite",
  "runCrashesSuite",
  "runRetrySuite",
  "serverCrashesSuite",
  "serverHookSuite",
  "serverStrategiesSuite",
  "storeSuite",
  "syncFaultsSuite",
  "threadListSuite",
];

/** A test that crashes a run at every commit takes ten seconds in memory, and several times that on a real store. */
const optionsOf = (name: string) => (SLOW.includes(name) ? { timeout: 300_000 } : {});

/** Each suite runs under its export name, so `vitest run -t backendSuite` picks one. */
function run(harness: Harness, names: string[]): void {
  const unknown = [...QUICK, ...SLOW].find((name) => !SUITES.has(name));
  if (unknown) throw new Error(`test/suites/index.ts does not export ${unknown}.`);
  for (const [name, suite] of SUITES) {
    if (names.includes(name)) describe(`${harness.name} ${name}`, optionsOf(name), () => suite(harness));
  }
}

/** What `npm test` runs on an adapter: in memory all but the slow suites, and elsewhere the quick ones. */
function isEveryday(harness: Harness, name: string): boolean {
  return harness.name === "memory" ? !SLOW.includes(name) : QUICK.includes(name);
}

export function runQuickSuites(harness: Harness): void {
  const quick = ALL.filter((name) => isEveryday(harness, name));
  run(harness, quick);
}

export function runRemainingSuites(harness: Harness): void {
  const remaining = ALL.filter((name) => !isEveryday(harness, name));
  run(harness, remaining);
}
