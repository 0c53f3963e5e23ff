export { D1Saver, type D1SaverOptions } from "./saver.js";
