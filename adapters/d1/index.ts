export type { D1DatabaseLike } from "./backend.js";
export { D1Saver, type D1SaverOptions } from "./saver.js";
