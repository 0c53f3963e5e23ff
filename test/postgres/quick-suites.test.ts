import { runQuickSuites } from "../support/quick-suites.js";
import { postgresHarness } from "./harness.js";

runQuickSuites(postgresHarness());
