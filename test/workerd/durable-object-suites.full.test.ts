import { durableObjectHarness } from "../support/cloudflare.js";
import { runRemainingSuites } from "../support/run-suites.js";

runRemainingSuites(durableObjectHarness());
