import { StaleError } from "../../base/conflict.js";
import { CheckpointError, inThread } from "../../base/errors.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import { joinedLength, toWire } from "../../codec/wire.js";
import type { FormatVersion } from "../../storage/format.js";
import { parseRecord } from "../../storage/rows.js";
import { parseMetadata, readThread, type ThreadEntry } from "../catalog/catalog.js";
import type { LedgerEntry } from "../integrity/ledger.js";
import { walkThread } from "../integrity/walk.js";
import { type Head, newHead } from "../schema/head.js";
import type { Session } from "../session/session.js";
import { Snapshot } from "../session/snapshot.js";

// A dump is a thread in a form that is independent of any store: a header, then `[key, record]` for each record that it needs. Records
// are whole, not chunked or encrypted, and their keys lack the incarnation. Copies and export files are made of it.

/** Far above any real count, and far enough below 2^53 to go on counting. */
const MAX_COUNT = 2 ** 44;

export interface DumpHeader {
  readonly threadId: string;
  readonly metadata: Wire;
  /** A new head, with the dumped thread's counters. */
  readonly head: Head;
}

function headerToWire({ threadId, head, metadata }: ThreadEntry): Wire {
  const { blobs, history } = head;
  const counts = [head.commits, blobs.next, blobs.largestValue, history.pruned, head.activity.createdAt];
  return [threadId, toWire(metadata), history.latest, history.topEnclosing, counts];
}

export function parseDumpHeader(wire: Wire): DumpHeader {
  const [threadId, metadata, latest, topEnclosing, counts] = asList(wire);
  const count = (i: number): number => {
    const value = asCount(asList(counts)[i]);
    return value < MAX_COUNT ? value : malformed();
  };
  const head = newHead();
  head.commits = count(0);
  head.blobs = { next: count(1), largestValue: count(2) };
  head.history.pruned = count(3);
  head.history.latest = optional(latest, asText);
  head.history.topEnclosing = optional(topEnclosing, asText);
  head.activity.createdAt = count(4);
  return { threadId: asText(threadId), metadata: toWire(parseMetadata(metadata)), head };
}

/** A dump's records are copied as they are, and one that joins a value from pieces has no form in format 1. */
export function requireFormat(format: FormatVersion, { key, values }: LedgerEntry): void {
  if (format > 1 || !parseRecord(key, () => values.some(joinedLength))) return;
  const message = "It needs format 2, but the saver has `format: 1`. Remove that option, or convert it with migrate.";
  throw new CheckpointError("newer_format", message);
}

/** The thread as it is at the first read, a page at a time. It throws `StaleError` if the thread is pruned meanwhile. */
export async function* dumpThread(
  session: Session,
  threadId: string,
  format: FormatVersion,
): AsyncGenerator<readonly Wire[]> {
  try {
    yield* pagesOfThread(session, threadId, format);
  } catch (error) {
    throw error instanceof StaleError ? error : inThread(error, threadId);
  }
}

async function* pagesOfThread(
  session: Session,
  threadId: string,
  format: FormatVersion,
): AsyncGenerator<readonly Wire[]> {
  const thread = await readThread(session, threadId);
  if (!thread) throw new CheckpointError("thread_not_found", "There is no such thread.");
  const { head } = thread;
  yield [headerToWire(thread)];

  const snapshot = new Snapshot(session.records, session.cache.of(threadId), head);
  for await (const group of walkThread(snapshot, head)) {
    for (const { value } of group) requireFormat(format, value);
    yield group.map(({ key, value }) => [snapshot.keys.relative(key), value.wire]);
  }
}
