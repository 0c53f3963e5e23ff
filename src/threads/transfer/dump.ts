import { CheckpointError, inThread } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { asCount, asList, asText, malformed, optional } from "../../codec/cbor.js";
import { toWire } from "../../codec/wire.js";
import { parseMetadata, readThread } from "../catalog/catalog.js";
import { walkThread } from "../integrity/walk.js";
import type { Head } from "../schema/head.js";
import type { Engine } from "../session/session.js";
import { Snapshot, StaleError } from "../session/snapshot.js";

// A dump is a thread apart from any store: a header, then `[key, record]` for each record that it needs. Records
// are whole, not chunked or encrypted, and their keys lack the incarnation. Copies and export files are made of it.

/** Far above any real count, and far enough below 2^53 to go on counting. */
const MAX_COUNT = 2 ** 44;

export interface DumpHeader {
  readonly threadId: string;
  readonly metadata: Wire;
  readonly head: Pick<Head, "commits" | "next" | "largest" | "pruned" | "createdAt" | "latest" | "announced">;
}

export function parseDumpHeader(wire: Wire): DumpHeader {
  const [threadId, metadata, latest, announced, counts] = asList(wire);
  const count = (i: number): number =>
    asCount(asList(counts)[i]) < MAX_COUNT ? asCount(asList(counts)[i]) : malformed();
  return {
    threadId: asText(threadId),
    metadata: toWire(parseMetadata(metadata)),
    head: {
      commits: count(0),
      next: count(1),
      largest: count(2),
      pruned: count(3),
      createdAt: count(4),
      latest: optional(latest, asText),
      announced: optional(announced, asText),
    },
  };
}

/** The thread as it is at the first read, a page at a time. It throws `StaleError` if the thread is pruned meanwhile. */
export async function* dumpThread(engine: Engine, threadId: string): AsyncGenerator<readonly Wire[]> {
  try {
    yield* pagesOfThread(engine, threadId);
  } catch (error) {
    throw error instanceof StaleError ? error : inThread(error, threadId);
  }
}

async function* pagesOfThread(engine: Engine, threadId: string): AsyncGenerator<readonly Wire[]> {
  const thread = await readThread(engine, threadId);
  if (!thread) throw new CheckpointError("thread_not_found", "There is no such thread.");
  const { head, metadata } = thread;
  const counts = [head.commits, head.next, head.largest, head.pruned, head.createdAt];
  yield [[threadId, toWire(metadata), head.latest, head.announced, counts]];

  const snapshot = new Snapshot(engine.records, engine.cache.of(threadId), head);
  for await (const group of walkThread(snapshot, head)) {
    yield group.map(({ key, value }) => [snapshot.keys.relative(key), value]);
  }
}
