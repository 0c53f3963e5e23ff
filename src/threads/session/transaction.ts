import type { Commit, KeyRange, Row } from "../../backend/backend.js";
import { StaleError } from "../../base/conflict.js";
import { encodeCbor, type Wire } from "../../codec/cbor.js";
import { type Data, sizeOf } from "../../codec/data.js";
import { toWire } from "../../codec/wire.js";
import { batchesOf } from "../../storage/budget.js";
import { splitRecord } from "../../storage/chunks.js";
import { RecordStore } from "../../storage/record-store.js";
import { BlobSplitter } from "../blobs/splitter.js";
import { BlobTable } from "../blobs/table.js";
import { copyHead, type Head, newHead, type StoredHead } from "../schema/head.js";
import { headKey, ThreadKeys } from "../schema/keys.js";
import { EpochCache, ThreadCache } from "./cache.js";
import { RecencyTracker, type Use } from "./recency.js";
import { readHead, Snapshot } from "./snapshot.js";
import { HEAD_ROWS, type HeadChange, storedThread } from "./swap.js";

/** Stand-ins for the head and the recency entry, when a commit is measured. */
const HEAD_ROOM: readonly Row[] = Array.from({ length: HEAD_ROWS }, () => ({ key: "", value: new Uint8Array(1024) }));

/** What a transaction needs of its session. */
interface Committer {
  readonly records: RecordStore;
  readonly recency: RecencyTracker;
  commit(change: HeadChange): Promise<(StoredHead | null)[]>;
}

/** A change to one thread, planned against one head. It takes effect whole or not at all. */
export class Transaction {
  /** The head as it will be. */
  readonly head: Head;
  readonly keys: ThreadKeys;
  readonly records: RecordStore;
  /** The thread as it is, unless it is new. */
  readonly snapshot: Snapshot | undefined;
  readonly epochCache: EpochCache;
  /** For sync; `HeadChange` describes all four. */
  local: boolean | undefined;
  undoes: number | undefined;
  isNews: boolean | undefined;
  isDamaged: boolean | undefined;
  readonly #session: Committer;
  readonly #cache: ThreadCache;
  readonly #base: StoredHead | null;
  readonly #draft: BlobTable;
  readonly #splitter: BlobSplitter;
  /** Blobs and chunks, which no reader finds until a record refers to them. */
  readonly #blobRows: Row[] = [];
  readonly #expect: Commit["expect"][number][] = [];
  readonly #puts: Row[] = [];
  readonly #deletes: string[] = [];
  readonly #deleteRanges: KeyRange[] = [];
  readonly #afterCommit: (() => void)[] = [];
  #outcome: "update" | "keepHead" | "delete" | "abandon" = "update";

  constructor(session: Committer, cache: ThreadCache, base: StoredHead | null) {
    this.records = session.records;
    this.head = base ? copyHead(base) : newHead();
    this.head.commits++;
    this.snapshot = base ? new Snapshot(session.records, cache, base, true) : undefined;
    this.keys = this.snapshot?.keys ?? new ThreadKeys(this.head.incarnation);
    this.epochCache = cache.epochOf(this.head);
    this.#session = session;
    this.#cache = cache;
    this.#base = base;
    this.#draft = new BlobTable(this.epochCache.blobs);
    const store = (wire: Wire): number => {
      const position = this.head.blobs.next++;
      const rows = this.#split(this.keys.blob(position), wire, () => position);
      if (rows.length > 1) this.#draft.chunks.set(position, position);
      for (const row of rows) this.#blobRows.push(row);
      return position;
    };
    this.#splitter = new BlobSplitter(this.#draft, store, session.records.isEncrypted);
  }

  get threadId(): string {
    return this.#cache.threadId;
  }

  /** The lowest position that it has used, unless an earlier attempt may have left it blobs. */
  get firstBlob(): number | undefined {
    return this.epochCache.hasSpareBlobs ? undefined : (this.#base?.blobs.next ?? 0);
  }

  get abandoned(): boolean {
    return this.#outcome === "abandon";
  }

  /** Whether its records, which must be committed together, are more than one commit takes. */
  get overflows(): boolean {
    return batchesOf(this.#puts, this.records.backend.limits, HEAD_ROOM).length > 1;
  }

  /** Ends the transaction with nothing written. */
  abandon(): void {
    this.#outcome = "abandon";
  }

  /** Ends the transaction by deleting the thread, if it exists. */
  deleteThread(): void {
    this.#outcome = this.#base ? "delete" : "abandon";
  }

  /** Commits rows on the condition that the head is unchanged, but leaves it so. Other writers then need not plan again. */
  keepHead(): void {
    this.#outcome = this.#base ? "keepHead" : "abandon";
  }

  /** Encodes a value in full, with no reference to blobs. */
  inline(data: Data): Wire {
    this.#noteSize(data);
    return toWire(data);
  }

  /** Encodes a value with references to blobs. Those that the store lacks join the transaction. */
  share(data: Data): Wire {
    // A concurrent read has cached newer blobs, at the very positions that this transaction would hand out.
    if (this.epochCache.blobs.end > (this.#base?.blobs.next ?? 0)) {
      this.#cache.head = undefined;
      throw new StaleError();
    }
    this.#noteSize(data);
    return this.#splitter.share(data);
  }

  put(key: string, wire: Wire): void {
    const rows = this.#split(key, wire, () => this.head.blobs.next++);
    this.putRow(rows.pop() as Row);
    for (const row of rows) this.#blobRows.push(row);
  }

  /** Puts a record that is never chunked. */
  putRow(row: Row): void {
    this.#puts.push(row);
  }

  /** Makes the commit conditional on another row, besides the head. */
  expect(key: string, value: Uint8Array | undefined): void {
    this.#expect.push({ key, value });
  }

  delete(key: string): void {
    this.#deletes.push(key);
  }

  deleteRange(range: KeyRange): void {
    this.#deleteRanges.push(range);
  }

  /** Marks the thread as used. */
  touch(use: Use): void {
    this.#session.recency.touch(this.threadId, this.head, use);
  }

  /** Registers an update of the cache, which must wait until the store has accepted the transaction. */
  afterCommit(callback: () => void): void {
    this.#afterCommit.push(callback);
  }

  /** Throws `StaleError` if the stored head has changed. */
  async commit(): Promise<void> {
    if (this.#outcome === "keepHead") return this.#commitRows();
    const batches = batchesOf(this.#blobRows, this.records.backend.limits, [...HEAD_ROOM, ...this.#puts]);
    const fits = batches.length <= 1;
    const from = fits ? this.#base : await this.#writeAhead(batches);
    const { local, undoes, isNews, isDamaged } = this;
    const edits = {
      expect: this.#expect,
      deleteRanges: this.#deleteRanges,
      deletes: this.#deletes,
      puts: fits ? [...this.#blobRows, ...this.#puts] : this.#puts,
    };
    await this.#swap(from, this.#outcome === "delete" ? null : this.head, { edits, local, undoes, isNews, isDamaged });
    if (fits) this.epochCache.blobs.adopt(this.#draft);
    else this.epochCache.hasSpareBlobs = false;
    for (const callback of this.#afterCommit) callback();
  }

  async #commitRows(): Promise<void> {
    const { records } = this;
    const expect = [{ key: headKey(this.threadId), value: this.#base?.bytes }];
    const puts = await records.seal(this.#puts);
    if (!(await records.commitInFormat({ expect, deleteRanges: this.#deleteRanges, deletes: this.#deletes, puts })))
      throw new StaleError();
  }

  /**
   * Writes blobs that do not fit one commit ahead of their records. It reserves their positions first, so other
   * writers can go on without starving this one: if it must plan again, it finds its blobs already stored.
   */
  async #writeAhead(batches: readonly Row[][]): Promise<StoredHead> {
    const { records } = this;
    const { incarnation, blobs } = this.head;
    // This also records the largest value, since later values may refer to these blobs even if the last commit fails.
    const reservation = { ...(this.#base ?? newHead(incarnation)), blobs: { ...blobs } };
    const reserved = (await this.#swap(this.#base, reservation)) as StoredHead;
    this.epochCache.hasSpareBlobs = true;
    let current: StoredHead | null = reserved;
    for (const batch of batches) {
      const puts = await records.seal(batch);
      while (
        !(await records.commitInFormat({ expect: [{ key: headKey(this.threadId), value: current.bytes }], puts }))
      ) {
        current = (await readHead(records, this.#cache)).head;
        // A prune takes reserved positions for garbage, and a deleted thread must get no new rows.
        if (current?.incarnation !== incarnation || current.epoch !== reserved.epoch) throw new StaleError();
      }
    }
    this.epochCache.blobs.adopt(this.#draft);
    return reserved;
  }

  async #swap(from: StoredHead | null, to: Head | null, rest?: Partial<HeadChange>): Promise<StoredHead | null> {
    const change = { ...rest, threadId: this.threadId, from: from && storedThread(from), to };
    return (await this.#session.commit(change))[0] ?? null;
  }

  #noteSize(data: Data): void {
    this.head.blobs.largestValue = Math.max(this.head.blobs.largestValue, sizeOf(data));
  }

  #split(key: string, wire: Wire, position: () => number): Row[] {
    return splitRecord(key, encodeCbor(wire), {
      limits: this.records.backend.limits,
      keys: this.keys,
      position,
    });
  }
}
