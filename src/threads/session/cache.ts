import { CaptureCache } from "../../codec/capture.js";
import { BlobTable } from "../blobs/table.js";
import type { Head, StoredHead } from "../schema/head.js";
import type { Footing } from "./footing.js";

const MAX_THREADS = 256;
const MAX_KNOWN_CHECKPOINTS = 256;

/** The cached contents of one epoch of a thread. Within an epoch nothing is removed, so none of it can go stale. */
export class EpochCache {
  readonly blobs: BlobTable = new BlobTable();
  /** The namespaces and checkpoints that need no further mark for the run which began at the commit `since`. */
  marked: { readonly since: number; readonly places: Set<string> } | undefined;
  /** Whether blobs were written ahead for a commit that then failed. */
  hasSpareBlobs = false;
  readonly #checkpoints = new Set<string>();
  readonly #writes = new Map<string, readonly number[]>();

  /** Whether this checkpoint is stored, and its blobs are in the table. */
  hasCheckpoint(address: string): boolean {
    return this.#checkpoints.has(address);
  }

  get isEmpty(): boolean {
    return this.#checkpoints.size === 0;
  }

  addCheckpoint(address: string): void {
    this.#checkpoints.delete(address);
    this.#checkpoints.add(address);
    if (this.#checkpoints.size > MAX_KNOWN_CHECKPOINTS) dropOldest(this.#checkpoints);
  }

  /** The commits that are known to hold writes to this checkpoint. */
  writeCommits(address: string): readonly number[] {
    return this.#writes.get(address) ?? [];
  }

  setWriteCommits(address: string, commits: Iterable<number>): void {
    this.#writes.delete(address);
    this.#writes.set(address, [...new Set(commits)]);
    if (this.#writes.size > MAX_KNOWN_CHECKPOINTS) dropOldest(this.#writes);
  }
}

/** A saver's cache of one thread. None of it is trusted until a read or a commit confirms the head. */
export class ThreadCache {
  readonly threadId: string;
  captureCache: CaptureCache = new CaptureCache();
  /** The last head seen, which a failed commit does not clear. */
  lastSeen: StoredHead | undefined;
  /** The last head that this saver wrote. */
  lastWritten: StoredHead | null | undefined;
  stampBase: number | undefined;
  /** That of the last plain run that this saver began. */
  footing: Footing | undefined;
  /** An estimate of the bytes of heap that it held when its last call ended. */
  weight = 0;
  #head: StoredHead | null | undefined;
  #epochCache = new EpochCache();
  #epochId = "";
  /** The most weight that one call has added. It estimates the weight of the thread's current state. */
  #largestStep = 0;

  constructor(threadId: string) {
    this.threadId = threadId;
  }

  /** The head as last seen: `null` if there was none, `undefined` if it is not known. */
  get head(): StoredHead | null | undefined {
    return this.#head;
  }

  set head(head: StoredHead | null | undefined) {
    this.#head = head;
    // What was removed from the store must not outlive it here.
    if (head) this.epochOf(head);
    else if (head === null && this.lastSeen) this.forget();
    this.lastSeen = head ?? this.lastSeen;
  }

  /** What the head may be, before this saver has read it. */
  guessHead?(): StoredHead | undefined;

  sawHead(head: StoredHead | null): void {
    this.head = head;
  }

  /** Takes the head that this saver has put in place of the one with the bytes `_from`. */
  committed(_from: Uint8Array | undefined, head: StoredHead | null): void {
    this.head = head;
  }

  epochOf({ incarnation, epoch }: Head): EpochCache {
    const epochId = `${incarnation} ${epoch}`;
    if (epochId !== this.#epochId) {
      if (this.#epochId) this.captureCache = new CaptureCache();
      this.#epochCache = new EpochCache();
      this.#epochId = epochId;
    }
    return this.#epochCache;
  }

  forget(): void {
    this.#epochCache = new EpochCache();
    this.captureCache = new CaptureCache();
    this.weight = 0;
    this.#largestStep = 0;
  }

  /** Says that what was just added is history, which counts against the budget in full. */
  addedHistory(): void {
    this.weight = this.#currentWeight;
  }

  get #currentWeight(): number {
    return Math.max(this.#epochCache.blobs.weight, this.captureCache.size);
  }

  /** Empties it once it is over budget. The current state does not count, or every put would have to read it again. */
  trim(budget: number): void {
    const weight = this.#currentWeight;
    this.#largestStep = Math.max(this.#largestStep, weight - this.weight);
    this.weight = weight;
    if (weight > budget + 2 * this.#largestStep) this.forget();
  }
}

/** The least-recently-used cache of a saver's threads, within a budget of bytes. */
export class SessionCache {
  /** Replaced where savers share what they cache. */
  create = (threadId: string): ThreadCache => new ThreadCache(threadId);
  readonly #budget: number;
  readonly #threads = new Map<string, ThreadCache>();

  constructor(budget: number) {
    this.#budget = budget;
  }

  of(threadId: string): ThreadCache {
    const thread = this.#threads.get(threadId) ?? this.create(threadId);
    this.#threads.delete(threadId);
    this.#threads.set(threadId, thread);
    if (this.#threads.size > MAX_THREADS) dropOldest(this.#threads);
    return thread;
  }

  /** Call it when work on a thread ends. */
  trim(threadId: string): void {
    const used = this.#threads.get(threadId);
    used?.trim(this.#budget);
    let weight = 0;
    for (const thread of this.#threads.values()) weight += thread.weight;
    for (const thread of this.#threads.values()) {
      if (weight <= this.#budget) break;
      if (thread === used) continue;
      this.#threads.delete(thread.threadId);
      weight -= thread.weight;
    }
  }

  drop(threadId: string): void {
    const thread = this.#threads.get(threadId);
    // A call in flight may still hold it.
    if (thread) thread.head = undefined;
    this.#threads.delete(threadId);
  }

  clear(): void {
    this.#threads.clear();
  }
}

function dropOldest(entries: Set<string> | Map<string, unknown>): void {
  entries.delete(entries.keys().next().value as string);
}
