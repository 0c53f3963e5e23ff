import type { Backend, BackendLimits, Commit, ReadRequest, ReadResult } from "../../src/backend/backend.js";
import { SQL_LIMITS } from "../sql/table.js";
import { commitStatements } from "./commit.js";
import { Connection, type PostgresClientLike, type TextRow } from "./connection.js";
import { classifyPostgres, explained, hasState } from "./errors.js";
import { readResult, readStatement } from "./read.js";
import { createSchema, createTable, type Table } from "./table.js";

/** One table in Postgres. A pooler cannot carry a session's locks or notifications, so it has neither. */
export class PostgresBackend implements Backend {
  readonly limits: BackendLimits = SQL_LIMITS;
  readonly #connection: Connection;
  readonly #table: Table;

  constructor(client: PostgresClientLike, table: Table) {
    this.#connection = new Connection(client);
    this.#table = table;
  }

  async read(request: ReadRequest): Promise<ReadResult> {
    const isEmpty = request.keys.length + request.scans.length === 0;
    return readResult(request, isEmpty ? [] : await this.#run([readStatement(this.#table, request)]));
  }

  async commit(commit: Commit): Promise<boolean> {
    const [row] = await this.#run(commitStatements(this.#table, commit));
    return row?.[0] === "true";
  }

  classify(error: unknown): "passing" | "full" | "permanent" {
    return classifyPostgres(error);
  }

  /** The table is created only after a query fails for lack of it, so a new saver costs no round trip and no privilege. */
  async #run(statements: readonly string[]): Promise<TextRow[]> {
    try {
      return await this.#connection.run(statements).catch(async (error: unknown) => {
        if (!hasState(error, "noTable")) throw error;
        await this.#createTable();
        return this.#connection.run(statements);
      });
    } catch (error) {
      throw explained(error, this.#table);
    }
  }

  /** Even with IF NOT EXISTS, CREATE SCHEMA needs a privilege on the database, so it is the last resort. */
  async #createTable(): Promise<void> {
    try {
      await this.#create(createTable(this.#table));
    } catch (error) {
      if (!hasState(error, "noSchema")) throw error;
      await this.#create(createSchema(this.#table));
      await this.#create(createTable(this.#table));
    }
  }

  async #create(statement: string): Promise<void> {
    try {
      await this.#connection.run([statement]);
    } catch (error) {
      if (!hasState(error, "createdMeanwhile")) throw error;
    }
  }
}
