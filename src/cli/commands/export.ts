import { existsSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { exportName, formatBytes } from "../../inspector/format.js";
import type { Command } from "../command.js";
import { CommandError, usageError } from "../errors.js";
import { sizeOnDisk } from "../files/database.js";
import { writeExport } from "../files/export-file.js";

export const exportCommand: Command = {
  operands: ["FILE", "THREAD"],
  summary: "Write a thread to an export file",
  details:
    "Writes a thread with all its history to a file that any saver can import.\nThe file is not encrypted, even if the store is.",
  options: ["output", "all-scopes"],
  async run({ operands: [path, threadId = ""], options, stores, progress, signal, print }) {
    const output = options.output === "-" ? undefined : options.output;
    if (output === "" || (output === undefined && (process.stdout.isTTY || options.json))) {
      throw usageError(`An export is binary. Name a file for it, as in --output ${exportName(threadId)}`);
    }
    if (output !== undefined && existsSync(output)) {
      throw new CommandError(`${output} exists already. Remove it, or name another file.`);
    }
    await stores.each([await stores.withThread(path, threadId)], async ({ saver }) => {
      const file = saver.exportThread(threadId, { signal, onProgress: ({ done }) => progress.show("Exporting", done) });
      if (output === undefined) return pipeline(file, process.stdout, { end: false }).finally(() => progress.clear());
      await writeExport(output, file);
      const bytes = sizeOnDisk(output);
      print({ threadId, file: output, bytes }, () => [`Wrote ${formatBytes(bytes)} to ${output}.`]);
    });
  },
};
