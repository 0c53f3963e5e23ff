import { rmSync, statSync } from "node:fs";
import { quote } from "../../base/errors.js";
import { formatBytes, plural } from "../../inspector/format.js";
import type { Command } from "../command.js";
import { CommandError, EXIT, usageError } from "../errors.js";
import { storeTables } from "../files/contents.js";
import { openDatabase, sizeOnDisk, tablesOf } from "../files/database.js";
import { kindOf } from "../files/kind.js";
import { hasLangGraphTables, importInto, type Source, sourceAt } from "../import/index.js";
import { explain } from "../stores.js";
import { table } from "../terminal.js";

/** Resolves to whether the target is new. */
async function checkFiles({ file: source, kind }: Source, target: string): Promise<boolean> {
  const targetKind = await kindOf(target);
  if (kind === "sqlite") {
    const database = openDatabase(source, "read");
    const isOurs = storeTables(database).length > 0 && !hasLangGraphTables(database);
    database.close();
    if (isOurs)
      throw usageError(
        `${source} is a store of this package already. If it is the TARGET, name it second. To copy a thread of it, export that first.`,
      );
  }
  if (targetKind === undefined) return true;
  if (targetKind !== "sqlite" && targetKind !== "empty") {
    throw new CommandError(
      `${target} is not a SQLite database. TARGET must be one, or a file that does not exist yet.`,
    );
  }
  const [from, to] = [statSync(source, { bigint: true }), statSync(target, { bigint: true })];
  if (from.ino === to.ino && from.dev === to.dev) throw usageError("SOURCE and TARGET are the same file.");
  return false;
}

export const importCommand: Command = {
  operands: ["SOURCE", "TARGET", "[THREAD]"],
  summary: "Bring in an export, or the checkpoints of LangGraph's savers",
  details:
    "Brings all threads of SOURCE, or one, into the SQLite store TARGET, which is created if need be.\n" +
    "SOURCE is an export file, a file of LangGraph's SqliteSaver from JS or Python, or the\n" +
    ".langgraph_api folder of JS langgraph dev. It is not changed. After an interruption, run\n" +
    "the command again. The options and the key are those of TARGET.",
  options: [],
  async run({ operands: [source, target = "", threadId], stores, progress, signal, print, warn }) {
    const found = await sourceAt(source);
    const isNew = await checkFiles(found, target);
    const targetBytesBefore = sizeOnDisk(target);
    const { saver, database } = stores.create(target);
    const onProgress = (done: number, total?: number): void => progress.show("Importing", done, total);
    const result = await importInto(saver, found, { threadId, signal, onProgress }).catch((error: unknown) => {
      const isUnused = isNew && tablesOf(database).length === 0;
      stores.close();
      if (isUnused) rmSync(target, { force: true });
      throw explain(error, target);
    });
    // Closing moves the log into the file, unless an application has it open too.
    stores.close();
    const { format, threads, checkpoints, failed, notes } = result;
    const [sourceBytes, targetBytes] = [sizeOnDisk(found.file), sizeOnDisk(target)];
    const earlier =
      targetBytesBefore > 0
        ? `, of which ${formatBytes(Math.min(targetBytes, targetBytesBefore))} were there already`
        : "";
    print({ ...result, sourceBytes, targetBytesBefore, targetBytes }, () => [
      `Read ${plural(threads, "thread")} with ${plural(checkpoints, "checkpoint")} from ${format}.`,
      `Added ${plural(result.addedThreads, "thread")} and ${plural(result.addedCheckpoints, "checkpoint")}.`,
      ...table([
        ["Before", `${formatBytes(sourceBytes)} in ${source}`],
        ["After", `${formatBytes(targetBytes)} in ${target}${earlier}`],
      ]),
      ...notes,
    ]);
    for (const each of failed) warn(`The thread ${quote(each.threadId)} was left out. ${each.reason}`, EXIT.failed);
  },
};
