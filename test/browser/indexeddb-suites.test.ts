import { indexedDBHarness } from "../support/indexeddb.js";
import { runQuickSuites } from "../support/run-suites.js";

runQuickSuites(indexedDBHarness);
