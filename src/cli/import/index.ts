import { existsSync, readdirSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { CommandError } from "../errors.js";
import { kindOf } from "../files/kind.js";
import { DEV_FILE, DEV_FOLDER, importDevFile } from "./dev-file.js";
import { importExportFile } from "./export-file.js";
import { importSqliteFile } from "./sqlite-file.js";
import type { Imported, ImportOptions } from "./types.js";

export { hasLangGraphTables } from "./tables.js";
export type { Imported, ImportOptions } from "./types.js";

function refusePickles(path: string, what: string): CommandError {
  return new CommandError(
    `${path} ${what}, as Python's "langgraph dev" writes. A pickle is never loaded, since that could run any code. ` +
      "Copy the threads to a SqliteSaver in Python, and import its file.",
  );
}

function devFileIn(folder: string): string {
  const folders = [folder, join(folder, DEV_FOLDER)].filter((each) => existsSync(each));
  const file = folders.map((each) => join(each, DEV_FILE)).find((each) => existsSync(each));
  if (file) return file;
  if (folders.some((each) => readdirSync(each).some((name) => name.endsWith(".pckl"))))
    throw refusePickles(folder, "holds pickles");
  throw new CommandError(`${folder} is a folder without the file of "langgraph dev", ${join(DEV_FOLDER, DEV_FILE)}.`);
}

async function requireDevFile(path: string): Promise<void> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(256), 0, 256, 0).finally(() => file.close());
  if (buffer[0] === 0x80) throw refusePickles(path, "is a pickle");
  // An editor may have laid it out, and put a byte order mark before it.
  if (/^\s*\{\s*"json"\s*:\s*\{\s*"(storage|writes)"/.test(buffer.toString())) return;
  throw new CommandError(`${path} is not an export file, a SQLite database, or the ${DEV_FILE} of "langgraph dev".`);
}

/** The file that a source stands for. */
export async function sourceFile(path: string): Promise<string> {
  return (await kindOf(path)) === "folder" ? devFileIn(path) : path;
}

/** Adds the threads of an export, of LangGraph's SqliteSaver or of JS `langgraph dev`. It is safe to run again. */
export async function importInto(target: EdgeSaver, sourcePath: string, options: ImportOptions): Promise<Imported> {
  switch (await kindOf(sourcePath)) {
    case undefined:
      throw new CommandError(`${sourcePath} does not exist.`);
    case "folder":
      return importInto(target, devFileIn(sourcePath), options);
    case "empty":
      throw new CommandError(`${sourcePath} is empty.`);
    case "export":
      return importExportFile(target, sourcePath, options);
    case "sqlite":
      return importSqliteFile(target, sourcePath, options);
    case "other":
      await requireDevFile(sourcePath);
      return importDevFile(target, sourcePath, options);
  }
}
