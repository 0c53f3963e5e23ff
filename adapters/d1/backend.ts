import { hexToBytes } from "@noble/ciphers/utils.js";
import type { Backend, BackendLimits, Commit, ReadRequest, ReadResult, Row } from "../../src/backend/backend.js";
import { compareKeys } from "../../src/backend/keys.js";
import { CheckpointError, messageOf } from "../../src/base/errors.js";
import { isBindingWith } from "../sql/binding.js";
import { classifyCloudflare } from "../sql/cloudflare.js";
import { createTable, isMissingTable, SQL_LIMITS, tableName } from "../sql/table.js";
import { commitStatements, conflictMessage, type FoundRow, readStatements, type Statement } from "./statements.js";

/** The part of Cloudflare's `D1PreparedStatement` that the saver uses. */
export interface D1StatementLike {
  bind(...values: unknown[]): D1StatementLike;
}

/** The part of Cloudflare's `D1Database` and `D1DatabaseSession` that the saver uses. */
export interface D1DatabaseLike {
  prepare(query: string): D1StatementLike;
  batch(statements: D1StatementLike[]): Promise<{ results: unknown[] }[]>;
}

/** A Worker cannot find out which plan it is on. */
const FREE_PLAN_QUERIES = 50;

/** One table in a D1 database. Every call is one batch, which D1 runs as a transaction. */
export class D1Backend implements Backend {
  readonly limits: BackendLimits = SQL_LIMITS;
  readonly quota: { used: number; readonly limit: number };
  readonly #database: D1DatabaseLike;
  readonly #table: string;
  readonly #forcePrimary: readonly Statement[];

  constructor(database: D1DatabaseLike, tablePrefix?: string, maxQueries: number = FREE_PLAN_QUERIES) {
    if (!isBindingWith(database, "prepare", "batch")) {
      throw new CheckpointError(
        "invalid_argument",
        "D1Saver needs a D1 binding or session, as in new D1Saver(env.DB). " +
          "Check that the binding is listed under d1_databases in your Wrangler configuration, by that name.",
      );
    }
    if (!Number.isInteger(maxQueries) || maxQueries < FREE_PLAN_QUERIES)
      throw new CheckpointError(
        "invalid_argument",
        `maxQueries must be a whole number of at least ${FREE_PLAN_QUERIES}.`,
      );
    this.quota = { used: 0, limit: maxQueries };
    this.#database = database;
    this.#table = tableName(tablePrefix);
    // A session may read from a stale replica. A write that changes nothing forces the batch onto the primary.
    const isSession = isBindingWith(database, "getBookmark");
    this.#forcePrimary = isSession ? [{ sql: `DELETE FROM ${this.#table} WHERE key IS NULL`, params: [] }] : [];
  }

  async read(request: ReadRequest): Promise<ReadResult> {
    const found = await this.#batch([...this.#forcePrimary, ...readStatements(this.#table, request)]);
    const values = request.keys.map((): Uint8Array | undefined => undefined);
    const ranges = request.scans.map((): Row[] => []);
    for (const { slot, key, hex } of found) {
      if (key === undefined) values[Number(slot)] = hexToBytes(hex);
      else ranges[Number(slot)]!.push({ key, value: hexToBytes(hex) });
    }
    const scans = request.scans.map(({ limit, reverse }, slot) =>
      ranges[slot]!.sort((a, b) => (reverse ? -1 : 1) * compareKeys(a.key, b.key)).slice(0, limit),
    );
    return { values, scans };
  }

  async commit(commit: Commit): Promise<boolean> {
    try {
      await this.#batch(commitStatements(this.#table, commit));
      return true;
    } catch (error) {
      if (messageOf(error).includes(conflictMessage(this.#table))) return false;
      throw error;
    }
  }

  classify(error: unknown): "passing" | "full" | "permanent" {
    return classifyCloudflare(error);
  }

  /** A Worker makes a saver for each request, so the table is created only after a batch fails for lack of it. */
  async #batch(statements: readonly Statement[]): Promise<FoundRow[]> {
    if (statements.length === 0) return [];
    try {
      return await this.#send(statements);
    } catch (error) {
      if (!isMissingTable(error)) throw error;
      return await this.#send([{ sql: createTable(this.#table), params: [] }, ...statements]);
    }
  }

  async #send(statements: readonly Statement[]): Promise<FoundRow[]> {
    const database = this.#database;
    this.quota.used++;
    const results = await database.batch(statements.map(({ sql, params }) => database.prepare(sql).bind(...params)));
    return results.flatMap((result) => result.results as FoundRow[]);
  }
}
