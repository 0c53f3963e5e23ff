import { durableObjectHarness } from "../support/cloudflare.js";
import { runSuites } from "../support/run-suites.js";

runSuites(durableObjectHarness());
