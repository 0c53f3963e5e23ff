import type { EdgeSaver } from "../../langgraph/saver.js";
import { CommandError } from "../errors.js";
import { type Database, explainSqlite, openDatabase, tablesOf } from "../files/database.js";
import { hasLangGraphTables, Tables } from "./tables.js";
import type { Source } from "./thread.js";
import { importThreads } from "./threads.js";
import type { Imported, ImportOptions } from "./types.js";

function sourceOf(database: Database, path: string): [Source, notes: string[]] {
  try {
    const names = tablesOf(database);
    if (!hasLangGraphTables(database)) {
      throw new CommandError(
        `${path} is a SQLite database, but has no "checkpoints" table of LangGraph's SqliteSaver. ` +
          (names.length > 0 ? `Its tables are: ${names.join(", ")}.` : "It has no tables."),
      );
    }
    const tables = new Tables(database);
    const notes = names.includes("store") ? ['The items in its table "store" were not imported.'] : [];
    return [{ path, tables, threads: tables.threads() }, notes];
  } catch (error) {
    throw explainSqlite(error, path);
  }
}

export async function importSqliteFile(target: EdgeSaver, path: string, options: ImportOptions): Promise<Imported> {
  const database = openDatabase(path, "read");
  try {
    const [source, notes] = sourceOf(database, path);
    return (await importThreads(target, source, options)).result("a file of LangGraph's SqliteSaver", notes);
  } finally {
    database.close();
  }
}
