import { durableObjectHarness } from "../support/cloudflare.js";
import { runQuickSuites } from "../support/run-suites.js";

runQuickSuites(durableObjectHarness());
