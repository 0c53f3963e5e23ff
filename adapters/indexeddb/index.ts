export { IndexedDBSaver, type IndexedDBSaverOptions } from "./saver.js";
