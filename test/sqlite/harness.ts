import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
import { onTestFinished } from "vitest";
import { SQLiteBackend } from "../../adapters/sqlite/backend.js";
import { defineHarness } from "../support/harness.js";
import { connect } from "./driver.js";

function newFile() {
  const folder = mkdtempSync(join(tmpdir(), "sqlite-saver-"));
  const path = join(folder, "agent.db");
  const opened = [];
  return {
    folder,
    path,
    connect: (options?) => opened[opened.push(connect(path, options)) - 1],
    dispose: async () => {
      for (const database of opened) {
        try {
          database.close();
        } catch (error) {
          // Node 22.13 has no way to ask whether the test has closed it.
          if (!error.message.includes("not open")) throw error;
        }
      }
      rmSync(folder, { recursive: true });
    },
  };
}

/** A database file that is removed when the test ends. */
export function testFile() {
  const file = newFile();
  onTestFinished(file.dispose);
  return file;
}

/** Each saver has its own connection, as if it were in another process. */
export const sqliteHarness = defineHarness("SQLite", () => {
  const file = newFile();
  function connection() {
    const database = file.connect();
    // Waiting for the disk guards only against power loss, and would take most of these suites' time.
    database.exec("PRAGMA synchronous = OFF");
    return database;
  }
  return {
    saver: (options) => new SQLiteSaver(connection(), options),
    backend: () => new SQLiteBackend(connection()),
    dispose: file.dispose,
  };
});
