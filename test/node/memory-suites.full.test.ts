import { memoryHarness } from "../support/memory.js";
import { runRemainingSuites } from "../support/run-suites.js";

runRemainingSuites(memoryHarness);
