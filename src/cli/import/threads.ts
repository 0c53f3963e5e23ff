import { createHash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { hasCode, messageOf, quote, throwIfAborted } from "../../base/errors.js";
import { coreOf } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { configOf } from "../../langgraph/tuples.js";
import { CommandError } from "../errors.js";
import { explainSqlite } from "../files/database.js";
import { CLASH, deliver } from "./deliver.js";
import { readReceipt, writeReceipt } from "./receipts.js";
import { type Note, Report } from "./report.js";
import { withScratchSaver } from "./scratch.js";
import type { Step } from "./stored-step.js";
import type { Entry, ListedThread, Tables } from "./tables.js";
import { Translation } from "./translate.js";
import type { ImportOptions } from "./types.js";

export interface Source {
  readonly path: string;
  readonly tables: Tables;
  /** From the first used to the last. */
  readonly threads: readonly ListedThread[];
  readonly metadataOf?: (threadId: string) => Record<string, unknown> | undefined;
}

/** One thread on its way. */
interface Job {
  readonly source: Source;
  readonly target: EdgeSaver;
  /** Its id in the source, and in the target. */
  readonly from: string;
  readonly to: string;
  readonly signal: AbortSignal;
  /** Counts a checkpoint. */
  readonly tick: () => void;
}

/** A fault of one thread, which does not stop the others. */
class ThreadError extends Error {}

/** SQLite never waits, so nothing else would let a signal or a timer through. */
async function breathe(signal: AbortSignal): Promise<void> {
  await setImmediate();
  throwIfAborted(signal);
}

async function putStep(
  saver: EdgeSaver,
  threadId: string,
  { ns, parent, checkpoint, metadata, tasks }: Step,
): Promise<void> {
  const configurable = { thread_id: threadId, checkpoint_ns: ns, checkpoint_id: parent };
  await saver.put({ configurable }, checkpoint, metadata, checkpoint.channel_versions);
  const config = configOf(threadId, ns, checkpoint.id);
  await Promise.all(tasks.map(({ id, path, writes }) => saver.putWrites(config, writes, id, path)));
}

async function build(
  { source, from, to, signal, tick }: Job,
  entries: readonly Entry[],
  scratch: EdgeSaver,
): Promise<Note[]> {
  const translation = new Translation(source.tables, from, entries);
  let createdAt = Number.NaN;
  for (const step of translation.steps()) {
    await putStep(scratch, to, step);
    createdAt ||= Date.parse(step.checkpoint.ts);
    tick();
    await breathe(signal);
  }
  const metadata = source.metadataOf?.(from);
  if (metadata) await scratch.updateThread(to, metadata);
  if (createdAt > 0)
    await coreOf(scratch, "scratch").threads.mutate(to, (tx) => void (tx.head.activity.createdAt = createdAt));
  return [...translation.notes];
}

/** A lock, a full disk or an abort would meet every other thread too. */
function blame(error: unknown, path: string): unknown {
  if (hasCode(error, "aborted", "storage_full", "storage_failed")) return error;
  const explained = explainSqlite(error, path);
  if (explained instanceof CommandError && !/damaged/.test(explained.message)) return explained;
  return new ThreadError(messageOf(explained), { cause: error });
}

async function importThread(job: Job): Promise<[checkpoints: number, notes: readonly Note[]]> {
  const { source, target, from, to } = job;
  const { tables } = source;
  const read = <T>(work: (entries: Entry[], fingerprint: string) => Promise<T>): Promise<T> =>
    tables
      .inSnapshot(() => {
        const entries = tables.entries(from);
        const parts = [entries, tables.extentOfWrites(from), source.metadataOf?.(from)];
        return work(entries, createHash("sha256").update(JSON.stringify(parts)).digest("base64url").slice(0, 16));
      })
      .catch((error: unknown) => Promise.reject(blame(error, source.path)));

  const known = await readReceipt(target, to);
  const unchanged =
    known && (await read(async (entries, fingerprint) => (fingerprint === known.fingerprint ? entries : undefined)));
  if (unchanged) return [unchanged.length, known.notes];
  return withScratchSaver(target, async (scratch) => {
    const [count, receipt] = await read(
      async (entries, fingerprint) =>
        [entries.length, { fingerprint, notes: await build(job, entries, scratch) }] as const,
    );
    if (!(await deliver(scratch, target, to, job.signal))) throw new ThreadError(CLASH);
    await writeReceipt(target, to, receipt);
    return [count, receipt.notes];
  });
}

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
    await breathe(signal);
    const [to, end] = [newId(from), done + checkpoints];
    const tick = (): void => onProgress(Math.min(++done, end), total);
    try {
      const [count, notes] = await importThread({ source, target, from, to, signal, tick });
      const isThere = (await target.getThread(to)) !== undefined;
      report.add(to, count, isThere ? [...notes, ...(to === from ? [] : ["renamed" as const])] : ["deleted"]);
    } catch (error) {
      if (!(error instanceof ThreadError || hasCode(error, "damaged", "unknown_type", "invalid_argument"))) throw error;
      report.fail(to, messageOf(error));
    }
    done = end;
    onProgress(done, total);
  }
  return report;
}
