import type { Harness } from "../support/harness.js";
import { storeModelTests } from "./store-model.js";

export function storeSuite(harness: Harness): void {
  storeModelTests(harness);
}
