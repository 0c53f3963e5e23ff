import { SQLiteBackend } from "../../../adapters/sqlite/backend.js";
import { coreOf } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { type Database, openDatabase } from "../files/database.js";

/** A database that spills from memory into a file with no name, so that even a killed process leaves nothing behind. */
export async function withScratchDatabase<T>(use: (database: Database) => Promise<T>): Promise<T> {
  const database = openDatabase("", "write");
  try {
    return await use(database);
  } finally {
    database.close();
  }
}

/** A thread is built here first. `migrate` then copies its records, so it appears in the target whole or not at all. */
export function withScratchSaver<T>(target: EdgeSaver, use: (scratch: EdgeSaver) => Promise<T>): Promise<T> {
  return withScratchDatabase(async (database) => {
    const scratch = coreOf(target, "The target").twin(new SQLiteBackend(database, undefined, "relaxed")) as EdgeSaver;
    try {
      return await use(scratch);
    } finally {
      await scratch.close();
    }
  });
}
