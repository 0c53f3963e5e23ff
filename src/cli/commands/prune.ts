import { hasCode } from "../../base/errors.js";
import { formatBytes, plural } from "../../inspector/format.js";
import type { Command } from "../command.js";
import { EXIT, usageError } from "../errors.js";
import { writeExport } from "../files/export-file.js";
import { countOption } from "../options.js";
import { threadIdsOf } from "../thread-ids.js";

export const pruneCommand: Command = {
  operands: ["FILE", "[THREAD]"],
  summary: "Remove all but the last checkpoints",
  details:
    "Removes all but the last checkpoints of each thread, or of one. That cannot be undone.\n" +
    "SQLite uses the freed space again, and its file shrinks only with a VACUUM.\nAn export file is replaced by a smaller one.",
  options: ["keep-last", "all-scopes"],
  async run({ operands: [path, only], options, stores, progress, signal, print, warn }) {
    const keepLast = countOption(options, "keep-last", 1);
    if (keepLast === undefined) throw usageError("Say how many checkpoints each thread keeps, as in --keep-last 10");
    const opened =
      only === undefined ? await stores.open(path, "write") : [await stores.withThread(path, only, "write")];
    const total = { threads: 0, checkpoints: 0, bytes: 0 };
    let seen = 0;
    await stores.each(opened, async (store) => {
      const { saver, database } = store;
      const onDamage = (message: string): void => warn(`${store.path}: ${message}`, EXIT.damaged);
      const ids = only === undefined ? await threadIdsOf(store, onDamage) : [only];
      seen += ids.length;
      for (const [i, threadId] of ids.entries()) {
        const onProgress = progress.ofEach("Pruning", i, ids.length);
        const pruned = await saver.pruneThread(threadId, { keepLast, signal, onProgress }).catch((error: unknown) => {
          if (hasCode(error, "damaged")) onDamage(error.message);
          else if (!hasCode(error, "thread_not_found")) throw error;
        });
        if (!pruned?.bytes) continue;
        if (!database) await writeExport(store.path, saver.exportThread(threadId, { signal }));
        total.threads++;
        total.checkpoints += pruned.checkpoints;
        total.bytes += pruned.bytes;
      }
    });
    if (seen === 0 && stores.hasOtherScopes) throw usageError("Nothing was pruned, since every thread is in a scope.");
    print(total, () => [
      `Removed ${plural(total.checkpoints, "checkpoint")} from ${plural(total.threads, "thread")}, which freed ${formatBytes(total.bytes)}.`,
    ]);
  },
};
