import { d1Harness } from "../support/cloudflare.js";
import { runSuites } from "../support/run-suites.js";

runSuites(d1Harness);
