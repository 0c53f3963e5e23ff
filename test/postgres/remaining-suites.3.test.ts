import { runShareOfRemainingSuites } from "../support/run-suites.js";
import { postgresHarness } from "./harness.js";

runShareOfRemainingSuites(postgresHarness(), 3, 5);
