import { durableObjectHarness } from "../support/cloudflare.js";
import { runQuickSuites } from "../support/quick-suites.js";

runQuickSuites(durableObjectHarness());
