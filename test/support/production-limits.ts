// Cloudflare's documented limits, which local workerd enforces loosely or not at all. A breach throws, as it would in
// production, and is also recorded, so that a test which expects some error cannot hide it.

const MAX_BYTES = 2_000_000;
const MAX_STATEMENT_BYTES = 100_000;
const MAX_PARAMETERS = 100;
/** The free plan's queries per invocation, in case each statement of a batch should count as one. */
const MAX_BATCH_STATEMENTS = 50;

const encoder = new TextEncoder();

function sizeOf(value: unknown): number {
  if (typeof value === "string") return encoder.encode(value).length;
  return value instanceof ArrayBuffer || ArrayBuffer.isView(value) ? value.byteLength : 8;
}

export class ProductionLimits {
  readonly breaches: string[] = [];

  d1(database: D1Database | D1DatabaseSession) {
    return {
      prepare: (query: string) => ({
        bind: (...values: unknown[]) => {
          this.#checkStatement(query, values);
          return database.prepare(query).bind(...values);
        },
      }),
      batch: async (statements: D1PreparedStatement[]) => {
        this.#check("statements in a batch", statements.length, MAX_BATCH_STATEMENTS);
        const results = await database.batch(statements);
        for (const result of results) this.#checkRows(result.results);
        return results;
      },
    };
  }

  storage(storage: DurableObjectStorage) {
    return {
      transactionSync: <T>(closure: () => T) => storage.transactionSync(closure),
      sql: {
        exec: (query: string, ...values: unknown[]) => {
          this.#checkStatement(query, values);
          // Here a statement's parameters are the row that it writes.
          this.#checkRows([values]);
          const rows = storage.sql.exec(query, ...values).toArray();
          this.#checkRows(rows);
          return { toArray: () => rows };
        },
      },
    };
  }

  #checkStatement(query: string, values: unknown[]): void {
    this.#check("bytes in a statement", sizeOf(query), MAX_STATEMENT_BYTES);
    this.#check("bound parameters", values.length, MAX_PARAMETERS);
    for (const value of values) this.#check("bytes in a bound value", sizeOf(value), MAX_BYTES);
  }

  #checkRows(rows: object[]): void {
    for (const row of rows) {
      const size = Object.values(row).reduce((sum: number, value) => sum + sizeOf(value), 0);
      this.#check("bytes in a row", size, MAX_BYTES);
    }
  }

  #check(what: string, actual: number, limit: number): void {
    if (actual <= limit) return;
    const breach = `${actual} ${what}, where production allows ${limit}`;
    this.breaches.push(breach);
    throw new Error(breach);
  }
}
