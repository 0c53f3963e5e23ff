export { SQLiteSaver, type SQLiteSaverOptions } from "./saver.js";
