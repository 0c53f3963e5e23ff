import { describe } from "vitest";
import { damageSuite } from "./damage.js";
import { faultSweepSuite } from "./fault-sweeps.js";

/** The suites that go through every call or every record. They take minutes outside memory, so the soak runs those. */
export function runSweeps(harness) {
  describe(`${harness.name} faultSweepSuite`, () => faultSweepSuite(harness));
  describe(`${harness.name} damageSuite`, () => damageSuite(harness));
}
