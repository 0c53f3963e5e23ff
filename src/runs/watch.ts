import { backoffMs } from "../base/backoff.js";
import { equalBytes } from "../base/bytes.js";
import { now } from "../base/clock.js";
import { throwIfAborted } from "../base/errors.js";
import type { StoredHead, ThreadStore } from "../threads/index.js";
import { isPerRequest, listenNearby, tellNearby } from "./nearby.js";
import { hasUnfinished, noteOf } from "./note.js";
import type { Run } from "./run.js";
import { supervisorOf } from "./supervision.js";
import { earliest, isDue, isResting, needsWork } from "./time/due.js";

const FIRST_POLL_MS = 25;
const MAX_POLL_MS = 1000;
const MAX_REST_MS = 60_000;
/** Where a request has only so many queries. */
const MAX_BUSY_POLL_MS = 4000;
const MAX_IDLE_POLL_MS = 15_000;
/** Keeps a feed behind the one that is polling for both. */
const FOLLOWER_LAG_MS = 1000;

/** How often a thread that has been idle since then is polled, where a request has only so many queries. */
export function idlePollMs(since: number): number {
  return Math.min(MAX_IDLE_POLL_MS, Math.max(MAX_POLL_MS, Math.abs(now() - since) / 3));
}

/** A value that is made once for each saver. */
export function perSaver<T>(create: (threads: ThreadStore) => T): (threads: ThreadStore) => T {
  const values = new WeakMap<ThreadStore, T>();
  return (threads) => {
    if (!values.has(threads)) values.set(threads, create(threads));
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

/** The head that a poll starts from. */
type Poll = { readonly head: StoredHead | null };

/** One subscription and one poll of a thread's head, however many wait for it. */
class HeadFeed {
  readonly listeners = new Set<(news: News) => void>();
  readonly #threads: ThreadStore;
  readonly #threadId: string;
  readonly #unsubscribe: () => void;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #unlisten: (() => void) | undefined;
  readonly #openedAt = now();
  #polls = 0;
  #token: string | undefined;

  constructor(threads: ThreadStore, threadId: string) {
    this.#threads = threads;
    this.#threadId = threadId;
    this.#unsubscribe = threads.subscribe(threadId, (head) => this.#publish(head));
  }

  /** A process that dies sends no notice, and some stores have none. */
  pollAfter(head: StoredHead | null, lagMs: number = 0): void {
    const [threads, threadId] = [this.#threads, this.#threadId];
    const delayMs = this.#timer === undefined ? this.#delayMs(head) : undefined;
    if (delayMs === undefined) return;
    const token = head?.lease?.token;
    // This saver hears of its own run's commits, so that takes no read.
    const poll = (): void =>
      token && localHolds(threads).get(threadId)?.token === token
        ? this.#publish(head)
        : this.#publish(undefined, { head });
    this.#timer = setTimeout(poll, delayMs + (isPerRequest(threads) ? lagMs : 0));
    this.#unlisten = listenNearby(threads, threadId, "head", (hint) => {
      if (!hint || !equalBytes(hint.bytes, head?.bytes)) return this.#publish(undefined);
      this.#stopTimer();
      this.pollAfter(head, Math.max(lagMs, FOLLOWER_LAG_MS));
    });
  }

  close(): void {
    this.#unsubscribe();
    this.#stopTimer();
  }

  #delayMs(head: StoredHead | null): number | undefined {
    const { backend } = this.#threads;
    const isLimited = isPerRequest(this.#threads);
    const rests = isResting(this.#threadId, head);
    if (rests || !hasUnfinished(this.#threadId, head)) {
      // An alarm wakes an object's run, and a timer would keep that object awake until then.
      const { run, scheduled } = noteOf(this.#threadId, head);
      const next = rests ? run?.due : isDue(scheduled?.due) ? undefined : scheduled?.due;
      const due = supervisorOf(backend.shared) ? undefined : next;
      const idleMs = isLimited ? idlePollMs(head?.activity.updatedAt ?? this.#openedAt) : MAX_POLL_MS;
      return earliest(backend.notices ? undefined : idleMs, due && Math.min(due - now(), MAX_REST_MS));
    }
    if (head?.lease?.token !== this.#token) this.#polls = 0;
    this.#token = head?.lease?.token;
    // A run of the same isolate tells of its commits.
    return isLimited
      ? backoffMs(this.#polls++, MAX_POLL_MS / 2, MAX_BUSY_POLL_MS)
      : backoffMs(this.#polls++, FIRST_POLL_MS, MAX_POLL_MS);
  }

  #publish(known: StoredHead | null | undefined, poll?: Poll): void {
    this.#stopTimer();
    let head = known === undefined ? undefined : Promise.resolve(known);
    const news: News = () => (head ??= this.#read(poll));
    for (const listener of this.listeners) listener(news);
  }

  /** A page has several streams on its thread, and one poll of an idle thread serves them all. */
  async #read(poll: Poll | undefined): Promise<StoredHead | null> {
    const head = await this.#threads.readHead(this.#threadId);
    // Each must find out for itself that a run has died.
    const isStalled = needsWork(this.#threadId, head) && equalBytes(head?.bytes, poll?.head?.bytes);
    if (poll && head && !isStalled) tellNearby(this.#threads, this.#threadId, "head", head);
    return head;
  }

  #stopTimer(): void {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#unlisten?.();
  }
}

export interface WatchOptions {
  /** Called before each wait. It ends the watch by throwing. */
  readonly beforeWait?: (() => void) | undefined;
  /** Whether it leaves the polls to any other request of the isolate, to keep its queries for a run. */
  readonly pollsLast?: boolean;
}

/**
 * Yields a thread's head: now, whenever it changes, and now and then while a run on it may have died. A run's tokens
 * do not change the head, so waiting costs no reads for them.
 */
export async function* watchHead(
  threads: ThreadStore,
  threadId: string,
  signal?: AbortSignal,
  { beforeWait, pollsLast }: WatchOptions = {},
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
        beforeWait?.();
        feed.pollAfter(head, pollsLast ? 2 * FOLLOWER_LAG_MS : 0);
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
