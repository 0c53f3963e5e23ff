export { DurableObjectSaver, type DurableObjectSaverOptions } from "./saver.js";
