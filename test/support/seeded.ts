export { seeded } from "../../src/testing/seeded.js";
