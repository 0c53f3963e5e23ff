import { indexedDBHarness } from "../support/indexeddb.js";
import { runRemainingSuites } from "../support/run-suites.js";

runRemainingSuites(indexedDBHarness);
