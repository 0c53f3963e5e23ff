import { indexedDBHarness } from "../support/indexeddb.js";
import { runQuickSuites } from "../support/quick-suites.js";

runQuickSuites(indexedDBHarness);
