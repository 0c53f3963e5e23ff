import { createRequire } from "node:module";
import { join } from "node:path";

const require = createRequire(import.meta.url);

/** Set by test/config/sqlite.config.ts, and inherited by child processes. */
export const { SQLITE_DRIVER: DRIVER, SQLITE_PEERS } = process.env;

/** better-sqlite3 is installed with the benchmark's peers, since it may compile for minutes. */
const Database =
  DRIVER === "node:sqlite" ? require("node:sqlite").DatabaseSync : require(join(SQLITE_PEERS, "node_modules", DRIVER));

/** Makes a connection name another version, so that the saver treats it as that one. */
export function asVersion(database, version: string) {
  database.function("sqlite_version", () => version);
  return database;
}

/** Takes the options of node:sqlite. */
export function connect(path: string, options: Record<string, boolean> = {}) {
  return new Database(path, DRIVER === "node:sqlite" ? options : { readonly: options.readOnly ?? false });
}
