import { Hints } from "../../codec/capture.js";
import { BlobTable } from "../blobs/table.js";
import type { Head, StoredHead } from "../schema/head.js";

const MAX_THREADS = 256;
const MAX_KNOWN_CHECKPOINTS = 256;

/** What a saver has learned of one epoch of a thread. */
export class EpochCache {
  readonly blobs: BlobTable = new BlobTable();
  readonly #checkpoints = new Set<string>();
  readonly #writes = new Map<string, readonly number[]>();

  /** Whether this checkpoint is stored, and its blobs are in the table. Without an address, whether any is. */
  knows(address?: string): boolean {
    return address === undefined ? this.#checkpoints.size > 0 : this.#checkpoints.has(address);
  }

  learn(address: string): void {
    this.#checkpoints.delete(address);
    this.#checkpoints.add(address);
    if (this.#checkpoints.size > MAX_KNOWN_CHECKPOINTS) dropOldest(this.#checkpoints);
  }

  /** The commits that are known to hold writes to this checkpoint. */
  writesTo(address: string): readonly number[] {
    return this.#writes.get(address) ?? [];
  }

  learnWrites(address: string, commits: Iterable<number>): void {
    this.#writes.delete(address);
    this.#writes.set(address, [...new Set(commits)]);
    if (this.#writes.size > MAX_KNOWN_CHECKPOINTS) dropOldest(this.#writes);
  }
}

/** What a saver remembers of a thread. None of it is trusted until a read or a commit confirms the head. */
export class ThreadCache {
  readonly threadId: string;
  hints: Hints = new Hints();
  /** The last head seen, which a failed commit does not clear. */
  lastSeen: StoredHead | undefined;
  /** Whether the last thing that this saver did with the thread was to put a checkpoint. */
  midRun = false;
  /** About the heap that it held when its last call ended. */
  weight = 0;
  #head: StoredHead | null | undefined;
  #epochCache = new EpochCache();
  #scope = "";
  /** The most that one call has added, which is about what the thread's present state needs. */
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
    this.lastSeen = head ?? this.lastSeen;
  }

  epochOf({ incarnation, epoch }: Head): EpochCache {
    const scope = `${incarnation} ${epoch}`;
    if (scope !== this.#scope) {
      this.#epochCache = new EpochCache();
      this.#scope = scope;
    }
    return this.#epochCache;
  }

  forget(): void {
    this.#epochCache = new EpochCache();
    this.hints = new Hints();
    this.weight = 0;
    this.#largestStep = 0;
  }

  /** A state that is larger than the budget stays, or every put would read it again. Old values do not. */
  trim(budget: number): void {
    const weight = Math.max(this.#epochCache.blobs.weight, this.hints.size);
    this.#largestStep = Math.max(this.#largestStep, weight - this.weight);
    this.weight = weight;
    if (weight > budget + 2 * this.#largestStep) this.forget();
  }
}

/** The threads that a saver used last, within a budget of bytes. */
export class Cache {
  readonly #budget: number;
  readonly #threads = new Map<string, ThreadCache>();

  constructor(budget: number) {
    this.#budget = budget;
  }

  of(threadId: string): ThreadCache {
    const thread = this.#threads.get(threadId) ?? new ThreadCache(threadId);
    this.#threads.delete(threadId);
    this.#threads.set(threadId, thread);
    if (this.#threads.size > MAX_THREADS) dropOldest(this.#threads);
    return thread;
  }

  /** Call it when work on a thread ends. */
  trim(used: ThreadCache): void {
    used.trim(this.#budget);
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
    this.#threads.delete(threadId);
  }

  clear(): void {
    this.#threads.clear();
  }
}

function dropOldest(entries: Set<string> | Map<string, unknown>): void {
  entries.delete(entries.keys().next().value as string);
}
