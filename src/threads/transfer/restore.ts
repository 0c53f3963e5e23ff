import type { Row } from "../../backend/backend.js";
import { prefixRange } from "../../backend/keys.js";
import { now, uniqueId } from "../../base/clock.js";
import { CheckpointError } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { tooLarge } from "../../codec/capture.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { asList, asText } from "../../codec/cbor.js";
import { splitRecord } from "../../storage/chunks.js";
import { batchesOf, PAGE_ROWS, parseRecord, plainRow, type Records } from "../../storage/storage.js";
import { metadataRow } from "../catalog/catalog.js";
import { discardStaging, removalOfThread } from "../catalog/delete.js";
import { Ledger } from "../integrity/ledger.js";
import { type Head, headRow, newHead, rankToWire, recencyRow } from "../schema/head.js";
import { headKey, stagingKey, ThreadKeys } from "../schema/keys.js";
import type { Engine } from "../session/session.js";
import { readHead, StaleError } from "../session/snapshot.js";
import type { DumpHeader } from "./dump.js";

/** Rows under an incarnation that no head names yet. A marker says that they are there, and that their writer lives. */
class Staging {
  readonly #records: Records;
  readonly #key: string;
  #waiting: readonly Row[] = [];
  marker: Row | undefined;

  constructor(records: Records, threadId: string, incarnation: string) {
    this.#records = records;
    this.#key = stagingKey(threadId, incarnation);
  }

  /** Writes only full commits until the `last` call, since D1 allows a request few of them. */
  async write(rows: readonly Row[], last = false): Promise<void> {
    const records = this.#records;
    const batches = batchesOf([...this.#waiting, ...rows], records.backend, [this.#nextMarker()]);
    this.#waiting = last ? [] : (batches.pop() ?? []);
    for (const batch of batches) {
      const puts = await records.seal([this.#nextMarker(), ...batch]);
      const commit = { expect: [{ key: this.#key, value: this.marker?.value }], puts };
      // The first commit can lose only to another saver that creates the store at the same moment.
      const first = !this.marker;
      while (!(await (first ? records.commitInFormat(commit) : records.commit(commit)))) {
        if (!first || (await records.read([this.#key])).values[0]) throw cancelled();
      }
      this.marker = puts[0];
    }
  }

  /** If this fails too, the marker stays for `deleteThread` or `deleteIdleThreads` to find. */
  async discard(): Promise<void> {
    const key = this.#key;
    const [value] = (await this.#records.read([key])).values;
    if (value) await discardStaging(this.#records, { key, value });
  }

  #nextMarker(): Row {
    return plainRow(this.#key, [now(), uniqueId()]);
  }
}

function cancelled(): CheckpointError {
  return new CheckpointError("conflict", "It was deleted or created by another call while this one wrote it.");
}

function exists(): CheckpointError {
  return new CheckpointError("thread_exists", "It exists already. Choose another id, or delete it first.");
}

/**
 * Makes a new thread from a dump, and resolves to the number of its checkpoints. Nothing of it shows until its last
 * commit, which needs the id to be free.
 */
export async function restoreThread(
  engine: Engine,
  threadId: string,
  header: DumpHeader,
  pages: AsyncIterable<readonly Wire[]>,
  tick: Tick,
): Promise<number> {
  const { records } = engine;
  const cache = engine.cache.of(threadId);
  if (header.head.largest > engine.maxSize) throw tooLarge("One of its values", engine.maxSize);
  const metadata = metadataRow(records, threadId, header.metadata);
  if ((await readHead(records, cache)).head?.commits) throw exists();

  const head: Head = { ...newHead(), ...header.head, commits: header.head.commits + 1 };
  const keys = new ThreadKeys(head.incarnation);
  const ledger = new Ledger(keys, header.head);
  const staging = new Staging(records, threadId, head.incarnation);
  const place = { limits: records.backend.limits, keys, position: () => head.next++ };
  try {
    for await (const page of pages) {
      const rows = page.flatMap((item) => {
        const [key, wire] = parseRecord("", () => [keys.absolute(asText(asList(item)[0])), asList(item)[1]] as const);
        const checkpoint = ledger.add(key, wire);
        const own = splitRecord(key, wire, place);
        if (!checkpoint?.rank.offset) return own;
        return [...own, plainRow(keys.order(checkpoint.id, checkpoint.ns), rankToWire(checkpoint.rank))];
      });
      await staging.write(rows);
      tick(page.length);
    }
    ledger.close();
    await staging.write([], true);
    await publish(
      engine,
      threadId,
      { ...head, top: ledger.top, checkpoints: ledger.checkpoints },
      metadata,
      staging.marker,
    );
  } catch (error) {
    await staging.discard().catch(() => {});
    throw error;
  }
  engine.announce(threadId);
  return ledger.checkpoints;
}

async function publish(engine: Engine, threadId: string, staged: Head, metadata: Row, marker?: Row): Promise<void> {
  const { records } = engine;
  const markers = { ...prefixRange(stagingKey(threadId)), limit: PAGE_ROWS };
  await engine.attempt(threadId, async (cache) => {
    const { head: found, scans } = await readHead(records, cache, [], [markers]);
    if (found?.incarnation === staged.incarnation) return;
    if (found?.commits) throw exists();
    const others = (scans[0] ?? []).filter(({ key }) => key !== marker?.key);
    if (marker && others.length === scans[0]?.length) throw cancelled();

    const head = { ...staged, updatedAt: now(), usedAt: now(), usedTie: uniqueId() };
    // A head without a complete commit is the trace of a large put that failed, and gives way.
    const trace = found ? removalOfThread({ threadId, head: found }) : undefined;
    const accepted = await records.commitInFormat({
      expect: [{ key: headKey(threadId), value: found?.bytes }, ...(marker ? [marker] : [])],
      deleteRanges: trace?.deleteRanges ?? [],
      deletes: [...(trace?.deletes ?? []), ...(marker ? [marker.key] : [])],
      puts: await records.seal([headRow(threadId, head), recencyRow(threadId, head), metadata]),
    });
    cache.head = undefined;
    if (!accepted) throw new StaleError();
    // Earlier attempts at this id can no longer succeed. The thread stands, whether or not they can be cleared now.
    for (const other of others) await discardStaging(records, other).catch(() => {});
  });
}
