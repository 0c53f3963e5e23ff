import type { Backend, BackendLimits, Commit, ReadRequest, ReadResult } from "../../src/backend/backend.js";
import { oneOf } from "../../src/base/arguments.js";
import { invalidArgument } from "../../src/base/errors.js";
import { isBindingWith } from "../sql/binding.js";
import { SqlRows } from "../sql/rows.js";
import { createFileTable, isFull, isMissingTable, SQL_LIMITS, tableName } from "../sql/table.js";
import { Connection, isBusy, type SQLiteDatabaseLike } from "./connection.js";

/** One table in a SQLite database. Other processes may share the file, so it has no locks or notices in memory. */
export class SQLiteBackend implements Backend {
  readonly limits: BackendLimits = SQL_LIMITS;
  readonly #connection: Connection;
  readonly #table: string;
  readonly #rows: SqlRows;

  constructor(database: SQLiteDatabaseLike, tablePrefix?: string, durability?: "strict" | "relaxed") {
    // Asynchronous drivers, such as D1 and sqlite3, also have `prepare` and `exec`, but no user-defined functions.
    if (!isBindingWith(database, "prepare", "exec", "function")) {
      throw invalidArgument(
        "SQLiteSaver needs an open database from node:sqlite or better-sqlite3, " +
          'as in new SQLiteSaver(new DatabaseSync("agent.db")); a path or an asynchronous driver will not do.',
      );
    }
    this.#connection = new Connection(database, oneOf(durability, "durability", "strict", "relaxed") === "strict");
    // Without a schema, SQLite would also look for the table in attached databases.
    this.#table = `main.${tableName(tablePrefix)}`;
    this.#rows = new SqlRows(this.#connection, this.#table);
  }

  read(request: ReadRequest): Promise<ReadResult> {
    return this.#connection.read(() => {
      try {
        return this.#rows.read(request);
      } catch (error) {
        if (!isMissingTable(error)) throw error;
        return { values: request.keys.map(() => undefined), scans: request.scans.map(() => []) };
      }
    });
  }

  commit(commit: Commit): Promise<boolean> {
    return this.#connection.write(() => {
      try {
        return this.#rows.apply(commit);
      } catch (error) {
        if (!isMissingTable(error)) throw error;
        this.#connection.run(createFileTable(this.#table));
        return this.#rows.apply(commit);
      }
    });
  }

  classify(error: unknown): "passing" | "full" | "permanent" {
    if (isFull(error)) return "full";
    return isBusy(error) ? "passing" : "permanent";
  }
}
