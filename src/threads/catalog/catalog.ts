import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { CheckpointError, DamageError, inThread, MISSING } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { malformed } from "../../codec/cbor.js";
import { type Data, Node } from "../../codec/data.js";
import { RECORD } from "../../codec/tags.js";
import { fromWire, toWire } from "../../codec/wire.js";
import { ENVELOPE_BYTES } from "../../storage/envelope.js";
import { pagesOf, plainRow, type Records } from "../../storage/storage.js";
import { parseHead, parsePointer, type StoredHead, type ThreadPointer } from "../schema/head.js";
import { headKey, HEADS, metadataKey, RECENCY, recencyKey, threadOfKey } from "../schema/keys.js";
import type { Engine } from "../session/session.js";
import { readHead } from "../session/snapshot.js";

/** Metadata is for titles and owners, and a page of threads reads all of it. */
const MAX_METADATA_BYTES = 16_384;
const PAGE_THREADS = 64;

export interface ThreadEntry {
  readonly threadId: string;
  readonly head: StoredHead;
  readonly metadata: Data;
}

/** Every thread's id, in an order that use does not change. */
export async function* threadIds(records: Records): AsyncGenerator<string> {
  for await (const page of pagesOf(records, HEADS, { limit: 256 })) yield* page.map(({ key }) => threadOfKey(key));
}

export function pointersOf(records: Records, entries: readonly Row[]): Promise<ThreadPointer[]> {
  return Promise.all(entries.map(({ key, value }) => records.decode(key, value, parsePointer)));
}

/** The recency entry of a thread whose head is lost. It reads them all. */
export async function findRecencyEntry(
  records: Records,
  threadId: string,
): Promise<(ThreadPointer & { key: string }) | undefined> {
  for await (const page of pagesOf(records, RECENCY)) {
    for (const { key, value } of page) {
      const pointer = await records.decode(key, value, parsePointer).catch(() => undefined);
      if (pointer?.threadId === threadId) return { ...pointer, key };
    }
  }
  return undefined;
}

/** The threads that a page of recency entries points at, less those deleted since. */
export async function threadsOf(records: Records, entries: readonly Row[]): Promise<ThreadEntry[]> {
  const pointers = await pointersOf(records, entries);
  const keys = pointers.flatMap(({ threadId }, i) => [headKey(threadId), metadataKey(threadId), entries[i]?.key ?? ""]);
  const { values } = await records.read(keys);
  const threads = pointers.map(async ({ threadId, incarnation }, i): Promise<ThreadEntry[]> => {
    const [bytes, metadata, stillListed] = values.slice(3 * i);
    try {
      if (!bytes && stillListed) throw new DamageError(headKey(threadId), MISSING);
      if (!bytes) return [];
      const head = { ...(await records.decode(headKey(threadId), bytes, parseHead)), bytes };
      if (head.incarnation !== incarnation) return [];
      return [{ threadId, head, metadata: await decodeMetadata(records, threadId, metadata) }];
    } catch (error) {
      throw inThread(error, threadId);
    }
  });
  return (await Promise.all(threads)).flat();
}

export function parseMetadata(wire: Wire): Node {
  const fields = fromWire(wire);
  return fields instanceof Node && fields.tag === RECORD ? fields : malformed();
}

async function decodeMetadata(records: Records, threadId: string, bytes: Uint8Array | undefined): Promise<Node> {
  if (!bytes) throw new DamageError(metadataKey(threadId), MISSING);
  return records.decode(metadataKey(threadId), bytes, parseMetadata);
}

export function readThread(engine: Engine, threadId: string): Promise<ThreadEntry | undefined> {
  return engine.attempt(threadId, async (cache) => {
    const { head, values } = await readHead(engine.records, cache, [metadataKey(threadId)]);
    return head?.commits
      ? { threadId, head, metadata: await decodeMetadata(engine.records, threadId, values[0]) }
      : undefined;
  });
}

/** Threads from the last used to the first. `after` goes on behind a thread, as it stood when it was listed. */
export async function* recentThreads(
  records: Records,
  after: { threadId: string; usedAt: number } | undefined,
): AsyncGenerator<ThreadEntry> {
  let end = RECENCY.end;
  if (after) {
    const ties = prefixRange(recencyKey(after.usedAt));
    // If it has moved on, its ties come again: better twice than never.
    end = ties.end;
    for await (const page of pagesOf(records, ties)) {
      const place = (await pointersOf(records, page)).findIndex(({ threadId }) => threadId === after.threadId);
      end = page[place]?.key ?? end;
    }
  }
  for await (const page of pagesOf(records, { start: RECENCY.start, end }, { limit: PAGE_THREADS, reverse: true })) {
    // Without a complete commit, a thread is only the start of a large put.
    yield* (await threadsOf(records, page)).filter(({ head }) => head.commits > 0);
  }
}

export function metadataRow({ backend }: Records, threadId: string, metadata: Wire): Row {
  const row = plainRow(metadataKey(threadId), metadata);
  const limit = Math.min(MAX_METADATA_BYTES, backend.limits.valueBytes - ENVELOPE_BYTES);
  if (row.value.length <= limit) return row;
  throw new CheckpointError("limit_exceeded", `Its metadata is over ${limit} bytes. Keep large values in the state.`);
}

/** Merges fields into a thread's metadata; one that is `undefined` goes. A new thread is created, an old one not moved. */
export async function updateMetadata(engine: Engine, threadId: string, patch: Node): Promise<void> {
  await engine.transact(threadId, async (tx) => {
    const read = await tx.snapshot?.read([metadataKey(threadId)]);
    const stored = read ? [await decodeMetadata(engine.records, threadId, read.values[0])] : [];
    const fields = new Map<string, Data>();
    for (const { keys = [], values } of [...stored, patch]) {
      keys.forEach((key, i) => (values[i] === undefined ? fields.delete(key) : fields.set(key, values[i])));
    }
    tx.putRow(
      metadataRow(engine.records, threadId, toWire(new Node(RECORD, [...fields.keys()], [...fields.values()]))),
    );
  });
  engine.announce(threadId);
}
