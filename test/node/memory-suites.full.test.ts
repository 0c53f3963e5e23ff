import { memoryHarness } from "../support/memory.js";
import { runRemainingSuites } from "../support/run-suites.js";
import { useVirtualClock } from "../support/virtual-clock.js";

runRemainingSuites(memoryHarness, useVirtualClock);
