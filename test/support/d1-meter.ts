interface Statement {
  bind(...values: unknown[]): Statement;
  first(): Promise<unknown>;
  run(): Promise<Result>;
  all(): Promise<Result>;
}

interface Result {
  results: unknown[];
  meta: { rows_read: number; rows_written: number; size_after: number };
}

/** The part of a D1 binding that savers use. */
export interface Database {
  prepare(query: string): Statement;
  batch(statements: Statement[]): Promise<Result[]>;
  exec(query: string): Promise<unknown>;
}

export interface D1Cost {
  roundTrips: number;
  rowsRead: number;
  rowsWritten: number;
}

/** A real binding that adds up what it is asked for. The rows are D1's own count, which is what it bills. */
export function metered(real: Database): { database: Database; cost: D1Cost } {
  const cost: D1Cost = { roundTrips: 0, rowsRead: 0, rowsWritten: 0 };
  const originals = new WeakMap<Statement, Statement>();
  const trip = <T>(request: Promise<T>): Promise<T> => {
    cost.roundTrips++;
    return request;
  };
  const bill = (result: Result): Result => {
    cost.rowsRead += result.meta.rows_read;
    cost.rowsWritten += result.meta.rows_written;
    return result;
  };
  const wrap = (statement: Statement): Statement => {
    const wrapper: Statement = {
      bind: (...values) => wrap(statement.bind(...values)),
      first: () => trip(statement.first()),
      run: () => trip(statement.run()).then(bill),
      all: () => trip(statement.all()).then(bill),
    };
    originals.set(wrapper, statement);
    return wrapper;
  };
  const database: Database = {
    prepare: (query) => wrap(real.prepare(query)),
    batch: async (statements) => (await trip(real.batch(statements.map((one) => originals.get(one) ?? one)))).map(bill),
    exec: (query) => trip(real.exec(query)),
  };
  return { database, cost };
}
