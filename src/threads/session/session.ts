import { backoffMs, sleep } from "../../base/backoff.js";
import { CheckpointError, inThread } from "../../base/errors.js";
import type { Records } from "../../storage/storage.js";
import { Cache, type ThreadCache } from "./cache.js";
import { readHead, Snapshot, StaleError } from "./snapshot.js";
import { Transaction } from "./transaction.js";

/** A lost race means that another writer has won, so only a crowd on one thread comes near this. */
const MAX_ATTEMPTS = 200;

/** The two ways to work on a thread: view it, or change it. Both start again when others get in the way. */
export class Engine {
  readonly records: Records;
  readonly cache: Cache;
  /** The size of the largest value that this saver takes. */
  readonly maxSize: number;

  constructor(records: Records, options: { cacheBytes: number; maxSize: number }) {
    this.records = records;
    this.cache = new Cache(options.cacheBytes);
    this.maxSize = options.maxSize;
  }

  /** Resolves to `undefined` if there is no such thread. `look` must read at least once, to confirm the head. */
  view<T>(threadId: string, look: (snapshot: Snapshot) => Promise<T>): Promise<T | undefined> {
    return this.attempt(threadId, async (cache) => {
      const head = cache.head ?? (await readHead(this.records, cache)).head;
      return head ? look(new Snapshot(this.records, cache, head)) : undefined;
    });
  }

  /** Plans a change and commits it, creating the thread if need be. With a warm cache that is one round trip. */
  transact<T>(threadId: string, plan: (tx: Transaction) => Promise<T> | T): Promise<T> {
    return this.attempt(threadId, async (cache) => {
      const guess = cache.head;
      const base = guess === undefined ? (await readHead(this.records, cache)).head : guess;
      const tx = new Transaction(this.records, cache, base);
      // A commit confirms the cached head. A decision not to commit must confirm it by a read.
      const confirm = async (): Promise<void> => {
        if (guess !== undefined && (await readHead(this.records, cache)).head !== guess) throw new StaleError();
      };
      let result: T;
      try {
        result = await plan(tx);
      } catch (error) {
        if (isRefusal(error)) await confirm();
        throw error;
      }
      await (tx.abandoned ? confirm() : tx.commit());
      return result;
    });
  }

  /** Runs `work` until it does not throw `StaleError`, and names the thread in any other error. */
  async attempt<T>(threadId: string, work: (cache: ThreadCache) => Promise<T>): Promise<T> {
    const cache = this.cache.of(threadId);
    try {
      for (let attempt = 1; ; attempt++) {
        try {
          return await work(cache);
        } catch (error) {
          if (!(error instanceof StaleError) || attempt === MAX_ATTEMPTS) throw inThread(error, threadId);
          if (attempt > 3) await sleep(backoffMs(attempt - 4, 2, 100));
        }
      }
    } finally {
      this.cache.trim(cache);
    }
  }

  /** Tells subscribers, in any tab, that the thread has changed. */
  announce(threadId: string): void {
    this.records.backend.notices?.send(threadId);
  }
}

/** Whether a plan turned the change down, as against the store failing it. */
export function isRefusal(error: unknown): boolean {
  if (error instanceof StaleError) return false;
  return !(error instanceof CheckpointError && (error.code === "storage_failed" || error.code === "storage_full"));
}
