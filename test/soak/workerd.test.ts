import { describe } from "vitest";
import { faultSweepSuite } from "../suites/fault-sweeps.js";
import { d1Harness, durableObjectHarness } from "../support/cloudflare.js";

describe("Durable Object", () => faultSweepSuite(durableObjectHarness()));
describe("D1", () => faultSweepSuite(d1Harness));
