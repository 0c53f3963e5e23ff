// Loading all suites takes workerd and a browser many seconds, so these are imported without the others.
import { describe } from "vitest";
import { approvalsSuite } from "../suites/approvals.js";
import { backendSuite } from "../suites/backend.js";
import { encryptionSuite } from "../suites/encryption.js";
import { failingStoreSuite } from "../suites/failing-store.js";
import { graphsSuite } from "../suites/graphs.js";
import { integritySuite } from "../suites/integrity.js";
import { officialSuite } from "../suites/official.js";
import { runContextSuite } from "../suites/run-context.js";
import { runStatesSuite } from "../suites/run-states.js";
import { runWatchingSuite } from "../suites/run-watching.js";
import { scopesSuite } from "../suites/scopes.js";
import { sharedStoreSuite } from "../suites/shared-store.js";
import { valuesSuite } from "../suites/values.js";
import type { Harness } from "./harness.js";

/** The suites that `npm test` runs on every adapter. */
export const QUICK = {
  approvalsSuite,
  backendSuite,
  encryptionSuite,
  failingStoreSuite,
  graphsSuite,
  integritySuite,
  officialSuite,
  runContextSuite,
  runStatesSuite,
  runWatchingSuite,
  scopesSuite,
  sharedStoreSuite,
  valuesSuite,
};

export function runQuickSuites(harness: Harness): void {
  for (const [name, suite] of Object.entries(QUICK)) describe(`${harness.name} ${name}`, () => suite(harness));
}
