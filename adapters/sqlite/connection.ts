import { backoffMs, sleep } from "../../src/base/backoff.js";
import { CheckpointError, messageOf } from "../../src/base/errors.js";
import { Journal, type JournalSql } from "./journal.js";

/** The part of a prepared statement that the saver uses. */
export interface SQLiteStatementLike {
  all(...bindings: unknown[]): unknown[];
  run(...bindings: unknown[]): unknown;
  setReturnArrays?(enabled: boolean): void;
}

/** The part of `node:sqlite`'s `DatabaseSync` and of better-sqlite3's `Database` that the saver uses. */
export interface SQLiteDatabaseLike {
  prepare(query: string): SQLiteStatementLike;
  exec(query: string): unknown;
}

/** How long one call polls a busy database. The core's retries are too few and far apart to find a gap in a crowd. */
const POLL_MS = 500;

// The drivers' error codes differ, but both pass on SQLite's messages.
const LOCKED = /database (table |schema )?is locked|locking protocol/;
const IN_USE = /within a transaction|statements in progress|connection is busy executing a query/;
const REOPENED = /statement has been finalized/;
const CLOSED = /database (connection )?is not open/;
const READ_ONLY = /readonly database/;

/** Whether another connection, or the application on this one, is in the way for now. */
export function isBusy(error: unknown): boolean {
  return [LOCKED, IN_USE, REOPENED].some((pattern) => pattern.test(messageOf(error)));
}

/** The saver's use of the application's connection. No transaction spans an await, so none mixes with its work. */
export class Connection implements JournalSql {
  readonly #database: SQLiteDatabaseLike;
  readonly #statements = new Map<string, SQLiteStatementLike>();
  readonly #journal: Journal;

  constructor(database: SQLiteDatabaseLike, waitsForDisk: boolean) {
    this.#database = database;
    this.#journal = new Journal(this, waitsForDisk);
  }

  all(query: string, ...bindings: unknown[]): Record<string, unknown>[] {
    return this.#prepared(query).all(...bindings) as Record<string, unknown>[];
  }

  run(query: string, ...bindings: unknown[]): void {
    this.#prepared(query).run(...bindings.map(withMemory));
  }

  /** Runs `work` on one snapshot. It writes nothing, so it works on a read-only database. */
  read<T>(work: () => T): Promise<T> {
    return this.#whenFree(() => {
      this.#requireNoOpenQuery();
      return this.#transaction("BEGIN", work);
    });
  }

  /** Takes the write lock first, so that nothing changes between what `work` reads and what it writes. */
  write<T>(work: () => T): Promise<T> {
    return this.#whenFree(() => {
      this.#requireNoOpenQuery();
      this.#journal.beforeWrite();
      return this.#transaction("BEGIN IMMEDIATE", work);
    });
  }

  value(query: string): unknown {
    const [row] = this.#database.prepare(query).all();
    return Object.values(row ?? {})[0];
  }

  withWriteLock(work: () => void): void {
    this.#transaction("BEGIN IMMEDIATE", work);
  }

  /**
   * An unfinished query of the application's pins its connection to an old snapshot, and node:sqlite would read from it.
   * If the query writes, as UPDATE … RETURNING does, our commit would fail and our rollback would undo its changes.
   * VACUUM is the one statement that checks for such a query. This one then fails on its file name, having done nothing.
   */
  #requireNoOpenQuery(): void {
    try {
      this.run("VACUUM INTO NULL");
    } catch (error) {
      if (isBusy(error)) throw error;
    }
  }

  // Not a savepoint: inside the application's transaction, a write could be rolled back after it had resolved.
  #transaction<T>(begin: string, work: () => T): T {
    this.run(begin);
    try {
      const result = work();
      this.run("COMMIT");
      return result;
    } catch (error) {
      try {
        this.#database.exec("ROLLBACK");
      } catch {
        // After some errors, such as a full disk, SQLite has already rolled back.
      }
      throw error;
    }
  }

  /** Waits on a timer and not with `busy_timeout`, which would block the event loop. */
  async #whenFree<T>(work: () => T): Promise<T> {
    const deadline = performance.now() + POLL_MS;
    for (let attempt = 0; ; attempt++) {
      try {
        return work();
      } catch (error) {
        // Closing a database ends its statements and its settings, and node:sqlite can open it again.
        this.#statements.clear();
        if (REOPENED.test(messageOf(error)) || CLOSED.test(messageOf(error))) this.#journal.forget();
        if (!isBusy(error) || performance.now() >= deadline) throw explained(error);
      }
      await sleep(backoffMs(attempt, 1, 16));
    }
  }

  #prepared(query: string): SQLiteStatementLike {
    let statement = this.#statements.get(query);
    if (!statement) {
      statement = this.#database.prepare(query);
      // In node:sqlite, a statement inherits this option from its database.
      statement.setReturnArrays?.(false);
      this.#statements.set(query, statement);
    }
    return statement;
  }
}

function explained(cause: unknown): unknown {
  const message = messageOf(cause);
  const unavailable = (reason: string): CheckpointError => new CheckpointError("unavailable", reason, { cause });
  if (CLOSED.test(message))
    return unavailable("The SQLite database is closed. Keep it open while the saver is in use.");
  if (READ_ONLY.test(message)) {
    return unavailable(
      "The SQLite database is read-only. Check its options, and the permissions of its file and folder.",
    );
  }
  if (!IN_USE.test(message)) return cause;
  return new Error(
    `${message}: end your own transaction or query before you await the saver, or give it a connection of its own`,
    { cause },
  );
}

/** In Node 22, node:sqlite binds an empty array as NULL if it has no memory behind it. */
function withMemory(binding: unknown): unknown {
  return binding instanceof Uint8Array && binding.length === 0 ? new Uint8Array(1).subarray(0, 0) : binding;
}
