import { runQuickSuites } from "../support/run-suites.js";
import { sqliteHarness } from "./harness.js";

runQuickSuites(sqliteHarness);
