import type { Commit, Row } from "../../backend/backend.js";
import { decodeKey, prefixRange } from "../../backend/keys.js";
import { equalBytes } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { DamageError } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { asCount, asList } from "../../codec/cbor.js";
import { PAGE_ROWS, pagesOf, type Records } from "../../storage/storage.js";
import { type Head, parseHead, recencyKeyOf } from "../schema/head.js";
import {
  activeRunKey,
  headKey,
  metadataKey,
  RECENCY,
  recencyKey,
  STAGING,
  stagingKey,
  ThreadKeys,
} from "../schema/keys.js";
import { isRunning } from "../schema/lease.js";
import type { Engine } from "../session/session.js";
import { StaleError } from "../session/snapshot.js";
import { findRecencyEntry, type ThreadEntry, threadsOf } from "./catalog.js";

/** A copy or an import that has written nothing for this long has died. */
const STAGING_TIMEOUT_MS = 600_000;
const PAGE_THREADS = 100;
/** About how many rows one commit may remove, unless a single thread has more. */
const STEP_ROWS = 50_000;

type Removal = Omit<Commit, "puts">;

/** Where a thread's rows are: under its incarnation, and at the key of its recency entry. */
interface Life {
  readonly incarnation: string;
  readonly key: string;
}

function lifeOf(head: Head): Life {
  return { incarnation: head.incarnation, key: recencyKeyOf(head) };
}

/** One commit removes all of a thread, so none is ever seen half deleted, and none leaves bytes behind. */
function removalOf(threadId: string, head: Uint8Array | undefined, life: Life | undefined): Removal {
  return {
    expect: [{ key: headKey(threadId), value: head }],
    deleteRanges: life ? new ThreadKeys(life.incarnation).ranges : [],
    deletes: [headKey(threadId), metadataKey(threadId), activeRunKey(threadId), ...(life ? [life.key] : [])],
  };
}

export function removalOfThread({ threadId, head }: Pick<ThreadEntry, "threadId" | "head">): Removal {
  return removalOf(threadId, head.bytes, lifeOf(head));
}

/** Removes what a copy or an import left unfinished, unless it has written since this marker was read. */
export function discardStaging(records: Records, marker: Row): Promise<boolean> {
  const deleteRanges = new ThreadKeys(decodeKey(marker.key)[2] ?? "").ranges;
  return records.commit({ expect: [marker], deleteRanges, deletes: [marker.key] });
}

export async function deleteThread(engine: Engine, threadId: string): Promise<void> {
  const { records } = engine;
  await engine.attempt(threadId, async (cache) => {
    const key = headKey(threadId);
    const markers = { ...prefixRange(stagingKey(threadId)), limit: PAGE_ROWS };
    const { values, scans } = await records.read([key, metadataKey(threadId)], [markers]);
    for (const marker of scans[0] ?? []) if (!(await discardStaging(records, marker))) throw new StaleError();
    const [bytes, metadata] = values;
    cache.head = undefined;
    cache.forget();
    if (!bytes && !metadata) return;
    const head = await (bytes &&
      records.decode(key, bytes, parseHead).catch((error: unknown) => {
        if (!(error instanceof DamageError)) throw error;
      }));
    // A damaged or lost head must not make a thread impossible to delete, since it stops every listing of threads.
    const life = head ? lifeOf(head) : await findRecencyEntry(records, threadId);
    if (!(await records.commit(removalOf(threadId, bytes, life)))) throw new StaleError();
  });
  engine.announce(threadId);
}

export interface Expiry {
  /** The ids of the threads that were deleted. */
  readonly deleted: string[];
  /** False if it stopped at its limit, and should be called again. */
  readonly done: boolean;
}

/** Threads that fit one commit. */
function* stepsOf(threads: readonly ThreadEntry[], maxThreads: number): Generator<ThreadEntry[]> {
  let step: ThreadEntry[] = [];
  let rows = 0;
  for (const thread of threads) {
    const own = 2 * thread.head.commits + thread.head.next;
    if (step.length > 0 && (step.length === maxThreads || rows + own > STEP_ROWS)) {
      yield step;
      [step, rows] = [[], 0];
    }
    step.push(thread);
    rows += own;
  }
  if (step.length > 0) yield step;
}

/** Resolves to those that went. A thread that was used after it was read stays. */
async function removeThreads(records: Records, threads: readonly ThreadEntry[]): Promise<readonly ThreadEntry[]> {
  const removals = threads.map(removalOfThread);
  const accepted = await records.commit({
    expect: removals.flatMap(({ expect }) => expect),
    deleteRanges: removals.flatMap(({ deleteRanges }) => deleteRanges),
    deletes: removals.flatMap(({ deletes }) => deletes),
  });
  if (accepted) return threads;
  const { values } = await records.read(threads.map(({ threadId }) => headKey(threadId)));
  const gone = threads.filter((_, i) => !values[i]);
  const untouched = threads.filter(({ head }, i) => equalBytes(values[i], head.bytes));
  const retry = untouched.length > 0 && untouched.length < threads.length;
  return retry ? [...gone, ...(await removeThreads(records, untouched))] : gone;
}

export async function deleteIdleThreads(engine: Engine, idleMs: number, limit: number, tick: Tick): Promise<Expiry> {
  const { records } = engine;
  for await (const page of pagesOf(records, STAGING)) {
    for (const marker of page) {
      const writtenAt = await records.decode(marker.key, marker.value, (wire) => asCount(asList(wire)[0]));
      if (now() - writtenAt > STAGING_TIMEOUT_MS) await discardStaging(records, marker);
    }
  }

  const cutoff = Math.floor(now() - idleMs);
  const deleted: string[] = [];
  if (cutoff < 0) return { deleted, done: true };
  const range = { start: RECENCY.start, end: prefixRange(recencyKey(cutoff)).end };
  for await (const page of pagesOf(records, range, { limit: PAGE_THREADS })) {
    const idle: ThreadEntry[] = [];
    for (const thread of await threadsOf(records, page)) {
      if (thread.head.updatedAt <= cutoff && !(await isRunning(records, thread.threadId, thread.head)))
        idle.push(thread);
    }
    const room = limit - deleted.length;
    for (const step of stepsOf(idle.slice(0, room), Math.floor(records.backend.limits.batchRows / 6))) {
      const removed = await removeThreads(records, step);
      for (const { threadId } of removed) {
        deleted.push(threadId);
        engine.cache.drop(threadId);
        engine.announce(threadId);
      }
      tick(removed.length);
    }
    if (idle.length > room) return { deleted, done: false };
  }
  return { deleted, done: true };
}
