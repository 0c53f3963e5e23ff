// Each export is a function of a Harness, and runs on all four adapters.
export { backendSuite } from "./backend.js";
export { coordinationSuite } from "./coordination.js";
export { officialSuite } from "./official.js";
