import { indexedDBHarness } from "../support/indexeddb.js";
import { runSuites } from "../support/run-suites.js";

runSuites(indexedDBHarness);
