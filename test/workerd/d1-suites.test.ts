import { d1Harness } from "../support/cloudflare.js";
import { runQuickSuites } from "../support/run-suites.js";

runQuickSuites(d1Harness);
