import { d1Harness } from "../support/cloudflare.js";
import { runQuickSuites } from "../support/quick-suites.js";

runQuickSuites(d1Harness);
