import { now } from "../../base/clock.js";
import { ABANDONED_MS, isPerRequest, perSaver, type StoredRun, tellNearby } from "../../runs/index.js";
import type { Head, ThreadStore } from "../../threads/index.js";
import type { RecentEvents } from "./recent.js";

/** How a run ended, with the head that the ending left. */
export interface Ending extends StoredRun {
  readonly head: Head;
}

/** A segment of a log that this process is writing, as its readers see it. */
export interface LiveLog {
  readonly runId: string;
  readonly recent: RecentEvents;
  /** Whether the graph came to an end or a pause, so that the last `values` event is the saved state. */
  readonly isComplete: boolean;
  /** Set once this process has let go of the run. It has no `ending` if another process has the run now. */
  readonly closed: { readonly ending: Ending | undefined } | undefined;
}

/** By the ids of their runs: the logs of all savers in this isolate that each serve one request, and when each last grew. */
const nearby = /* @__PURE__ */ new Map<string, { readonly log: LiveLog; readonly at: number }>();

/** Unlike the saver's own, such a log may fall silent for good, if its request is ended. */
export function nearbyLog(threads: ThreadStore, runId: string): LiveLog | undefined {
  return isPerRequest(threads) ? nearby.get(runId)?.log : undefined;
}

/** The logs that one saver's runs are writing, for the readers on that saver. */
export class LiveLogs {
  readonly #threads: ThreadStore;
  readonly #logs = new Map<string, LiveLog>();
  readonly #listeners = new Map<string, Set<() => void>>();

  constructor(threads: ThreadStore) {
    this.#threads = threads;
  }

  of(threadId: string): LiveLog | undefined {
    return this.#logs.get(threadId);
  }

  opened(threadId: string, log: LiveLog): void {
    for (const [runId, { at }] of nearby) if (Math.abs(now() - at) > ABANDONED_MS) nearby.delete(runId);
    this.#logs.set(threadId, log);
    this.notify(threadId);
  }

  closed(threadId: string, log: LiveLog): void {
    if (this.#logs.get(threadId) === log) this.#logs.delete(threadId);
    if (nearby.get(log.runId)?.log === log) nearby.delete(log.runId);
    this.notify(threadId);
  }

  /** Calls the listener whenever the thread's live log has news. Returns the function that stops it. */
  listen(threadId: string, listener: () => void): () => void {
    const listeners = this.#listeners.get(threadId) ?? new Set();
    this.#listeners.set(threadId, listeners.add(listener));
    return () => {
      listeners.delete(listener);
      if (listeners.size === 0) this.#listeners.delete(threadId);
    };
  }

  notify(threadId: string): void {
    for (const listener of this.#listeners.get(threadId) ?? []) listener();
    if (!isPerRequest(this.#threads)) return;
    const log = this.#logs.get(threadId);
    if (log) nearby.set(log.runId, { log, at: now() });
    tellNearby(this.#threads, threadId, "log");
  }
}

export const liveLogsOf: (threads: ThreadStore) => LiveLogs = /* @__PURE__ */ perSaver(
  (threads) => new LiveLogs(threads),
);
