import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { hasCode, quote } from "../../base/errors.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { CommandError } from "../errors.js";
import { CLASH, checkpointsIn, deliver } from "./deliver.js";
import { readReceipt, writeReceipt } from "./receipts.js";
import { Report } from "./report.js";
import { withScratchSaver } from "./scratch.js";
import type { Imported, ImportOptions } from "./types.js";

async function load(
  scratch: EdgeSaver,
  path: string,
  { signal, onProgress }: ImportOptions,
): Promise<[threadId: string, fingerprint: string]> {
  const [hash, { size }] = [createHash("sha256"), statSync(path)];
  const file = createReadStream(path);
  const chunks = file[Symbol.asyncIterator]();
  const stream = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) return controller.close();
      hash.update(value);
      controller.enqueue(value);
      onProgress(file.bytesRead, size);
    },
  });
  try {
    return [await scratch.importThread(stream, { signal }), hash.digest("base64url")];
  } catch (cause) {
    if (!hasCode(cause, "invalid_export", "newer_format", "limit_exceeded")) throw cause;
    throw new CommandError(`${path} cannot be imported. ${cause.message}`, { cause });
  } finally {
    file.destroy();
  }
}

/** Unlike other sources, an export brings back a thread that was deleted, since it may be that thread's backup. */
export function importExportFile(target: EdgeSaver, path: string, options: ImportOptions): Promise<Imported> {
  const { signal } = options;
  return withScratchSaver(target, async (scratch) => {
    const [threadId, fingerprint] = await load(scratch, path, options);
    if (threadId !== (options.threadId ?? threadId)) {
      throw new CommandError(`${path} holds only the thread ${quote(threadId)}.`);
    }
    const before = await checkpointsIn(target, threadId);
    const isKnown = before !== undefined && (await readReceipt(target, threadId))?.fingerprint === fingerprint;
    const report = new Report();
    if (isKnown || (await deliver(scratch, target, threadId, { signal, restores: true }))) {
      if (!isKnown) await writeReceipt(target, threadId, { fingerprint, notes: [] });
      report.add(
        threadId,
        (await checkpointsIn(scratch, threadId)) ?? 0,
        [before, await checkpointsIn(target, threadId)],
        [],
      );
    } else report.fail(threadId, CLASH);
    return report.result("an export file");
  });
}
