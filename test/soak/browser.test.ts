import { runSweeps } from "../suites/sweeps.js";
import { indexedDBHarness } from "../support/indexeddb.js";

runSweeps(indexedDBHarness);
