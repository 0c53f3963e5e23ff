import { now } from "../../base/clock.js";
import type { Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { ThreadStore, weigh } from "../../threads/index.js";
import { type BaseFields, DeltaEncoder } from "./delta.js";
import { appendBatch, type Batch, type LogTarget } from "./rows.js";
import { flushNotice, logTiming } from "./timing.js";

/** With more than this waiting, a flush starts at once and the run waits for it. */
const MAX_BUFFER_BYTES = 1024 * 1024;

/** Where a segment of a log starts. */
export interface SegmentStart extends LogTarget {
  readonly segment: number;
  readonly base: string | undefined;
  readonly baseFields: BaseFields;
  /** The log's next free row. */
  readonly row: number;
}

/** Encodes a run's events, and stores them in batches. */
export class LogAppender {
  /** How many events it has been given, and how many of those are stored. */
  count = 0;
  stored = 0;
  /** The approximate size of all those events, as encoded. */
  bytes = 0;
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #start: SegmentStart;
  readonly #encoder: DeltaEncoder;
  readonly #onError: (error: unknown) => void;
  readonly #openedAt = now();
  readonly #unlisten: (() => void) | undefined;
  #row: number;
  #buffer: Wire[] = [];
  #storedBytes = 0;
  /** The batch that is being written, or whose write has failed, and the value of `bytes` at its end. */
  #pending: { readonly batch: Batch; readonly bytes: number } | undefined;
  #isClosed = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #flushing: Promise<unknown> = Promise.resolve();

  /** `onError` gets the failure of a flush that nobody awaits. Its events are tried again an interval later. */
  constructor(threads: ThreadStore, threadId: string, start: SegmentStart, onError: (error: unknown) => void) {
    this.#threads = threads;
    this.#threadId = threadId;
    this.#start = start;
    this.#encoder = new DeltaEncoder(start.baseFields, threads.internals.session.records.isEncrypted);
    this.#onError = onError;
    this.#row = start.row;
    this.#unlisten = threads.backend.notices?.listen((notice) => {
      if (notice === flushNotice(threadId) && this.#timer !== undefined) this.flush().catch(onError);
    });
  }

  /** Returns a promise if the caller should wait for the store to catch up. An urgent event starts a flush at once. */
  append(event: Data, isUrgent: boolean = false): Promise<void> | undefined {
    const wire = this.#encoder.encode(event);
    this.#buffer.push(wire);
    this.count++;
    this.bytes += weigh(wire, 1);
    if (this.bytes - this.#storedBytes > MAX_BUFFER_BYTES) return this.flush();
    if (isUrgent) this.flush().catch(this.#onError);
    else this.#flushLater();
    return undefined;
  }

  /** Resolves when all events so far are stored. */
  flush(): Promise<void> {
    this.#stopTimer();
    const flushed = this.#flushing.then(() => this.#writeAll());
    this.#flushing = flushed.catch(() => this.#flushLater());
    return flushed;
  }

  /** Stops flushing by the timer. */
  close(): void {
    this.#isClosed = true;
    this.#unlisten?.();
    this.#stopTimer();
  }

  #flushLater(): void {
    if (this.#isClosed || this.#timer !== undefined) return;
    const { flushMs } = logTiming(this.#threads, now() - this.#openedAt);
    this.#timer = setTimeout(() => void this.flush().catch(this.#onError), flushMs);
  }

  #stopTimer(): void {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #writeAll(): Promise<void> {
    // A write that failed may have taken effect, and a reader may have passed its rows. So it is repeated unchanged.
    await this.#writePending();
    if (this.#buffer.length === 0) return;
    const { segment, base } = this.#start;
    this.#pending = { batch: { segment, base, first: this.stored, events: this.#buffer }, bytes: this.bytes };
    this.#buffer = [];
    await this.#writePending();
  }

  async #writePending(): Promise<void> {
    if (!this.#pending) return;
    const { batch, bytes } = this.#pending;
    this.#row = await appendBatch(this.#threads, this.#threadId, this.#start, this.#row, batch);
    this.#pending = undefined;
    this.#storedBytes = bytes;
    this.stored += batch.events.length;
  }
}
