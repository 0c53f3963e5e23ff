import { runQuickSuites } from "../support/quick-suites.js";
import { sqliteHarness } from "./harness.js";

runQuickSuites(sqliteHarness);
