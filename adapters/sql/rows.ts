import type { Commit, ReadRequest, ReadResult, Row, Scan } from "../../src/backend/backend.js";
import { equalBytes } from "../../src/base/bytes.js";

/** A connection to SQLite whose statements run synchronously. */
export interface SyncSql {
  all(query: string, ...bindings: unknown[]): Record<string, unknown>[];
  run(query: string, ...bindings: unknown[]): void;
}

/** The statements on the saver's table. The caller provides the transaction, and creates the table. */
export class SqlRows {
  readonly #sql: SyncSql;
  readonly #table: string;

  constructor(sql: SyncSql, table: string) {
    this.#sql = sql;
    this.#table = table;
  }

  read({ keys, scans }: ReadRequest): ReadResult {
    return { values: keys.map((key) => this.#get(key)), scans: scans.map((scan) => this.#scan(scan)) };
  }

  apply({ expect, deleteRanges, deletes, puts }: Commit): boolean {
    if (!expect.every(({ key, value }) => equalBytes(this.#get(key), value))) return false;
    const [sql, table] = [this.#sql, this.#table];
    for (const { start, end } of deleteRanges) sql.run(`DELETE FROM ${table} WHERE key >= ? AND key < ?`, start, end);
    for (const key of deletes) sql.run(`DELETE FROM ${table} WHERE key = ?`, key);
    for (const { key, value } of puts) sql.run(`REPLACE INTO ${table} (key, value) VALUES (?, ?)`, key, value);
    return true;
  }

  #get(key: string): Uint8Array | undefined {
    const [row] = this.#sql.all(`SELECT value FROM ${this.#table} WHERE key = ?`, key);
    return row && bytesOf(row.value);
  }

  #scan({ start, end, limit, reverse }: Scan): Row[] {
    const query = `SELECT key, value FROM ${this.#table} WHERE key >= ? AND key < ?
      ORDER BY key ${reverse ? "DESC" : "ASC"} LIMIT ?`;
    const rows = this.#sql.all(query, start, end, Math.min(limit, Number.MAX_SAFE_INTEGER));
    return rows.map((row) => ({ key: row.key as string, value: bytesOf(row.value) }));
  }
}

/** A BLOB comes as an ArrayBuffer, a Buffer or a Uint8Array, depending on the driver. */
function bytesOf(blob: unknown): Uint8Array {
  return new Uint8Array(blob as ArrayBuffer);
}
