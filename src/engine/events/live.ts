import { perSaver, type StoredRun } from "../../runs/index.js";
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

/** The logs that one saver's runs are writing, for the readers on that saver. */
export class LiveLogs {
  readonly #logs = new Map<string, LiveLog>();
  readonly #listeners = new Map<string, Set<() => void>>();

  of(threadId: string): LiveLog | undefined {
    return this.#logs.get(threadId);
  }

  opened(threadId: string, log: LiveLog): void {
    this.#logs.set(threadId, log);
    this.notify(threadId);
  }

  closed(threadId: string, log: LiveLog): void {
    if (this.#logs.get(threadId) === log) this.#logs.delete(threadId);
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
  }
}

export const liveLogsOf: (threads: ThreadStore) => LiveLogs = /* @__PURE__ */ perSaver(() => new LiveLogs());
