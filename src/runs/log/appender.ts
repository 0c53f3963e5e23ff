import type { Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { ThreadStore, weigh } from "../../threads/index.js";
import { type BaseFields, DeltaEncoder } from "./delta.js";
import { appendBatch } from "./rows.js";
import { logTiming } from "./timing.js";

/** With more than this waiting, a flush starts at once and the run waits for it. */
const MAX_BUFFER_BYTES = 1024 * 1024;

/** Where a segment of a log starts. */
export interface SegmentStart {
  readonly log: number;
  readonly token: string;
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
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #start: SegmentStart;
  readonly #encoder: DeltaEncoder;
  readonly #onError: (error: unknown) => void;
  #row: number;
  #buffer: Wire[] = [];
  #bytes = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #flushing: Promise<unknown> = Promise.resolve();

  /** `onError` gets the failure of a flush that nobody awaits. The next flush tries those events again. */
  constructor(threads: ThreadStore, threadId: string, start: SegmentStart, onError: (error: unknown) => void) {
    this.#threads = threads;
    this.#threadId = threadId;
    this.#start = start;
    this.#encoder = new DeltaEncoder(start.baseFields);
    this.#onError = onError;
    this.#row = start.row;
  }

  /** Returns a promise if the caller should wait for the store to catch up. An urgent event starts a flush at once. */
  append(event: Data, isUrgent: boolean = false): Promise<void> | undefined {
    const wire = this.#encoder.encode(event);
    this.#buffer.push(wire);
    this.count++;
    this.#bytes += weigh(wire, 1);
    if (this.#bytes > MAX_BUFFER_BYTES) return this.flush();
    const flush = (): void => void this.flush().catch(this.#onError);
    if (isUrgent) flush();
    else this.#timer ??= setTimeout(flush, logTiming(this.#threads).flushMs);
    return undefined;
  }

  /** Resolves when all events so far are stored. */
  flush(): Promise<void> {
    this.stopTimer();
    const flushed = this.#flushing.then(() => this.#write());
    this.#flushing = flushed.catch(() => {});
    return flushed;
  }

  stopTimer(): void {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #write(): Promise<void> {
    const events = this.#buffer.slice();
    if (events.length === 0) return;
    const bytes = this.#bytes;
    const { segment, base } = this.#start;
    this.#row = await appendBatch(this.#threads, this.#threadId, this.#start, this.#row, {
      segment,
      base,
      first: this.stored,
      events,
    });
    this.#buffer = this.#buffer.slice(events.length);
    this.#bytes -= bytes;
    this.stored += events.length;
  }
}
