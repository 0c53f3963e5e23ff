export type { SQLiteDatabaseLike } from "./connection.js";
export { SQLiteSaver, type SQLiteSaverOptions } from "./saver.js";
