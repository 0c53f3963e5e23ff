import { createHash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { hasCode, messageOf, throwIfAborted } from "../../base/errors.js";
import { coreOf } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { configOf } from "../../langgraph/tuples.js";
import { CommandError } from "../errors.js";
import { explainSqlite } from "../files/database.js";
import { CLASH, deliver } from "./deliver.js";
import { type Receipt, readReceipt, writeReceipt } from "./receipts.js";
import type { Note } from "./report.js";
import { withScratchSaver } from "./scratch.js";
import type { Step } from "./stored-step.js";
import type { Entry, ListedThread, Tables } from "./tables.js";
import { Translation } from "./translate.js";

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
  /** Whether it comes back, since the target lacks it and the user has named it. */
  readonly restores: boolean;
  /** Counts a checkpoint. */
  readonly tick: () => void;
}

/** A fault of one thread, which does not stop the others. */
export class ThreadError extends Error {}

/** SQLite never waits, so nothing else would let a signal or a timer through. */
async function yieldUnlessAborted(signal: AbortSignal): Promise<void> {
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
    await yieldUnlessAborted(signal);
  }
  const metadata = source.metadataOf?.(from);
  if (metadata) await scratch.updateThread(to, metadata);
  if (createdAt > 0)
    await coreOf(scratch, "scratch").threads.mutate(to, (tx) => void (tx.head.activity.createdAt = createdAt));
  return [...translation.notes];
}

const SQLITE_CORRUPT = 11;

/** A lock, a full disk or an abort would meet every other thread too. A damaged page need not. */
function classified(error: unknown, path: string): unknown {
  if (hasCode(error, "aborted", "storage_full", "storage_failed")) return error;
  const explained = explainSqlite(error, path);
  const code = explained instanceof CommandError ? (explained.cause as { errcode: number }).errcode : SQLITE_CORRUPT;
  return (code & 0xff) === SQLITE_CORRUPT ? new ThreadError(messageOf(explained), { cause: error }) : explained;
}

/** Runs `work` on one state of the source's thread. */
async function reading<T>(
  { source, from }: Job,
  work: (entries: Entry[], fingerprint: string) => Promise<T>,
): Promise<T> {
  const { tables, metadataOf, path } = source;
  try {
    return await tables.inSnapshot(() => {
      const entries = tables.entries(from);
      const summary = JSON.stringify([entries, tables.extentOfWrites(from), metadataOf?.(from)]);
      return work(entries, createHash("sha256").update(summary).digest("base64url").slice(0, 16));
    });
  } catch (error) {
    throw classified(error, path);
  }
}

export async function importThread(job: Job): Promise<Receipt> {
  const { target, to, signal } = job;
  await yieldUnlessAborted(signal);
  const known = job.restores ? undefined : await readReceipt(target, to);
  if (known && (await reading(job, async (_, fingerprint) => fingerprint === known.fingerprint))) return known;
  return withScratchSaver(target, async (scratch) => {
    const receipt = await reading(job, async (entries, fingerprint) => ({
      fingerprint,
      notes: await build(job, entries, scratch),
    }));
    if (!(await deliver(scratch, target, to, job))) throw new ThreadError(CLASH);
    await writeReceipt(target, to, receipt);
    return receipt;
  });
}
