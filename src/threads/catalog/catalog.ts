import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { CheckpointError, DamageError, inThread, MISSING } from "../../base/errors.js";
import { malformed, type Wire } from "../../codec/cbor.js";
import { type Data, Node, resolvePending } from "../../codec/data.js";
import { RECORD } from "../../codec/tags.js";
import { fromWire, toWire } from "../../codec/wire.js";
import { ENVELOPE_BYTES } from "../../storage/envelope.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { decodeHead, type StoredHead } from "../schema/head.js";
import { headKey, HEADS, metadataKey, RECENCY, recencyKey, threadOfKey } from "../schema/keys.js";
import { decodeRecency, type RecencyEntry } from "../schema/recency.js";
import type { Session } from "../session/session.js";
import { readHead } from "../session/snapshot.js";
import { Transaction } from "../session/transaction.js";

/** Metadata is for titles and owners, and a page of threads reads all of it. */
const MAX_METADATA_BYTES = 16_384;
const PAGE_THREADS = 64;

export interface ListedHead {
  readonly threadId: string;
  readonly head: StoredHead;
}

export interface ThreadEntry extends ListedHead {
  readonly metadata: Node;
}

/** A thread as it was when it was listed. */
export interface ThreadCursor {
  readonly threadId: string;
  readonly usedAt: number;
}

/** Every thread's id, in an order that use does not change. */
export async function* threadIds(records: RecordStore): AsyncGenerator<string> {
  for await (const page of pagesOf(records, HEADS, { limit: 256 })) yield* page.map(({ key }) => threadOfKey(key));
}

function decodeEntries(records: RecordStore, rows: readonly Row[]): Promise<RecencyEntry[]> {
  return Promise.all(rows.map((row) => decodeRecency(records, row)));
}

/** The recency entry of a thread whose head is lost. It reads them all. */
export async function findRecencyEntry(records: RecordStore, threadId: string): Promise<RecencyEntry | undefined> {
  for await (const page of pagesOf(records, RECENCY)) {
    for (const row of page) {
      const entry = await decodeRecency(records, row).catch(() => undefined);
      if (entry?.threadId === threadId) return entry;
    }
  }
  return undefined;
}

/** Decodes the head of a recency entry, unless its thread was deleted. `stillListed` is the entry, read with the head. */
export async function listedHead(
  records: RecordStore,
  { threadId, incarnation }: RecencyEntry,
  bytes: Uint8Array | undefined,
  stillListed: Uint8Array | undefined,
): Promise<ListedHead | undefined> {
  try {
    if (!bytes && stillListed) throw new DamageError(headKey(threadId), MISSING);
    const head = bytes && (await decodeHead(records, threadId, bytes));
    return head?.incarnation === incarnation ? { threadId, head } : undefined;
  } catch (error) {
    throw inThread(error, threadId);
  }
}

/** The threads that a page of recency entries points at, less those deleted since. */
async function threadsOf(records: RecordStore, entries: readonly Row[]): Promise<ThreadEntry[]> {
  const pointers = await decodeEntries(records, entries);
  const keys = pointers.flatMap(({ threadId, key }) => [headKey(threadId), metadataKey(threadId), key]);
  const { values } = await records.read(keys);
  const threads = pointers.map(async (entry, i): Promise<ThreadEntry[]> => {
    const [bytes, metadata, stillListed] = values.slice(3 * i);
    const listed = await listedHead(records, entry, bytes, stillListed);
    try {
      return listed ? [{ ...listed, metadata: await decodeMetadata(records, entry.threadId, metadata) }] : [];
    } catch (error) {
      throw inThread(error, entry.threadId);
    }
  });
  return (await Promise.all(threads)).flat();
}

export function parseMetadata(wire: Wire): Node {
  const fields = fromWire(wire);
  return fields instanceof Node && fields.tag === RECORD ? fields : malformed();
}

async function decodeMetadata(records: RecordStore, threadId: string, bytes: Uint8Array | undefined): Promise<Node> {
  if (!bytes) throw new DamageError(metadataKey(threadId), MISSING);
  return records.decode(metadataKey(threadId), bytes, parseMetadata);
}

export function readThread(session: Session, threadId: string): Promise<ThreadEntry | undefined> {
  return session.retrying(threadId, async (cache) => {
    const { head, values } = await readHead(session.records, cache, [metadataKey(threadId)]);
    return head?.commits
      ? { threadId, head, metadata: await decodeMetadata(session.records, threadId, values[0]) }
      : undefined;
  });
}

/** Threads from the most recently used to the least, starting after the cursor. */
export async function* recentThreads(
  records: RecordStore,
  after: ThreadCursor | undefined,
): AsyncGenerator<ThreadEntry> {
  let end = RECENCY.end;
  if (after) {
    const ties = prefixRange(recencyKey(after.usedAt));
    // If that thread has since moved, all threads of the same millisecond are listed again, so that none is skipped.
    end = ties.end;
    for await (const page of pagesOf(records, ties)) {
      const place = (await decodeEntries(records, page)).findIndex(({ threadId }) => threadId === after.threadId);
      end = page[place]?.key ?? end;
    }
  }
  for await (const page of pagesOf(records, { start: RECENCY.start, end }, { limit: PAGE_THREADS, reverse: true })) {
    // A head without a complete commit only reserves positions for a large put.
    yield* (await threadsOf(records, page)).filter(({ head }) => head.commits > 0);
  }
}

/** `spare` is room beyond the limit, for a field of this package's own. */
export function metadataRow({ backend }: RecordStore, threadId: string, metadata: Wire, spare = 0): Row {
  const row = plainRow(metadataKey(threadId), metadata);
  const limit = Math.min(MAX_METADATA_BYTES + spare, backend.limits.valueBytes - ENVELOPE_BYTES);
  if (row.value.length <= limit) return row;
  throw new CheckpointError("limit_exceeded", `Its metadata is over ${limit} bytes. Keep large values in the state.`);
}

/** A condition that is checked in the same commit as the change. */
export type Existence = "new" | "existing";

/** Merges fields into a thread's metadata, and removes those that are `undefined`. */
export async function planMetadata(
  tx: Transaction,
  records: RecordStore,
  patch: Node,
  only?: Existence,
): Promise<void> {
  const { threadId } = tx;
  const exists = Boolean(tx.snapshot?.head.commits);
  if (only === "new" && exists) throw new CheckpointError("thread_exists", "It exists already.");
  if (only === "existing" && !exists) throw new CheckpointError("thread_not_found", "There is no such thread.");
  const settled = (await resolvePending(patch)) as Node;
  const read = await tx.snapshot?.read([metadataKey(threadId)]);
  const stored = read ? [await decodeMetadata(records, threadId, read.values[0])] : [];
  const fields = new Map<string, Data>();
  for (const { keys = [], values } of [...stored, settled]) {
    keys.forEach((key, i) => (values[i] === undefined ? fields.delete(key) : fields.set(key, values[i])));
  }
  tx.putRow(metadataRow(records, threadId, toWire(new Node(RECORD, [...fields.keys()], [...fields.values()]))));
}
