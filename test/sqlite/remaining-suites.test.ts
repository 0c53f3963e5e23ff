import { runRemainingSuites } from "../support/run-suites.js";
import { sqliteHarness } from "./harness.js";

runRemainingSuites(sqliteHarness);
