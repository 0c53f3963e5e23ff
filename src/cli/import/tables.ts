import { type Database, tablesOf } from "../files/database.js";
import type { Stored } from "./values/decode.js";

/** Where a checkpoint is in its thread. */
export interface Entry {
  readonly ns: string;
  readonly id: string;
}

export interface CheckpointRow {
  readonly parent: string | null;
  readonly checkpoint: Stored;
  readonly metadata: Stored;
}

export interface WriteRow extends Stored {
  readonly taskId: string;
  readonly path: string;
  readonly channel: string;
}

export interface ListedThread {
  readonly threadId: string;
  readonly checkpoints: number;
}

type Statement = ReturnType<Database["prepare"]>;

/** Gives the first of some columns that a table has, or else `absent`. */
function columnsOf(
  database: Database,
  table: string,
): (names: readonly string[], absent?: string) => string | undefined {
  const present = database
    .prepare("SELECT name FROM pragma_table_info(?)")
    .all(table)
    .map(({ name }) => name);
  return (names, absent) => names.find((name) => present.includes(name)) ?? absent;
}

const ID = ["checkpoint_id", "thread_ts"];

export function hasLangGraphTables(database: Database): boolean {
  const column = columnsOf(database, "checkpoints");
  return [["thread_id"], ID, ["checkpoint"]].every((names) => column(names));
}

/** The two tables of every release of `SqliteSaver`, under one set of names. */
function queriesOf(database: Database): { checkpoints: string; writes: string } {
  const [c, w] = [columnsOf(database, "checkpoints"), columnsOf(database, "writes")];
  const checkpoints = `(SELECT thread_id AS thread, ${c(["checkpoint_ns"], "''")} AS ns, ${c(ID)} AS id,
    ${c(["parent_checkpoint_id", "parent_ts", "parent_id"], "NULL")} AS parent, ${c(["type"], "NULL")} AS type,
    checkpoint, ${c(["metadata"], "NULL")} AS metadata FROM checkpoints)`;
  const hasWrites = tablesOf(database).includes("writes");
  const writes = `(SELECT ${w(["thread_id"], "NULL")} AS thread, ${w(["checkpoint_ns"], "''")} AS ns, ${w(ID, "NULL")} AS id,
    ${w(["task_id"], "NULL")} AS taskId, ${w(["task_path"], "''")} AS path, ${w(["idx"], "0")} AS idx,
    ${w(["channel"], "NULL")} AS channel, ${w(["type"], "NULL")} AS type, ${w(["value"], "NULL")} AS data
    ${hasWrites ? "FROM writes" : ""})`;
  return { checkpoints, writes };
}

/** Reads the tables of LangGraph's `SqliteSaver`, one checkpoint at a time. */
export class Tables {
  readonly #database: Database;
  readonly #queries: Record<"threads" | "entries" | "checkpoint" | "writes" | "writtenTo" | "extent", Statement>;

  constructor(database: Database) {
    const { checkpoints, writes } = queriesOf(database);
    const one = "WHERE thread = ? AND ns = ? AND id = ?";
    this.#database = database;
    this.#queries = {
      threads: database.prepare(
        `SELECT thread AS threadId, count(*) AS checkpoints FROM ${checkpoints} GROUP BY thread ORDER BY max(id), thread`,
      ),
      entries: database.prepare(`SELECT ns, id FROM ${checkpoints} WHERE thread = ? ORDER BY id, ns`),
      checkpoint: database.prepare(`SELECT parent, type, checkpoint, metadata FROM ${checkpoints} ${one}`),
      writes: database.prepare(`SELECT taskId, path, channel, type, data FROM ${writes} ${one} ORDER BY taskId, idx`),
      writtenTo: database.prepare(`SELECT DISTINCT id FROM ${writes} WHERE thread = ? AND channel = ?`),
      extent: database.prepare(`SELECT count(*), total(length(data)) FROM ${writes} WHERE thread = ?`),
    };
  }

  /** From the first used to the last, since a checkpoint's id begins with its time. */
  threads(): ListedThread[] {
    return this.#queries.threads.all() as unknown as ListedThread[];
  }

  /** Oldest first. */
  entries(threadId: string): Entry[] {
    return this.#queries.entries.all(threadId) as unknown as Entry[];
  }

  checkpoint(threadId: string, { ns, id }: Entry): CheckpointRow | undefined {
    const row = this.#queries.checkpoint.get(threadId, ns, id);
    if (!row) return undefined;
    const { parent, type, checkpoint, metadata } = row;
    return {
      parent,
      checkpoint: { type, data: checkpoint },
      metadata: { type: null, data: metadata },
    } as CheckpointRow;
  }

  writes(threadId: string, { ns, id }: Entry): WriteRow[] {
    return this.#queries.writes.all(threadId, ns, id) as unknown as WriteRow[];
  }

  /** The ids of the checkpoints that have a write to this channel. */
  writtenTo(threadId: string, channel: string): string[] {
    return this.#queries.writtenTo.all(threadId, channel).map(({ id }) => String(id));
  }

  /** The number and size of a thread's writes. Each result and each answer adds to them. */
  extentOfWrites(threadId: string): unknown[] {
    return Object.values(this.#queries.extent.get(threadId) ?? {});
  }

  /** Runs `read` on one state of the file, whatever its application writes meanwhile. */
  async inSnapshot<T>(read: () => Promise<T>): Promise<T> {
    this.#database.exec("SAVEPOINT snapshot");
    try {
      return await read();
    } finally {
      try {
        this.#database.exec("RELEASE snapshot");
      } catch {
        // After some errors, SQLite has ended the transaction by itself.
      }
    }
  }
}
