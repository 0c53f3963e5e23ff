import { d1Harness } from "../support/cloudflare.js";
import { runRemainingSuites } from "../support/run-suites.js";

runRemainingSuites(d1Harness);
