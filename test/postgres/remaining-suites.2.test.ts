import { runShareOfRemainingSuites } from "../support/run-suites.js";
import { postgresHarness } from "./harness.js";

runShareOfRemainingSuites(postgresHarness(), 2, 5);
