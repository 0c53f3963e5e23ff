import { runSweeps } from "../suites/sweeps.js";
import { memoryHarness } from "../support/memory.js";

runSweeps(memoryHarness);
