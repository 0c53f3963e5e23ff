import { cpSync } from "node:fs";
import { join } from "node:path";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { importInto, sourceAt } from "../../src/cli/import/index.js";
import { connect } from "../sqlite/driver.js";
import { testFile } from "../sqlite/harness.js";

/** A copy, since even a reader of SQLite may leave files beside it. */
export function fixture(name: string): string {
  const path = join(testFile().folder, name);
  cpSync(join(import.meta.dirname, "fixtures", name), path, { recursive: true });
  return path;
}

export function edit(path, sql) {
  const database = connect(path);
  database.exec(sql);
  database.close();
  return path;
}

export async function run(target, path: string, options = {}) {
  const defaults = { threadId: undefined, signal: new AbortController().signal, onProgress() {} };
  return importInto(target, await sourceAt(path), { ...defaults, ...options });
}

export async function imported(name: string, threadId?: string) {
  const saver = new InMemorySaver();
  return { saver, result: await run(saver, fixture(name), { threadId }) };
}

export const on = (thread_id: string) => ({ configurable: { thread_id } });

export const idsIn = async (saver) => (await Array.fromAsync(saver.listThreads())).map(({ threadId }) => threadId);
