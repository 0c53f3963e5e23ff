import { memoryHarness } from "../support/memory.js";
import { runEverydaySuites } from "../support/run-suites.js";
import { useVirtualClock } from "../support/virtual-clock.js";

runEverydaySuites(memoryHarness, useVirtualClock);
