import type { KeyRange } from "../../backend/backend.js";
import { decodeKey, encodeKey, ordinal, parseOrdinal, prefixRange } from "../../backend/keys.js";
import { crc32OfText } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import { asCount, asList, asText, type Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { fromWire, toWire } from "../../codec/wire.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { pendingKey } from "../../threads/index.js";
import type { RunChange } from "../change.js";
import { boundedRow, movesPerCommit } from "./rows.js";

// The events that a thread has been sent. One that a run uses is set aside until that run ends, in case it is rolled back.

const MAX_EVENTS = 1000;
const PAGE_EVENTS = 8;

export interface SentEvent {
  readonly key: string;
  readonly wire: Wire;
  /** The commit that stored it, which orders the events of all names. */
  readonly commit: number;
  readonly payload: Data;
  readonly sentAt: number;
}

function unusedPrefix(threadId: string): string {
  return pendingKey(threadId) + encodeKey("e");
}

function usedPrefix(threadId: string, ...runId: [] | [string]): string {
  return pendingKey(threadId) + encodeKey("u", ...runId);
}

/** Keys are not encrypted, so they have only a hash of the name. */
function keyOf(threadId: string, name: string): string {
  return unusedPrefix(threadId) + encodeKey(ordinal(crc32OfText(name) >>> 0));
}

/** Stores an event, and makes whatever waits on the thread due, so that it looks for its own. Returns whether anything waits. */
export function addEvent(change: RunChange, records: RecordStore, name: string, payload: Data): boolean {
  const { tx, note, current } = change;
  const { count = 0 } = note.inbox ?? {};
  if (count >= MAX_EVENTS)
    throw new CheckpointError("limit_exceeded", `It has ${MAX_EVENTS} events that no wait has used.`);
  const key = keyOf(tx.threadId, name) + encodeKey(ordinal(tx.head.commits));
  tx.putRow(boundedRow(records, key, [name, toWire(payload), now()], "An event"));
  const left = note.left?.timed ? { ...note.left, timed: { due: now() } } : note.left;
  change.note = { ...note, left, inbox: { count: count + 1, last: tx.head.commits } };
  if (current?.phase === "waiting") change.apply(current, { type: "wait", due: now() });
  return current ? current.phase === "waiting" : left?.timed !== undefined;
}

/** The events of this name, the earliest first. */
export async function* eventsNamed(records: RecordStore, threadId: string, name: string): AsyncGenerator<SentEvent> {
  for await (const page of pagesOf(records, prefixRange(keyOf(threadId, name)), { limit: PAGE_EVENTS })) {
    for (const { key, value } of page) {
      const wire = await records.decode(key, value, asList);
      const [own, payload, sentAt] = wire;
      const commit = parseOrdinal(decodeKey(key).at(-1) as string);
      if (asText(own) === name) yield { key, wire, commit, payload: fromWire(payload), sentAt: asCount(sentAt) };
    }
  }
}

/** The names of some of the events that no wait has used. */
export async function unusedEventNames(records: RecordStore, threadId: string, limit: number): Promise<string[]> {
  const [rows = []] = (await records.read([], [{ ...prefixRange(unusedPrefix(threadId)), limit }])).scans;
  return Promise.all(rows.map(({ key, value }) => records.decode(key, value, (wire) => asText(asList(wire)[0]))));
}

function countEvents(change: RunChange, added: number): void {
  const { inbox } = change.note;
  if (inbox) change.note = { ...change.note, inbox: { ...inbox, count: Math.max(0, inbox.count + added) } };
}

/** Sets events aside for the run that they answer. There may be `movesPerCommit` of them. */
export function useEvents(change: RunChange, runId: string, events: readonly SentEvent[]): void {
  const { tx } = change;
  for (const { key, wire } of events) {
    tx.delete(key);
    tx.putRow(plainRow(usedPrefix(tx.threadId, runId) + key.slice(unusedPrefix(tx.threadId).length), wire));
  }
  countEvents(change, -events.length);
}

/** Puts some of the events that a run has used back in their places. Resolves to whether there may be more. */
export async function returnEvents(change: RunChange, records: RecordStore, runId: string): Promise<boolean> {
  const { tx } = change;
  const prefix = usedPrefix(tx.threadId, runId);
  const limit = movesPerCommit(records);
  const [rows = []] = (await records.read([], [{ ...prefixRange(prefix), limit }])).scans;
  for (const { key, value } of rows) {
    tx.delete(key);
    tx.putRow(plainRow(unusedPrefix(tx.threadId) + key.slice(prefix.length), await records.decode(key, value, asList)));
  }
  countEvents(change, rows.length);
  return rows.length === limit;
}

/** The events that are set aside. Sync can end a run, and leave its events here until the next one ends. */
export function usedEvents(threadId: string): KeyRange {
  return prefixRange(usedPrefix(threadId));
}
