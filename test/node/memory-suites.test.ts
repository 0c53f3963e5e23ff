import { memoryHarness } from "../support/memory.js";
import { runQuickSuites } from "../support/run-suites.js";

runQuickSuites(memoryHarness);
