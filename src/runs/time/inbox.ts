import { encodeKey, ordinal, prefixRange } from "../../backend/keys.js";
import { crc32OfText } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import { asCount, asList, asText } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { fromWire, toWire } from "../../codec/wire.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { pendingKey } from "../../threads/index.js";
import type { RunChange } from "../change.js";
import { boundedRow } from "./rows.js";

// The events that a thread has been sent, and that no wait has used.

const MAX_EVENTS = 1000;
const PAGE_EVENTS = 8;

export interface SentEvent {
  readonly key: string;
  readonly payload: Data;
  readonly sentAt: number;
}

/** Keys are not encrypted, so they have only a hash of the name. */
function keyOf(threadId: string, name: string): string {
  return pendingKey(threadId) + encodeKey("e", ordinal(crc32OfText(name) >>> 0));
}

/** Stores an event, and makes whatever waits on the thread due, so that it looks for its own. */
export function addEvent(change: RunChange, records: RecordStore, name: string, payload: Data): void {
  const { tx, note, current } = change;
  const { count = 0 } = note.inbox ?? {};
  if (count >= MAX_EVENTS)
    throw new CheckpointError("limit_exceeded", `It has ${MAX_EVENTS} events that no wait has used.`);
  const key = keyOf(tx.threadId, name) + encodeKey(ordinal(tx.head.commits));
  tx.putRow(boundedRow(records, key, [name, toWire(payload), now()], "An event"));
  const left = note.left?.timed ? { ...note.left, timed: { due: now() } } : note.left;
  change.note = { ...note, left, inbox: { count: count + 1, last: tx.head.commits } };
  if (current?.phase === "waiting") change.apply(current, { type: "wait", due: now() });
}

/** The events of this name, the earliest first. */
export async function* eventsNamed(records: RecordStore, threadId: string, name: string): AsyncGenerator<SentEvent> {
  for await (const page of pagesOf(records, prefixRange(keyOf(threadId, name)), { limit: PAGE_EVENTS })) {
    for (const { key, value } of page) {
      const [own, payload, sentAt] = await records.decode(key, value, asList);
      if (asText(own) === name) yield { key, payload: fromWire(payload), sentAt: asCount(sentAt) };
    }
  }
}

export function removeEvents(change: RunChange, keys: readonly string[]): void {
  const { inbox } = change.note;
  for (const key of keys) change.tx.delete(key);
  if (inbox) change.note = { ...change.note, inbox: { ...inbox, count: Math.max(0, inbox.count - keys.length) } };
}
