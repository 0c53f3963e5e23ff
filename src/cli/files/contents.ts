import { SQLiteBackend } from "../../../adapters/sqlite/backend.js";
import { tableName } from "../../../adapters/sql/table.js";
import { decodeKey } from "../../backend/keys.js";
import { quote } from "../../base/errors.js";
import { PREFIX } from "../../storage/keyspace.js";
import { readAll } from "../../storage/paging.js";
import { inAllScopes } from "../../storage/scopes.js";
import { CommandError } from "../errors.js";
import { hasLangGraphTables } from "../import/index.js";
import { type Database, tablesOf } from "./database.js";

// Which stores a database has.

const TABLE_ENDING = tableName("");
const NAMED = 10;

/** A file is sound, but does not have the store that was asked for. */
export class NoSuchStore extends CommandError {}

export function prefixOf(table: string): string {
  return table.slice(0, -TABLE_ENDING.length);
}

export function storeTables(database: Database): string[] {
  return tablesOf(database).filter((name) => name.endsWith(TABLE_ENDING));
}

export function adviseOneOf(option: string, names: readonly string[]): string {
  return `Pass ${option} with one of: ${names.slice(0, NAMED).map(quote).join(", ")}${names.length > NAMED ? " and more" : ""}.`;
}

export function requireTable(path: string, database: Database, prefix: string): void {
  const prefixes = storeTables(database).map(prefixOf);
  if (prefixes.includes(prefix)) return;
  let problem = "has no store of this package.";
  if (prefixes.length > 0)
    problem = `has no store with the prefix ${quote(prefix)}. ${adviseOneOf("--table-prefix", prefixes)}`;
  else if (hasLangGraphTables(database))
    problem = "was written by LangGraph's SqliteSaver. Bring it in with the import command.";
  else if (tablesOf(database).length === 0) problem = "is empty. If it is a copy, copy its -wal file too.";
  throw new NoSuchStore(`${path} ${problem}`);
}

/** Each scope may have a key of its own, so this goes past the saver, which would check one. */
export async function scopesIn(database: Database, prefix: string): Promise<string[]> {
  const backend = new SQLiteBackend(database, prefix);
  const all = { ...inAllScopes(PREFIX.format), limit: Infinity };
  const rows = await readAll({ read: (keys, scans = []) => backend.read({ keys, scans }) }, [all]);
  return rows.map(({ key }) => decodeKey(key)[1] as string);
}
