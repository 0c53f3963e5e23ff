import { SQLiteBackend } from "../../../adapters/sqlite/backend.js";
import { tableName } from "../../../adapters/sql/table.js";
import { decodeKey } from "../../backend/keys.js";
import { quote } from "../../base/errors.js";
import { PREFIX } from "../../storage/keyspace.js";
import { pagesOf, type Reader } from "../../storage/paging.js";
import { inAllScopes } from "../../storage/scopes.js";
import { hasLangGraphTables } from "../import/index.js";
import { type Database, tablesOf } from "./database.js";

// Which stores a database has, for the messages that say what to ask for instead.

const TABLE_ENDING = tableName("");
const NAMED_SCOPES = 10;

export function prefixOf(table: string): string {
  return table.slice(0, -TABLE_ENDING.length);
}

export function storeTables(database: Database): string[] {
  return tablesOf(database).filter((name) => name.endsWith(TABLE_ENDING));
}

/** What to say after the file's path, unless it has a store with this prefix. */
export function lackOfTable(database: Database, prefix: string): string | undefined {
  const prefixes = storeTables(database).map(prefixOf);
  if (prefixes.includes(prefix)) return undefined;
  if (prefixes.length > 0) {
    return `has no store with the prefix ${quote(prefix)}. Pass --table-prefix with one of: ${prefixes.map(quote).join(", ")}.`;
  }
  if (hasLangGraphTables(database))
    return "was written by LangGraph's SqliteSaver. Bring it in with the import command.";
  return tablesOf(database).length === 0 ? "is empty." : "has no store of this package.";
}

/** Names some of a store's scopes, unless it has the one that is wanted, or none is wanted and it has none. */
export async function adviceOnScopes(
  database: Database,
  prefix: string,
  wanted: string | undefined,
): Promise<string | undefined> {
  // Each scope may have a key of its own, so this goes past the saver, which would check one.
  const backend = new SQLiteBackend(database, prefix);
  const reader: Reader = { read: (keys, scans = []) => backend.read({ keys, scans }) };
  const names: string[] = [];
  for await (const page of pagesOf(reader, inAllScopes(PREFIX.format))) {
    const scopes = page.map(({ key }) => decodeKey(key)[1] as string);
    if (wanted !== undefined && scopes.includes(wanted)) return undefined;
    names.push(...scopes.slice(0, NAMED_SCOPES + 1 - names.length).map(quote));
    if (wanted === undefined) break;
  }
  if (names.length > NAMED_SCOPES) names[NAMED_SCOPES] = "and more";
  if (names.length > 0) return `Pass --scope with one of: ${names.join(", ")}.`;
  return wanted === undefined ? undefined : "It has none at all.";
}
