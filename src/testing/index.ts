export { backendConformance, type ConformanceTest } from "./conformance.js";
export type { ConformanceStore } from "./fixture.js";
