import { describe } from "vitest";
import * as suites from "../suites/index.js";
import type { Harness } from "./harness.js";

/** Runs every shared suite under its export name, so `vitest run -t backendSuite` picks one. */
export function runSuites(harness: Harness): void {
  for (const [name, suite] of Object.entries(suites)) describe(`${harness.name} ${name}`, () => suite(harness));
}
