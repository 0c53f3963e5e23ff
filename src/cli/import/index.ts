import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { CommandError } from "../errors.js";
import { type FileKind, firstBytes, kindOf } from "../files/kind.js";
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
  const buffer = await firstBytes(path, 256);
  if (buffer[0] === 0x80) throw refusePickles(path, "is a pickle");
  // An editor may have laid it out, and put a byte order mark before it.
  if (/^\s*\{\s*"json"\s*:\s*\{\s*"(storage|writes)"/.test(buffer.toString())) return;
  throw new CommandError(`${path} is not an export file, a SQLite database, or the ${DEV_FILE} of "langgraph dev".`);
}

export interface Source {
  readonly file: string;
  readonly kind: Exclude<FileKind, "folder">;
}

/** The file that a path stands for. */
export async function sourceAt(path: string): Promise<Source> {
  const kind = await kindOf(path);
  if (kind === undefined) throw new CommandError(`${path} does not exist.`);
  return kind === "folder" ? sourceAt(devFileIn(path)) : { file: path, kind };
}

/** Adds the threads of an export, of LangGraph's SqliteSaver or of JS `langgraph dev`. It is safe to run again. */
export async function importInto(target: EdgeSaver, { file, kind }: Source, options: ImportOptions): Promise<Imported> {
  switch (kind) {
    case "empty":
      throw new CommandError(`${file} is empty.`);
    case "export":
      return importExportFile(target, file, options);
    case "sqlite":
      return importSqliteFile(target, file, options);
    case "other":
      await requireDevFile(file);
      return importDevFile(target, file, options);
  }
}
