import { runSweeps } from "../suites/sweeps.js";
import { d1Harness, durableObjectHarness } from "../support/cloudflare.js";

runSweeps(durableObjectHarness());
runSweeps(d1Harness);
