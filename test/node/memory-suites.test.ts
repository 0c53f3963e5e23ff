import { memoryHarness } from "../support/memory.js";
import { runSuites } from "../support/run-suites.js";

runSuites(memoryHarness);
