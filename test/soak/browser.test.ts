import { faultSweepSuite } from "../suites/fault-sweeps.js";
import { indexedDBHarness } from "../support/indexeddb.js";

faultSweepSuite(indexedDBHarness);
