import { indexedDBHarness } from "../support/indexeddb.js";
import { runRemainingSuitesOf } from "../support/run-suites.js";

runRemainingSuitesOf(indexedDBHarness, "runs");
