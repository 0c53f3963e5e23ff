import { type EdgeSaverOptions, saverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { SQLiteBackend } from "./backend.js";
import type { SQLiteDatabaseLike } from "./connection.js";

/**
 * The options of {@link SQLiteSaver}.
 *
 * @example
 * new SQLiteSaver(database, { tablePrefix: "support_" });
 */
export interface SQLiteSaverOptions extends EdgeSaverOptions {
  /** The saver's one table is this followed by `checkpoint_rows`. Defaults to `"langgraph_"`. */
  readonly tablePrefix?: string | undefined;
  /** `"strict"`, the default, makes the connection wait for the disk. `"relaxed"` leaves its setting as it is. */
  readonly durability?: "strict" | "relaxed" | undefined;
}

/**
 * Keeps checkpoints in a database that you opened with `node:sqlite` or better-sqlite3, and that you close. Its first
 * write puts the file in WAL mode, if that is safe in its SQLite. Several processes may share the file.
 *
 * @example
 * const graph = builder.compile({ checkpointer: new SQLiteSaver(new DatabaseSync("agent.db")) });
 */
export class SQLiteSaver extends EdgeSaver {
  constructor(database: SQLiteDatabaseLike, { tablePrefix, ...options }?: SQLiteSaverOptions);
  constructor(database: SQLiteDatabaseLike, given?: SQLiteSaverOptions | null) {
    const { tablePrefix, durability, ...options } = saverOptions(given, "SQLiteSaver", {
      tablePrefix: true,
      durability: true,
    });
    super(new SQLiteBackend(database, tablePrefix, durability), options);
  }
}
