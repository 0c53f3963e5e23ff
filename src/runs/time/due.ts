import type { KeyRange } from "../../backend/backend.js";
import { decodeKey, encodeKey, ordinal, parseOrdinal, prefixRange } from "../../backend/keys.js";
import { DUE_IN_SCOPES } from "../../backend/scoped.js";
import { now } from "../../base/clock.js";
import { PREFIX } from "../../storage/keyspace.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import type { Head } from "../../threads/index.js";
import { hasUnfinished, type Note, noteOf } from "../note.js";

// The index of due times. A thread has at most one entry, which its head names, and so has each schedule without a thread.

const MAX_RETRY_MS = 60 * 60 * 1000;
const PAGE_ENTRIES = 100;

/** One store's own index, or else the copy that an unscoped store has of all scopes' indexes. */
export type DueIndex = "own" | "scopes";

export interface DueEntry {
  readonly key: string;
  readonly time: number;
  /** Empty for a schedule without a thread. */
  readonly threadId: string;
  readonly scope: string | undefined;
}

export function isDue(time: number | undefined): boolean {
  return time !== undefined && time <= now();
}

export function earliest(...times: readonly (number | undefined)[]): number | undefined {
  const set = times.filter((time) => time !== undefined);
  return set.length > 0 ? Math.min(...set) : undefined;
}

/** Whether the thread's run waits for a time or an event that has yet to come. */
export function isResting(threadId: string, head: Head | null | undefined): boolean {
  const { run } = noteOf(threadId, head);
  return run?.phase === "waiting" && !isDue(run.due);
}

/** Whether a process should be at work on the thread. */
export function needsWork(threadId: string, head: Head | null | undefined): boolean {
  return isDue(head?.lease?.due) || (hasUnfinished(threadId, head) && !isResting(threadId, head));
}

/** A thread's schedules, once whatever may have held them back has changed. */
export function released(scheduled: Note["scheduled"]): Note["scheduled"] {
  return scheduled && { ...scheduled, due: Math.min(scheduled.due, Math.max(scheduled.first, now())) };
}

function rangesAround(index: DueIndex, time: number): [upTo: KeyRange, after: KeyRange] {
  const prefix = encodeKey(index === "own" ? PREFIX.due : DUE_IN_SCOPES);
  const { start, end } = prefixRange(prefix);
  const split = prefix + encodeKey(ordinal(time + 1));
  return [
    { start, end: split },
    { start: split, end },
  ];
}

function entryOf(key: string): DueEntry {
  const [prefix, time = "", threadId = "", ...rest] = decodeKey(key);
  return { key, time: parseOrdinal(time), threadId, scope: prefix === DUE_IN_SCOPES ? rest.at(-1) : undefined };
}

/** What is due by then, the earliest first. */
export async function* dueEntries(records: RecordStore, index: DueIndex, time: number): AsyncGenerator<DueEntry> {
  for await (const page of pagesOf(records, rangesAround(index, time)[0], { limit: PAGE_ENTRIES }))
    yield* page.map(({ key }) => entryOf(key));
}

/** When to try again what was due at `time` and still is. The longer it has been stuck, the later. */
export function retryTime(time: number, retryMs: number): number {
  return now() + Math.max(retryMs, Math.min(MAX_RETRY_MS, Math.ceil((now() - time) / 4)));
}

/** When to look at these indexes next, having last looked at `lookedAt`. It takes one read. */
export async function nextLook(
  records: RecordStore,
  indexes: readonly DueIndex[],
  lookedAt: number,
  retryMs: number,
): Promise<{ readonly time: number | undefined; readonly isOverdue: boolean }> {
  const scans = indexes.flatMap((index) =>
    rangesAround(index, lookedAt).map((range, i) => ({ ...range, limit: 1, reverse: i === 0 })),
  );
  const times = (await records.read([], scans)).scans.flat().map(({ key }) => entryOf(key).time);
  return {
    time: earliest(...times.map((time) => (time <= lookedAt ? retryTime(time, retryMs) : time))),
    isOverdue: times.some((time) => time <= lookedAt),
  };
}
