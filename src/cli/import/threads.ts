import { hasCode, messageOf, quote } from "../../base/errors.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { CommandError } from "../errors.js";
import { checkpointsIn } from "./deliver.js";
import { Report } from "./report.js";
import { importThread, type Source, ThreadError } from "./thread.js";
import type { ImportOptions } from "./types.js";

/** Brings each thread of LangGraph's tables. The progress is in checkpoints. */
export async function importThreads(target: EdgeSaver, source: Source, options: ImportOptions): Promise<Report> {
  const { signal, onProgress, threadId: only } = options;
  const ids = new Set(source.threads.map(({ threadId }) => threadId));
  // LangGraph's SqliteSaver stores the id 42 as "42.0". Every other saver looks for it under "42".
  const newId = (id: string): string => (/^-?\d+\.0$/.test(id) && !ids.has(id.slice(0, -2)) ? id.slice(0, -2) : id);
  const wanted = source.threads.filter(
    ({ threadId }) => only === undefined || only === threadId || only === newId(threadId),
  );
  if (only !== undefined && wanted.length === 0) throw new CommandError(`${source.path} has no thread ${quote(only)}.`);

  const total = wanted.reduce((sum, { checkpoints }) => sum + checkpoints, 0);
  const report = new Report();
  let done = 0;
  for (const { threadId: from, checkpoints } of wanted) {
    const [to, end] = [newId(from), done + checkpoints];
    const tick = (): void => onProgress(Math.min(++done, end), total);
    try {
      const before = await checkpointsIn(target, to);
      const restores = only !== undefined && before === undefined;
      const { notes } = await importThread({ source, target, from, to, restores, signal, tick });
      report.add(
        to,
        checkpoints,
        [before, await checkpointsIn(target, to)],
        to === from ? notes : [...notes, "renamed"],
      );
    } catch (error) {
      if (!(error instanceof ThreadError || hasCode(error, "damaged", "unknown_type", "invalid_argument"))) throw error;
      report.fail(to, messageOf(error));
    }
    done = end;
    onProgress(done, total);
  }
  return report;
}
