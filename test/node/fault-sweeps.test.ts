import { faultSweepSuite } from "../suites/fault-sweeps.js";
import { memoryHarness } from "../support/memory.js";

// The soak runs them on the other adapters, where they take minutes.
faultSweepSuite(memoryHarness);
