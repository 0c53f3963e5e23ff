import { existsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { CommandError } from "../errors.js";
import { type Database, explainSqlite } from "../files/database.js";
import { visitJson } from "./json-file.js";
import { withScratchDatabase } from "./scratch.js";
import { Tables } from "./tables.js";
import { importThreads } from "./threads.js";
import type { Imported, ImportOptions } from "./types.js";

// JS `langgraph dev` keeps a MemorySaver as one JSON value, with its bytes in base64. A thread's checkpoints and writes
// are far apart in that, so they are first sorted into tables like those of a SqliteSaver.

export const DEV_FOLDER: string = ".langgraph_api";
export const DEV_FILE: string = ".langgraphjs_api.checkpointer.json";
const OPS_FILE = ".langgraphjs_ops.json";
const STORE_FILE = ".langgraphjs_api.store.json";

/** A store with no items takes about half of this. */
const EMPTY_STORE_BYTES = 200;

const SCHEMA = `
  CREATE TABLE checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_id, checkpoint, metadata,
    PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id));
  CREATE TABLE writes (thread_id, checkpoint_ns, checkpoint_id, task_id, idx, task_path, channel, type, value,
    PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx));
  CREATE TABLE threads (thread_id PRIMARY KEY, metadata)`;

/** A MemorySaver drops the type of a value, which is "bytes" for a Uint8Array. */
function typeOf(data: Buffer): string {
  try {
    JSON.parse(data.toString());
    return "json";
  } catch {
    return "bytes";
  }
}

async function loadCheckpoints(
  database: Database,
  path: string,
  { signal, threadId: only }: ImportOptions,
): Promise<void> {
  const putCheckpoint = database.prepare("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)");
  const putWrite = database.prepare("INSERT OR REPLACE INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
  const bytes = (text: string): Buffer => Buffer.from(text, "base64");
  const isWanted = (threadId: unknown): boolean => only === undefined || only === threadId;
  await visitJson(path, ["$.json.storage.*.*.*", "$.json.writes.*.*"], signal, ([, part, ...keys], value) => {
    try {
      if (part === "storage") {
        const [checkpoint, metadata, parent] = value as [string, string, string | null];
        if (isWanted(keys[0])) putCheckpoint.run(...keys, parent ?? null, bytes(checkpoint), bytes(metadata));
        return;
      }
      const [taskId, channel, text, taskPath] = value as [string, string, string, string?];
      const [threadId, ns, id] = JSON.parse(keys[0] as string) as [string, string | null, string];
      const [index, data] = [Number(keys[1]?.split(",").at(-1)), bytes(text)];
      if (isWanted(String(threadId)))
        putWrite.run(String(threadId), ns ?? "", id, taskId, index, taskPath ?? "", channel, typeOf(data), data);
    } catch (cause) {
      if (!(cause instanceof TypeError || cause instanceof SyntaxError)) throw explainSqlite(cause, "A temporary file");
      throw new CommandError(`${path} is damaged: an entry of its ${part} is not as "langgraph dev" writes it.`, {
        cause,
      });
    }
  });
}

/** Resolves to the notes about it. The checkpoints are worth having without their titles. */
async function loadMetadata(database: Database, path: string, signal: AbortSignal): Promise<string[]> {
  if (!existsSync(path)) return [`There is no ${OPS_FILE} beside it, so the threads have no metadata.`];
  const put = database.prepare("INSERT OR REPLACE INTO threads VALUES (?, ?)");
  try {
    await visitJson(path, ["$.json.threads.*.metadata"], signal, (keys, value) =>
      put.run(keys[2], JSON.stringify(value ?? {})),
    );
    return [];
  } catch (error) {
    if (!(error instanceof CommandError)) throw error;
    database.exec("DELETE FROM threads");
    return [`The threads have no metadata, since ${error.message}`];
  }
}

export function importDevFile(target: EdgeSaver, path: string, options: ImportOptions): Promise<Imported> {
  return withScratchDatabase(async (database) => {
    options.onProgress(0);
    database.exec(`${SCHEMA}; BEGIN`);
    await loadCheckpoints(database, path, options);
    const notes = await loadMetadata(database, join(dirname(path), OPS_FILE), options.signal);
    database.exec("COMMIT");
    const store = statSync(join(dirname(path), STORE_FILE), { throwIfNoEntry: false });
    if (store && store.size > EMPTY_STORE_BYTES) notes.push(`The items in ${STORE_FILE} were not imported.`);

    const tables = new Tables(database);
    const neverRun = database.prepare("SELECT thread_id FROM threads EXCEPT SELECT thread_id FROM checkpoints").all();
    const threads = [
      ...neverRun.map((row) => ({ threadId: String(row.thread_id), checkpoints: 0 })),
      ...tables.threads(),
    ];
    const find = database.prepare("SELECT metadata FROM threads WHERE thread_id = ?");
    const metadataOf = (id: string): Record<string, unknown> | undefined =>
      JSON.parse((find.get(id)?.metadata ?? "null") as string) ?? undefined;
    const report = await importThreads(target, { path, tables, threads, metadataOf }, options);
    return report.result('the file of JS "langgraph dev"', notes);
  });
}
