import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { CommandError } from "../errors.js";
import { type Database, tablesOf } from "./database.js";

/** Where Miniflare keeps the name that an object was asked for by. */
const NAME_TABLE = "__miniflare_do_name";

/** The SQLite files of the local D1 databases and objects. The folder is a project, or a part of Wrangler's state. */
export function localDatabases(folder: string): string[] {
  const parts = resolve(folder).split(sep);
  const isState = parts.includes("v3") || basename(resolve(folder)) === ".wrangler" || existsSync(join(folder, "v3"));
  const root = [join(folder, ".wrangler", "state")].find((path) => existsSync(path)) ?? (isState ? folder : undefined);
  if (root === undefined) {
    throw new CommandError(
      `${folder} is a folder with no .wrangler/state. Name a store's file, or run wrangler dev there first.`,
    );
  }
  return readdirSync(root, { recursive: true, encoding: "utf8" })
    .map((file) => join(root, file))
    .filter((path) => path.endsWith(".sqlite") && ["d1", "do"].includes(basename(resolve(path, "../.."))))
    .sort();
}

/** Such as "D1 database 3f9c2a1b", or "my-worker-Chats ann". A file is named by a hash. */
export function nameOfLocal(path: string, database: Database): string {
  const hash = basename(path).slice(0, 8);
  if (basename(resolve(path, "../..")) === "d1") return `D1 database ${hash}`;
  const row = tablesOf(database).includes(NAME_TABLE) && database.prepare(`SELECT name FROM ${NAME_TABLE}`).get();
  return `${basename(dirname(resolve(path)))} ${row && typeof row.name === "string" ? row.name : hash}`;
}
