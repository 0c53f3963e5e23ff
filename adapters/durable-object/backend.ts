import type { Backend, BackendLimits, Commit, Notices, ReadRequest, ReadResult } from "../../src/backend/backend.js";
import { sharedByCopies } from "../../src/base/copies.js";
import { CheckpointError, messageOf } from "../../src/base/errors.js";
import type { SupervisedLocks } from "../../src/langgraph/supervision.js";
import { LocalLocks } from "../../src/backend/local-locks.js";
import { LocalNotices } from "../../src/backend/local-notices.js";
import { isBindingWith } from "../sql/binding.js";
import { classifyCloudflare } from "../sql/cloudflare.js";
import { SqlRows } from "../sql/rows.js";
import { createTable, isMissingTable, SQL_LIMITS, tableName } from "../sql/table.js";
import type { AlarmStorage } from "./shared-alarm.js";

/** The part of Cloudflare's `DurableObjectStorage` that the saver uses. */
export interface DurableObjectStorageLike extends AlarmStorage {
  readonly sql: { exec(query: string, ...bindings: unknown[]): { toArray(): Record<string, unknown>[] } };
  transactionSync<T>(closure: () => T): T;
  sync?(): Promise<void>;
}

type Coordination = Readonly<{ locks: SupervisedLocks; notices: Notices }>;

// An object has one live instance, so whatever its savers share in memory is shared by every user of the store.
const coordinations = sharedByCopies("objects", new WeakMap<DurableObjectStorageLike, Map<string, Coordination>>());

function coordinationOf(storage: DurableObjectStorageLike, table: string): Coordination {
  const byTable = coordinations.get(storage) ?? new Map<string, Coordination>();
  const coordination = byTable.get(table) ?? { locks: new LocalLocks(), notices: new LocalNotices() };
  coordinations.set(storage, byTable.set(table, coordination));
  return coordination;
}

/** One table in a Durable Object's SQLite database. Every call runs synchronously, which makes it a snapshot. */
export class DurableObjectBackend implements Backend {
  readonly limits: BackendLimits = SQL_LIMITS;
  readonly billsWrites = true;
  readonly locks: SupervisedLocks;
  readonly notices: Notices;
  readonly storage: DurableObjectStorageLike;
  readonly #table: string;
  readonly #rows: SqlRows;

  constructor(storage: DurableObjectStorageLike, tablePrefix?: string) {
    if (!isBindingWith(storage, "transactionSync")) {
      throw new CheckpointError(
        "invalid_argument",
        "DurableObjectSaver needs the object's own storage. Create it inside the Durable Object, " +
          "as new DurableObjectSaver(ctx.storage); ctx itself, a namespace or a stub will not do.",
      );
    }
    this.storage = storage;
    this.#table = tableName(tablePrefix);
    const run = this.#run.bind(this);
    this.#rows = new SqlRows({ all: run, run }, this.#table);
    ({ locks: this.locks, notices: this.notices } = coordinationOf(storage, this.#table));
  }

  async read(request: ReadRequest): Promise<ReadResult> {
    return this.#withTable(() => this.#rows.read(request));
  }

  async commit(commit: Commit): Promise<boolean> {
    return this.#withTable(() => this.storage.transactionSync(() => this.#rows.apply(commit)));
  }

  /** The output gate holds back a response's start, but not the chunks of a JavaScript stream. */
  async confirm(): Promise<void> {
    // An object learns that it has been replaced only when it touches its storage.
    this.#run("SELECT 1");
    await this.storage.sync?.();
  }

  classify(error: unknown): "passing" | "full" | "permanent" {
    const kind = classifyCloudflare(error);
    // The storage of an object that has been reset never works again, so its caller should hear at once.
    const isReset = Object(error).durableObjectReset === true || /\breset\b/.test(messageOf(error));
    return kind === "passing" && isReset ? "permanent" : kind;
  }

  #run(query: string, ...bindings: unknown[]): Record<string, unknown>[] {
    return this.storage.sql.exec(query, ...bindings).toArray();
  }

  /** The table is missing on first use, and again whenever the application has called `deleteAll`. */
  #withTable<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (isLegacyClass(error)) throw legacyClass(error);
      if (!isMissingTable(error)) throw error;
      this.#run(createTable(this.#table));
      return work();
    }
  }
}

function isLegacyClass(error: unknown): boolean {
  return /SQL is not enabled|not backed by SQL/i.test(messageOf(error));
}

function legacyClass(cause: unknown): CheckpointError {
  return new CheckpointError(
    "unavailable",
    "This Durable Object class has key-value storage, and DurableObjectSaver needs SQLite. Declare the class under " +
      "new_sqlite_classes, not new_classes, in your Wrangler migrations. A class that is already deployed cannot " +
      "change its storage: add a new one.",
    { cause },
  );
}
