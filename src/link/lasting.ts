import { backoffMs, sleep } from "../base/backoff.js";
import { textOf } from "./exchange.js";
import { HEARTBEAT, HEARTBEAT_MS } from "./socket.js";

// An event stream that is opened again after any outage.

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
/** Beats are counted, and not time, since a hidden tab's timers run late. */
const MAX_SILENT_BEATS = 5;

/** A failure that another try would not mend. Its cause ends the stream. */
export class Final extends Error {}

export interface Source {
  /** `lastId` is that of the last event that has arrived. */
  readonly open: (lastId: string | undefined, signal: AbortSignal) => Promise<Response>;
  /** Whether even a clean end is an outage. */
  readonly isEndless: boolean;
  /** Set for a stream whose heartbeats a connection has already taken out, so that its silence means nothing. */
  readonly mayBeSilent?: boolean;
  onOutage?(): void;
}

export function isEventStream({ ok, headers }: Response): boolean {
  return ok && headers.get("content-type")?.startsWith("text/event-stream") === true;
}

export function isPassing({ status }: Pick<Response, "status">): boolean {
  return status >= 500 || status === 408 || status === 429;
}

/** One connection, which is given up when it falls silent. */
class Attempt {
  beats = 0;
  readonly #outer: AbortSignal;
  readonly #own = new AbortController();
  readonly #timer: ReturnType<typeof setInterval>;
  #heardAt = 0;

  constructor(outer: AbortSignal, maxSilentBeats: number) {
    outer.throwIfAborted();
    this.#outer = outer;
    outer.addEventListener("abort", this.close);
    this.#timer = setInterval(() => ++this.beats - this.#heardAt > maxSilentBeats && this.close(), HEARTBEAT_MS);
  }

  get signal(): AbortSignal {
    return this.#own.signal;
  }

  heard(): void {
    this.#heardAt = this.beats;
  }

  readonly close = (): void => {
    clearInterval(this.#timer);
    this.#outer.removeEventListener("abort", this.close);
    this.#own.abort();
  };
}

async function* wholeFrames(response: Response, attempt: Attempt): AsyncGenerator<string> {
  let pending = "";
  for await (const text of textOf(response)) {
    attempt.heard();
    const hasEnd = (pending.slice(-1) + text).includes("\n\n");
    pending += text;
    if (!hasEnd) continue;
    const end = pending.lastIndexOf("\n\n") + 2;
    const frames = pending.slice(0, end).replaceAll(HEARTBEAT, "");
    pending = pending.slice(end);
    if (frames) yield frames;
  }
  if (pending) throw new TypeError("The stream has ended within an event.");
}

/** Yields each response and then its whole frames, without heartbeats. A response that is a refusal is the last item. */
export async function* lastingStream(source: Source, signal: AbortSignal): AsyncGenerator<Response | string> {
  let lastId: string | undefined;
  for (let failures = 0; ; ) {
    const attempt = new Attempt(signal, source.mayBeSilent ? Infinity : MAX_SILENT_BEATS);
    const openedAt = Date.now();
    try {
      const response = await source.open(lastId, attempt.signal);
      if (isEventStream(response)) {
        yield response;
        for await (const frames of wholeFrames(response, attempt)) {
          lastId = [...frames.matchAll(/(?:^|\n)id: ([^\n]*)/g)].at(-1)?.[1] ?? lastId;
          yield frames;
        }
        if (!source.isEndless) return;
        // On D1 a stream ends after each run, and the next run waits for the one that follows.
        if (Date.now() - openedAt >= FIRST_RETRY_MS) failures = 0;
      } else if (!isPassing(response)) return yield new Response((await response.text()) || null, response);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Final) throw error.cause;
    } finally {
      attempt.close();
    }
    source.onOutage?.();
    if (attempt.beats > 0) failures = 0;
    await sleep(backoffMs(failures++, FIRST_RETRY_MS, LAST_RETRY_MS), signal).catch(() => {});
  }
}
