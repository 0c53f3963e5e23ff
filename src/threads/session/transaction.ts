import type { Commit, KeyRange, Row } from "../../backend/backend.js";
import { now, uniqueId } from "../../base/clock.js";
import type { Wire } from "../../codec/cbor-encoder.js";
import { type Data, sizeOf } from "../../codec/data.js";
import { RECORD } from "../../codec/tags.js";
import { splitRecord } from "../../storage/chunks.js";
import { batchesOf, plainRow, type Records } from "../../storage/storage.js";
import { BlobSplitter } from "../blobs/splitter.js";
import { BlobTable } from "../blobs/table.js";
import { type Head, headRow, newHead, recencyKeyOf, recencyRow, type StoredHead } from "../schema/head.js";
import { headKey, metadataKey, ThreadKeys } from "../schema/keys.js";
import type { EpochCache, ThreadCache } from "./cache.js";
import { readHead, Snapshot, StaleError } from "./snapshot.js";

/** Stands in for the head or the recency entry when a commit is measured. */
const HEAD_ROOM: Row = { key: "", value: new Uint8Array(1024) };

/** A change to one thread, planned against one head. It lands whole or not at all. */
export class Transaction {
  /** The head as it will be. */
  readonly head: Head;
  readonly keys: ThreadKeys;
  /** The thread as it is, unless it is new. */
  readonly snapshot: Snapshot | undefined;
  readonly epochCache: EpochCache;
  readonly #records: Records;
  readonly #cache: ThreadCache;
  readonly #base: StoredHead | null;
  readonly #draft: BlobTable;
  readonly #sharer: BlobSplitter;
  /** Blobs and chunks, which no reader finds until a record names them. */
  readonly #hidden: Row[] = [];
  readonly #puts: Row[] = [];
  readonly #deletes: string[] = [];
  readonly #deleteRanges: KeyRange[] = [];
  #abandoned = false;

  constructor(records: Records, cache: ThreadCache, base: StoredHead | null) {
    this.head = base ? { ...base } : newHead();
    this.head.commits++;
    this.snapshot = base ? new Snapshot(records, cache, base, true) : undefined;
    this.keys = this.snapshot?.keys ?? new ThreadKeys(this.head.incarnation);
    this.epochCache = cache.epochOf(this.head);
    this.#records = records;
    this.#cache = cache;
    this.#base = base;
    this.#draft = new BlobTable(this.epochCache.blobs);
    this.#sharer = new BlobSplitter(this.#draft, (wire) => {
      const position = this.head.next++;
      for (const row of this.#split(this.keys.blob(position), wire, () => position)) this.#hidden.push(row);
      return position;
    });
  }

  get threadId(): string {
    return this.#cache.threadId;
  }

  get abandoned(): boolean {
    return this.#abandoned;
  }

  /** Whether its records, which must land together, are more than one commit takes. */
  get overflows(): boolean {
    return batchesOf(this.#puts, this.#records.backend, [HEAD_ROOM, HEAD_ROOM]).length > 1;
  }

  /** Ends the transaction with nothing written. */
  abandon(): void {
    this.#abandoned = true;
  }

  /** Notes the size of a value that is about to be stored, so that readers will build one as large. */
  admit(data: Data): void {
    this.head.largest = Math.max(this.head.largest, sizeOf(data));
  }

  /** The wire for a value. The blobs that it needs, and that the store lacks, join the transaction. */
  share(data: Data): Wire {
    // A read since this head has brought blobs at the positions that it would hand out.
    if (this.epochCache.blobs.end > (this.#base?.next ?? 0)) this.#overtaken();
    this.admit(data);
    return this.#sharer.share(data);
  }

  put(key: string, wire: Wire): void {
    const rows = this.#split(key, wire, () => this.head.next++);
    this.putRow(rows.pop() as Row);
    for (const row of rows) this.#hidden.push(row);
  }

  /** For a record that is never chunked. */
  putRow(row: Row): void {
    this.#puts.push(row);
  }

  delete(key: string): void {
    this.#deletes.push(key);
  }

  deleteRange(range: KeyRange): void {
    this.#deleteRanges.push(range);
  }

  /** Notes that the thread is in use, and with `recency` moves it to the front of the list of threads. */
  touch(recency: boolean): void {
    this.head.updatedAt = now();
    if (!recency) return;
    this.head.usedAt = this.head.updatedAt;
    this.head.usedTie = uniqueId();
  }

  /** Throws `StaleError` if the head has moved. */
  async commit(): Promise<void> {
    const batches = batchesOf(this.#hidden, this.#records.backend, [HEAD_ROOM, HEAD_ROOM, ...this.#puts]);
    const fits = batches.length <= 1;
    await this.#advance(fits ? this.#base : await this.#writeAhead(batches), this.head, {
      deleteRanges: this.#deleteRanges,
      deletes: this.#deletes,
      puts: fits ? [...this.#hidden, ...this.#puts] : this.#puts,
    });
    if (fits) this.epochCache.blobs.adopt(this.#draft);
  }

  /**
   * Writes blobs that do not fit one commit ahead of their records. Their positions are reserved first, so other
   * writers can go on meanwhile without starving this one: if it must plan again, it finds its blobs stored.
   */
  async #writeAhead(batches: readonly Row[][]): Promise<StoredHead> {
    const records = this.#records;
    // If the last commit fails, later values can still refer to these blobs, so their size counts from now on.
    const { incarnation, next, largest } = this.head;
    const before = this.#base ?? { ...newHead(), incarnation };
    const reserved = await this.#advance(this.#base, { ...before, next, largest });
    let current: StoredHead | null = reserved;
    for (const batch of batches) {
      const puts = await records.seal(batch);
      while (!(await records.commit({ expect: [{ key: headKey(this.threadId), value: current.bytes }], puts }))) {
        current = (await readHead(records, this.#cache)).head;
        // A prune takes reserved positions for garbage, and a deleted thread must get no new rows.
        if (current?.incarnation !== incarnation || current.epoch !== reserved.epoch) throw new StaleError();
      }
    }
    this.epochCache.blobs.adopt(this.#draft);
    return reserved;
  }

  /** Commits a change together with the head that follows `from`, and keeps the recency entry in step. */
  async #advance(from: StoredHead | null, to: Head, change: Partial<Commit> = {}): Promise<StoredHead> {
    const { threadId } = this;
    const moved = to.usedTie !== from?.usedTie;
    const rows = [headRow(threadId, to), ...(moved ? [recencyRow(threadId, to)] : []), ...(change.puts ?? [])];
    const metadata = metadataKey(threadId);
    if (!from && !rows.some(({ key }) => key === metadata)) rows.push(plainRow(metadata, [RECORD]));
    const puts = await this.#records.seal(rows);
    const { key, value: bytes } = puts[0] as Row;
    const deletes = [...(change.deletes ?? []), ...(from && moved ? [recencyKeyOf(from)] : [])];
    const commit = { expect: [{ key, value: from?.bytes }], deleteRanges: change.deleteRanges, deletes, puts };
    if (!(await this.#records.commitInFormat(commit))) this.#overtaken();
    const stored = Object.assign({}, to, { bytes });
    this.#cache.head = stored;
    return stored;
  }

  #overtaken(): never {
    this.#cache.head = undefined;
    throw new StaleError();
  }

  #split(key: string, wire: Wire, position: () => number): Row[] {
    return splitRecord(key, wire, { limits: this.#records.backend.limits, keys: this.keys, position });
  }
}
