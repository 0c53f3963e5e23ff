import { StaleError } from "../../base/conflict.js";
import { CheckpointError, inThread } from "../../base/errors.js";
import { asCount, asList, asText, malformed, optional, type Wire } from "../../codec/cbor.js";
import { toWire } from "../../codec/wire.js";
import type { Decoded } from "../../storage/chunks.js";
import { parseMetadata, readThread, type ThreadEntry } from "../catalog/catalog.js";
import { type Origin, originOf } from "../catalog/leftovers.js";
import { type WalkedRecord, walkThread } from "../integrity/walk.js";
import { type Head, newHead } from "../schema/head.js";
import type { Session } from "../session/session.js";
import { Snapshot } from "../session/snapshot.js";

// A dump is a thread in a form that is independent of any store: a header, then `[key, record]` for each record that it needs. Records
// are whole, not chunked or encrypted, and their keys lack the incarnation. Copies and export files are made of it.

/** Far above any real count, and far enough below 2^53 to go on counting. */
const MAX_COUNT = 2 ** 44;

/** Some items of a dump. Its producer empties it once the next is asked for, so that two large records never meet. */
export interface DumpPage {
  items: readonly Wire[];
  /** The CBOR of the last item's record, which may be large. Encoding it again would take four times its size. */
  lastBody?: Uint8Array | undefined;
  /** On the first page from a store. A file does not keep it. */
  readonly origin?: Origin;
}

export interface DumpHeader {
  readonly threadId: string;
  readonly metadata: Wire;
  /** A new head, with the dumped thread's counters. */
  readonly head: Head;
  /** For a copy within one store, what it was made from. */
  readonly origin?: Origin | undefined;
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

/** The thread as it is at the first read, a page at a time. It throws `StaleError` if the thread is pruned meanwhile. */
export async function* dumpThread(session: Session, threadId: string): AsyncGenerator<DumpPage> {
  try {
    yield* pagesOfThread(session, threadId);
  } catch (error) {
    throw error instanceof StaleError ? error : inThread(error, threadId);
  }
}

async function* pagesOfThread(session: Session, threadId: string): AsyncGenerator<DumpPage> {
  const thread = await readThread(session, threadId);
  if (!thread) throw new CheckpointError("thread_not_found", "There is no such thread.");
  const { head } = thread;
  yield { items: [headerToWire(thread)], origin: originOf(threadId, head) };

  const snapshot = new Snapshot(session.records, session.cache.of(threadId), head);
  for await (const group of walkThread(snapshot, head)) {
    const page = pageOf(snapshot, group.splice(0));
    yield page;
    release(page);
  }
}

function pageOf({ keys }: Snapshot, group: readonly Decoded<WalkedRecord>[]): DumpPage {
  return { items: group.map(({ key, value }) => [keys.relative(key), value.wire]), lastBody: group.at(-1)?.body };
}

export function release(page: DumpPage): void {
  page.items = [];
  page.lastBody = undefined;
}
