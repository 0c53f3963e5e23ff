import { existsSync, statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { messageOf } from "../../base/errors.js";
import { CommandError } from "../errors.js";

type Row = Record<string, unknown>;

/** The part of `DatabaseSync` that the command uses. The package is built with Node 20's types, which lack it. */
export interface Database {
  prepare(query: string): {
    all(...bindings: unknown[]): Row[];
    get(...bindings: unknown[]): Row | undefined;
    run(...bindings: unknown[]): unknown;
  };
  exec(query: string): void;
  close(): void;
}

export type Access = "read" | "write";

type DatabaseClass = new (path: string, options: { readOnly: boolean }) => Database;

/** How long a statement waits for another process's lock. */
const BUSY_MS = 3000;

/** By SQLite's primary result codes. */
const CAUSES: Readonly<Record<number, string>> = {
  5: "is locked by another process. Try again when that has finished its transaction",
  8: "cannot be written to. Check the permissions of the file and its folder",
  11: "is cut short or damaged: SQLite cannot read it. If it is a copy, copy it again, with its -wal file",
  13: "cannot grow, since the disk is full",
  14: "cannot be opened. Check that its folder exists, and the permissions of both. With a -wal file beside it, the folder must be writable",
  26: "is not a SQLite database",
};

/** The error to show for a failure of SQLite, wherever it is among the causes. Any other error comes back as it is. */
export function explainSqlite(error: unknown, path: string): unknown {
  for (let cause = error; cause instanceof Error && !(cause instanceof CommandError); cause = cause.cause) {
    const { errcode } = cause as { errcode?: number };
    if (errcode === undefined) continue;
    return new CommandError(`${path} ${CAUSES[errcode & 0xff] ?? `cannot be used: ${messageOf(cause)}`}.`, { cause });
  }
  return error;
}

function connect(location: string, access: Access, readOnly: boolean): Database {
  const sqlite = process.getBuiltinModule("node:sqlite") as { DatabaseSync: DatabaseClass } | undefined;
  if (!sqlite) throw new CommandError(`This command needs Node 22.13 or later, and this is ${process.version}.`);
  const database = new sqlite.DatabaseSync(location, { readOnly });
  try {
    database.exec(`PRAGMA busy_timeout = ${BUSY_MS}; PRAGMA query_only = ${access === "read"}`);
    // SQLite looks at the file only now.
    tablesOf(database);
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

/** To `"write"` creates a file that is missing. */
export function openDatabase(path: string, access: Access): Database {
  // A read-only connection would leave an empty log behind. Any other would fold an existing log into the file.
  const isAtRest = existsSync(path) && !["wal", "journal"].some((log) => existsSync(`${path}-${log}`));
  try {
    return connect(path, access, access === "read" && !isAtRest);
  } catch (error) {
    // A reader in WAL mode must create files beside the database. If it may not, and there is no log, nobody is writing.
    const cannotCreate = [8, 14].includes(((error as { errcode?: number }).errcode ?? 0) & 0xff);
    if (access === "write" || !cannotCreate || !isAtRest) throw explainSqlite(error, path);
    try {
      return connect(`${pathToFileURL(path).href}?immutable=1`, access, true);
    } catch {
      throw explainSqlite(error, path);
    }
  }
}

export function tablesOf(database: Database): string[] {
  const rows = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name").all();
  return rows.map(({ name }) => String(name));
}

/** The size of a file, with the write-ahead log that a database may have. */
export function sizeOnDisk(path: string): number {
  return [path, `${path}-wal`].reduce((sum, file) => sum + (statSync(file, { throwIfNoEntry: false })?.size ?? 0), 0);
}
