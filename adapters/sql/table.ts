import type { BackendLimits } from "../../src/backend/backend.js";
import { CheckpointError, messageOf, quote } from "../../src/base/errors.js";

/** Cloudflare allows 2,000,000 bytes in a row or a bound value, and an isolate 128 MB. Hex doubles the size on D1. */
export const SQL_LIMITS: BackendLimits = { valueBytes: 256 * 1024, batchBytes: 4 * 1024 * 1024, batchRows: 1000 };

// SQLite reserves `sqlite_`, and Cloudflare `_cf_`.
const VALID_PREFIX = /^(?!sqlite_|_cf_)(?:[a-z_]\w*)?$/i;

/** The name of the saver's table. It is interpolated into SQL, so this check is what prevents injection. */
export function tableName(prefix: unknown = "langgraph_", maxLength: number = 64): string {
  // SQLite ignores the case of names, so two spellings are one store.
  if (typeof prefix === "string" && prefix.length <= maxLength && VALID_PREFIX.test(prefix))
    return `${prefix.toLowerCase()}checkpoint_rows`;
  throw new CheckpointError(
    "invalid_argument",
    `tablePrefix must be at most ${maxLength} letters, digits and underscores, and must not start with a digit, ` +
      `"sqlite_" or "_cf_". Got ${typeof prefix === "string" ? quote(prefix) : typeof prefix}.`,
  );
}

/** With a rowid, SQLite packs rows of a few kilobytes into its pages, and looks up a key without reading values. */
export function createFileTable(table: string): string {
  return `CREATE TABLE IF NOT EXISTS ${table} (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT`;
}

/** Without a rowid there is no separate index, so a put is billed as one row and not as two. */
export function createTable(table: string): string {
  return `${createFileTable(table)}, WITHOUT ROWID`;
}

export function isMissingTable(error: unknown): boolean {
  return messageOf(error).includes("no such table");
}

export function isFull(error: unknown): boolean {
  return /SQLITE_FULL|database or disk is full|maximum DB size|maximum account storage limit/i.test(messageOf(error));
}
