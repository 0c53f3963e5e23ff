import { backoffMs } from "../base/backoff.js";
import { throwIfAborted } from "../base/errors.js";
import type { StoredHead, ThreadStore } from "../threads/index.js";
import { hasUnfinished } from "./note.js";
import type { Run } from "./run.js";

const FIRST_POLL_MS = 25;
const MAX_POLL_MS = 1000;

/** A value that is made once for each saver. */
export function perSaver<T>(create: () => T): (threads: ThreadStore) => T {
  const values = new WeakMap<ThreadStore, T>();
  return (threads) => {
    if (!values.has(threads)) values.set(threads, create());
    return values.get(threads) as T;
  };
}

/** A hold that one of this saver's own runs has on its thread. */
export interface LocalHold {
  readonly token: string;
  readonly run: Run;
  /** Set once `abortFor` has been called. */
  readonly cancelStored: Promise<unknown> | undefined;
  /** Stops its graph at once, ahead of a cancel that is being stored. The run waits for that before it ends. */
  abortFor(storing: Promise<unknown>): void;
}

/** By thread. */
export const localHolds: (threads: ThreadStore) => Map<string, LocalHold> = /* @__PURE__ */ perSaver(() => new Map());

const feedsOf = /* @__PURE__ */ perSaver(() => new Map<string, HeadFeed>());

/** Gives the head after a change. It is read when a listener first asks, so changes that none has time for cost nothing. */
type News = () => Promise<StoredHead | null>;

/** One subscription and one poll of a thread's head, however many wait for it. */
class HeadFeed {
  readonly listeners = new Set<(news: News) => void>();
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #unsubscribe: () => void;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #polls = 0;
  #token: string | undefined;

  constructor(threads: ThreadStore, threadId: string) {
    this.#threads = threads;
    this.#threadId = threadId;
    this.#unsubscribe = threads.subscribe(threadId, (head) => this.#publish(head));
  }

  /** A process that dies sends no notice, and some stores have none. */
  pollAfter(head: StoredHead | null): void {
    const isBusy = hasUnfinished(this.#threadId, head);
    if (this.#timer !== undefined || (!isBusy && this.#threads.backend.notices)) return;
    const token = head?.lease?.token;
    if (token !== this.#token) this.#polls = 0;
    this.#token = token;
    const delayMs = isBusy ? backoffMs(this.#polls++, FIRST_POLL_MS, MAX_POLL_MS) : MAX_POLL_MS;
    // This saver hears of its own run's commits, so that takes no read.
    const poll = (): void =>
      this.#publish(token && localHolds(this.#threads).get(this.#threadId)?.token === token ? head : undefined);
    this.#timer = setTimeout(poll, delayMs);
  }

  close(): void {
    this.#unsubscribe();
    this.#stopTimer();
  }

  #publish(known: StoredHead | null | undefined): void {
    this.#stopTimer();
    let head = known === undefined ? undefined : Promise.resolve(known);
    const news: News = () => (head ??= this.#threads.readHead(this.#threadId));
    for (const listener of this.listeners) listener(news);
  }

  #stopTimer(): void {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

/**
 * Yields a thread's head: now, whenever it changes, and now and then while a run on it may have died. A run's tokens
 * do not change the head, so waiting costs no reads for them.
 */
export async function* watchHead(
  threads: ThreadStore,
  threadId: string,
  signal?: AbortSignal,
): AsyncGenerator<StoredHead | null> {
  const feeds = feedsOf(threads);
  const feed = feeds.get(threadId) ?? new HeadFeed(threads, threadId);
  feeds.set(threadId, feed);
  let news: News | undefined;
  let wake = (): void => {};
  const listener = (latest: News): void => {
    news = latest;
    wake();
  };
  const onAbort = (): void => wake();
  feed.listeners.add(listener);
  signal?.addEventListener("abort", onAbort);
  try {
    for (let head = await threads.readHead(threadId); ; ) {
      yield head;
      if (!news && !signal?.aborted) {
        feed.pollAfter(head);
        await new Promise<void>((resolve) => (wake = resolve));
      }
      throwIfAborted(signal);
      const latest = news as News;
      news = undefined;
      head = await latest();
    }
  } finally {
    signal?.removeEventListener("abort", onAbort);
    feed.listeners.delete(listener);
    if (feed.listeners.size === 0) {
      feed.close();
      feeds.delete(threadId);
    }
  }
}
