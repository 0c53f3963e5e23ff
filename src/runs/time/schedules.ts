import type { Commit, Row, Scan } from "../../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../../backend/keys.js";
import { equalBytes } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import { asCount, asList, asText, optional } from "../../codec/cbor.js";
import { PREFIX } from "../../storage/keyspace.js";
import { type Reader, restOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { DUE_NOTICE, dueKey, type Head, pendingKey, type ThreadStore } from "../../threads/index.js";
import { sameHead } from "../backend-lock.js";
import { changeRuns, type RunChange } from "../change.js";
import { noteOf } from "../note.js";
import { supervised } from "../supervision.js";
import { earliest, released } from "./due.js";
import { boundedRow } from "./rows.js";

// The runs that are to start at a later time. A schedule gets a run's record and number only then, since those go by turn.

const MAX_IN_THREAD = 100;
const PAGE_SCHEDULES = 100;
/** A schedule that is held back is due again when a run ends. This covers an interrupt that a plain call answers. */
const HOLD_MS = 24 * 60 * 60 * 1000;

export interface Schedule {
  readonly id: string;
  /** Empty if each of its runs gets a new thread. */
  readonly threadId: string;
  /** When it is next to start a run, if ever. */
  readonly due: number | undefined;
  /** What it starts, in its server's terms. */
  readonly json: string;
}

export interface StoredSchedule extends Schedule {
  readonly bytes: Uint8Array;
}

/** Creates, replaces or removes a schedule. */
export type ScheduleChange =
  | { readonly from?: undefined; readonly to: Schedule }
  | { readonly from: StoredSchedule; readonly to?: Schedule | undefined };

/** Another caller has started, changed or removed the schedule since it was read. */
export class ScheduleChangedError extends CheckpointError {
  /** An error that names no thread is replaced by a plain one that does. */
  constructor(threadId: string) {
    super("conflict", "Its schedule has just been changed.", { threadId });
  }
}

function keyOf(threadId: string, ...id: [] | [string]): string {
  return pendingKey(threadId) + encodeKey("s", ...id);
}

/** The schedules of one thread, or else all of a store. With a snapshot as `reader`, each read also gives its head. */
export async function* listSchedules(
  records: RecordStore,
  threadId?: string,
  reader: Reader = records,
): AsyncGenerator<StoredSchedule> {
  const range = prefixRange(threadId === undefined ? encodeKey(PREFIX.pending) : keyOf(threadId));
  for (let scan: Scan | undefined = { ...range, limit: PAGE_SCHEDULES }; scan; ) {
    const page: readonly Row[] = (await reader.read([], [scan])).scans[0] ?? [];
    scan = restOf(scan, page);
    const [, last = "", lastKind = "s"] = page.length > 0 ? decodeKey((page.at(-1) as Row).key) : [];
    // A thread's events and their keys come before its schedules, and may be thousands.
    if (scan && lastKind < "s") scan = { ...scan, start: keyOf(last) };
    for (const { key, value: bytes } of page) {
      const [, thread = "", kind, id = ""] = decodeKey(key);
      if (kind !== "s") continue;
      yield await records.decode(key, bytes, (wire) => {
        const [due, json] = asList(wire);
        return { id, threadId: thread, due: optional(due, asCount), json: asText(json), bytes };
      });
    }
  }
}

async function allOf(records: RecordStore, threadId: string): Promise<StoredSchedule[]> {
  const all: StoredSchedule[] = [];
  for await (const schedule of listSchedules(records, threadId)) all.push(schedule);
  return all;
}

function editsOf(records: RecordStore, { from, to }: ScheduleChange): Pick<Commit, "expect" | "deletes" | "puts"> {
  const { threadId, id } = (to ?? from) as Schedule;
  const key = keyOf(threadId, id);
  // A thread's head stands for all its schedules in the index.
  const entryOf = (schedule: Schedule | undefined): string[] =>
    !threadId && schedule?.due !== undefined ? [dueKey(schedule.due, "") + encodeKey(id)] : [];
  const rows: Row[] = to ? [boundedRow(records, key, [to.due, to.json], "A run that starts later")] : [];
  return {
    expect: [{ key, value: from?.bytes }],
    deletes: [...(to ? [] : [key]), ...entryOf(from)],
    puts: [...rows, ...entryOf(to).map((entry) => plainRow(entry, null))],
  };
}

function announce(threads: ThreadStore): void {
  threads.internals.session.notifier.committed(DUE_NOTICE, null);
}

/** Adds the change of a schedule to that of a thread's runs. It is that thread's schedule, or one without a thread. */
export async function planSchedule(threads: ThreadStore, change: RunChange, wanted: ScheduleChange): Promise<void> {
  const { records } = threads.internals.session;
  const { tx } = change;
  const { from, to } = wanted;
  const { threadId, id } = (to ?? from) as Schedule;
  const { expect, deletes, puts } = editsOf(records, wanted);
  const all = threadId ? await allOf(records, threadId) : undefined;
  const stored = all ? all.find((each) => each.id === id)?.bytes : (await records.read([keyOf("", id)])).values[0];
  // A commit that seemed to fail may have created it.
  if (from && !equalBytes(stored, from.bytes)) throw new ScheduleChangedError(threadId);
  for (const { key } of expect) tx.expect(key, stored);
  for (const key of deletes) tx.delete(key);
  for (const row of puts) tx.putRow(row);
  if (!all) return tx.afterCommit(() => announce(threads));
  const others = all.filter((each) => each.id !== id);
  if (!from && others.length >= MAX_IN_THREAD)
    throw new CheckpointError("limit_exceeded", `It already has ${MAX_IN_THREAD} crons and delayed runs.`);
  const first = earliest(to?.due, ...others.map(({ due }) => due));
  change.note = { ...change.note, scheduled: first === undefined ? undefined : { first, due: first } };
}

/** `also` plans more for the schedule's thread, in the same commit. */
export function storeSchedule(
  threads: ThreadStore,
  wanted: ScheduleChange,
  also?: (change: RunChange) => unknown,
): Promise<void> {
  const { records } = threads.internals.session;
  const { threadId } = (wanted.to ?? wanted.from) as Schedule;
  return supervised(threads, async () => {
    const plan = async (change: RunChange): Promise<void> => {
      await planSchedule(threads, change, wanted);
      await also?.(change);
    };
    if (threadId) return threads.mutate(threadId, (tx) => changeRuns(tx, plan));
    const { expect, deletes, puts } = editsOf(records, wanted);
    do {
      const { values } = await records.read(expect.map(({ key }) => key));
      if (!equalBytes(values[0], wanted.from?.bytes)) throw new ScheduleChangedError(threadId);
    } while (!(await records.commitInFormat({ expect, deletes, puts: await records.seal(puts) })));
    announce(threads);
  });
}

/** Takes the schedules that are due out of the index until a run ends, unless the thread has changed since `seen`. */
export function holdSchedules(
  threads: ThreadStore,
  threadId: string,
  seen: Head,
  all: readonly Schedule[],
): Promise<void> {
  const due = Math.min(now() + HOLD_MS, ...all.flatMap(({ due = 0 }) => (due > now() ? due : [])));
  return threads.mutate(threadId, async (tx) => {
    if (!sameHead(tx.snapshot?.head, seen)) return tx.abandon();
    await changeRuns(tx, (change) => {
      const { scheduled } = change.note;
      // The copy that a conflict makes has its thread's note, and none of its schedules.
      change.note = { ...change.note, scheduled: scheduled && all.length > 0 ? { ...scheduled, due } : undefined };
    });
  });
}

/** Makes a thread's schedules due again, after something other than a run may have ended what held them back. */
export async function releaseSchedules(threads: ThreadStore, threadId: string): Promise<void> {
  const { scheduled } = noteOf(threadId, threads.cache.of(threadId).head);
  if (scheduled?.due === scheduled?.first) return;
  const release = (change: RunChange): void => {
    change.note = { ...change.note, scheduled: released(change.note.scheduled) };
  };
  await supervised(threads, () =>
    threads.mutate(threadId, (tx) => (tx.snapshot ? changeRuns(tx, release) : tx.abandon())),
  );
}
