import { backoffMs, sleep } from "../../base/backoff.js";
import { equalBytes } from "../../base/bytes.js";
import { now, uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { asCount, asList } from "../../codec/cbor.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import type { StoredHead } from "../schema/head.js";
import { priorityKey } from "../schema/keys.js";
import type { ThreadCache } from "./cache.js";
import { readHead } from "./snapshot.js";
import type { HeadChange } from "./swap.js";

/** One lost race is usually just a stale cache. */
const LOSSES_BEFORE_REQUEST = 2;
/** How long others wait for a writer with priority: the least, what its round trips add, and the most. */
const MIN_WAIT_MS = 1000;
const ROUND_TRIPS = 8;
const MAX_WAIT_MS = 10_000;

/**
 * Keeps one change to a thread from being starved by a faster writer, through the thread's priority row
 * (see docs/internals/format.md). It decides only who goes first. The head's compare-and-swap keeps the thread correct.
 */
export class Priority {
  readonly #records: RecordStore;
  readonly #key: string;
  /** The row that this change may remove: its own, or one whose owner took too long. */
  #removable: Uint8Array | undefined;
  #own: Uint8Array | undefined;
  #losses = 0;
  #roundTripMs = 0;

  constructor(records: RecordStore, threadId: string) {
    this.#records = records;
    this.#key = priorityKey(threadId);
  }

  /** Asks for priority if that is due, gives way to a writer that has it, and resolves to the head to plan against. */
  async afterLostRace(cache: ThreadCache): Promise<StoredHead | null> {
    const holding = this.#own !== undefined && equalBytes(this.#own, this.#removable);
    if (++this.#losses >= LOSSES_BEFORE_REQUEST && !holding) await this.#request();

    let { head, row } = await this.#read(cache);
    if (row && !equalBytes(row, this.#own) && !equalBytes(row, this.#removable)) {
      const rival = row;
      // Counting the sleeps needs no clock, so the two writers' clocks need not agree.
      for (let leftMs = await this.#waitMsOf(rival), polls = 0; leftMs > 0 && equalBytes(row, rival); polls++) {
        const delayMs = Math.min(leftMs, backoffMs(polls, 20, 500));
        await sleep(delayMs);
        leftMs -= delayMs;
        ({ head, row } = await this.#read(cache));
      }
      if (row && !equalBytes(row, rival)) throw new StaleError();
    }
    this.#removable = row;
    return head;
  }

  /** Commits a change on the condition that no other writer has priority, and gives up this one's with it. */
  async guard<T>(change: HeadChange, commit: (change: HeadChange) => Promise<T>): Promise<T> {
    const { expect = [], deletes = [] } = change.edits ?? {};
    const edits = {
      ...change.edits,
      expect: [...expect, { key: this.#key, value: this.#removable }],
      deletes: this.#removable ? [...deletes, this.#key] : deletes,
    };
    const result = await commit({ ...change, edits });
    this.#removable = undefined;
    return result;
  }

  /** Removes the row if the change ended without a commit. If that fails, the next writer removes it. */
  async release(): Promise<void> {
    if (!this.#removable) return;
    const expect = [{ key: this.#key, value: this.#removable }];
    await this.#records.commit({ expect, deletes: [this.#key] }).catch(() => {});
  }

  async #request(): Promise<void> {
    const waitMs = MIN_WAIT_MS + ROUND_TRIPS * this.#roundTripMs;
    const puts = await this.#records.seal([plainRow(this.#key, [uniqueId(), Math.min(waitMs, MAX_WAIT_MS)])]);
    const expect = [{ key: this.#key, value: this.#removable }];
    this.#own = puts[0]?.value;
    // The change can go on without priority. A deletion must, in a store that is too full for this row.
    if (await this.#records.commit({ expect, puts }).catch(() => false)) this.#removable = this.#own;
  }

  async #read(cache: ThreadCache): Promise<{ head: StoredHead | null; row: Uint8Array | undefined }> {
    const start = now();
    const { head, values } = await readHead(this.#records, cache, [this.#key]);
    this.#roundTripMs = Math.max(0, now() - start);
    return { head, row: values[0] };
  }

  /** A damaged row asks for no wait. */
  #waitMsOf(row: Uint8Array): Promise<number> {
    return this.#records
      .decode(this.#key, row, (wire) => Math.min(asCount(asList(wire)[1]), MAX_WAIT_MS))
      .catch(() => 0);
  }
}
