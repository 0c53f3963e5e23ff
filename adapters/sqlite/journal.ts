import type { SyncSql } from "../sql/rows.js";

// The WAL-reset bug, https://sqlite.org/wal.html#walresetbug: if one connection restarts the log just as another begins
// a checkpoint, a later checkpoint skips committed pages. It needs WAL mode, and a write during a checkpoint.

/** The first release of each series that has the fix. Every series after 3.51 has it. */
const FIXED_PATCH: Readonly<Record<number, number>> = { 44: 6, 50: 7, 51: 3 };

/** How many writes may pass between two checkpoints, where they are the saver's to run. */
const WRITES_PER_CHECKPOINT = 32;

const [NORMAL, FULL] = [1, 2];

function hasWalResetBug(version: string): boolean {
  const [major = 0, minor = 0, patch = 0] = version.split(".").map(Number);
  return major === 3 && minor <= 51 && patch < (FIXED_PATCH[minor] ?? Infinity);
}

/** What the journal needs of a connection. */
export interface JournalSql extends SyncSql {
  /** The first value of a query. It is prepared anew, since many pragmas answer as they are prepared. */
  value(query: string): unknown;
  withWriteLock(work: () => void): void;
}

/** Keeps a connection's commits safe from a power cut, and from the bug of its SQLite. */
export class Journal {
  readonly #sql: JournalSql;
  readonly #waitsForDisk: boolean;
  #hasBug: boolean | undefined;
  #writes = 0;

  constructor(sql: JournalSql, waitsForDisk: boolean) {
    this.#sql = sql;
    this.#waitsForDisk = waitsForDisk;
  }

  /** Makes the next write set the connection up again. */
  forget(): void {
    this.#hasBug = undefined;
  }

  /** Call it outside a transaction. If it throws, the next call starts again. */
  beforeWrite(): void {
    this.#hasBug ??= this.#setUp();
    // Not just once: a process with a newer SQLite may turn WAL on at any time.
    if (this.#hasBug && this.#writes % WRITES_PER_CHECKPOINT === 0) this.#leaveWal();
    this.#writes++;
  }

  #setUp(): boolean {
    const sql = this.#sql;
    const hasBug = hasWalResetBug(String(sql.value("SELECT sqlite_version()")));
    // An automatic checkpoint takes no write lock.
    sql.value(hasBug ? "PRAGMA wal_autocheckpoint = 0" : "PRAGMA main.journal_mode = WAL");
    // NORMAL, which better-sqlite3 falls to in WAL mode, can lose the last commits. So can FULL with a rollback journal.
    const level = Number(sql.value("PRAGMA main.synchronous"));
    if (this.#waitsForDisk && (level === NORMAL || level === FULL)) sql.run("PRAGMA main.synchronous = EXTRA");
    // Otherwise erased text stays in the file's free pages.
    sql.value("PRAGMA main.secure_delete = ON");
    return hasBug;
  }

  /** SQLite keeps a file in WAL mode while another connection has it open. Until then, no write may meet a checkpoint. */
  #leaveWal(): void {
    const sql = this.#sql;
    if (sql.value("PRAGMA main.journal_mode") !== "wal") return;
    try {
      if (sql.value("PRAGMA main.journal_mode = DELETE") !== "wal") return;
    } catch {
      // If the cause is not another connection, the checkpoint meets it too.
    }
    // A database cannot be checkpointed inside its own transaction, but the same file under a second name can.
    sql.withWriteLock(() => {
      sql.run("ATTACH (SELECT file FROM pragma_database_list WHERE name = 'main') AS langgraph_checkpointer");
      try {
        sql.value("PRAGMA langgraph_checkpointer.wal_checkpoint(PASSIVE)");
      } finally {
        sql.run("DETACH langgraph_checkpointer");
      }
    });
  }
}
