import { describe } from "vitest";
import * as suites from "../suites/index.js";
import type { Harness } from "./harness.js";

const SUITES = new Map(Object.entries(suites));
const ALL = [...SUITES.keys()];

/** The suites that `npm test` runs on every adapter. The others run in memory there, and elsewhere in `test:full`. */
const QUICK = [
  "approvalsSuite",
  "backendSuite",
  "coordinationSuite",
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

/** Each suite runs under its export name, so `vitest run -t backendSuite` picks one. */
function run(harness: Harness, names: string[]): void {
  for (const name of names) {
    const suite = SUITES.get(name);
    if (!suite) throw new Error(`test/suites/index.ts does not export ${name}.`);
    describe(`${harness.name} ${name}`, () => suite(harness));
  }
}

export function runSuites(harness: Harness): void {
  run(harness, ALL);
}

export function runQuickSuites(harness: Harness): void {
  run(harness, QUICK);
}

export function runRemainingSuites(harness: Harness): void {
  const remaining = ALL.filter((name) => !QUICK.includes(name));
  run(harness, remaining);
}
