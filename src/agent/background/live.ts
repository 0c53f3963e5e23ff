import type { ThreadStore } from "../../threads/index.js";
import type { ThreadStatus } from "../state/run-state.js";
import { Drafts } from "./drafts.js";
import type { RecentEvents } from "./recent.js";

/** Stopped runs whose words are kept in memory, in case new input supersedes them. */
const MAX_STOPPED = 64;

/** A segment of a log that this process is writing, as its readers see it. */
export interface LiveLog {
  readonly runId: string;
  readonly recent: RecentEvents;
  /** Set once the run has been released. `end` is absent if it was stopped. */
  readonly closed: { readonly end: ThreadStatus | undefined } | undefined;
  flush(): Promise<void>;
}

/** What the runs of one saver have in memory, for readers and for `stop` on any of its durable threads. */
export class LiveRuns {
  readonly #logs = new Map<string, LiveLog>();
  readonly #drafts = new Map<string, { readonly token: string; readonly drafts: Drafts }>();
  readonly #stopped = new Set<string>();
  readonly #listeners = new Map<string, Set<() => void>>();

  log(threadId: string): LiveLog | undefined {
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

  /** The words of the run with this fencing token, if it ran here. */
  drafts(threadId: string, token: string | undefined): Drafts | undefined {
    const kept = this.#drafts.get(threadId);
    return kept?.token === token ? kept?.drafts : undefined;
  }

  keepDrafts(threadId: string, token: string, drafts: Drafts): void {
    this.#stopped.delete(threadId);
    this.#drafts.set(threadId, { token, drafts });
  }

  /** Call it when a run has ended. Only a stopped run's words are kept, and only for the last few threads. */
  ended(threadId: string, token: string, stopped: boolean): void {
    const kept = this.#drafts.get(threadId);
    if (kept?.token !== token) return;
    if (stopped) this.#stopped.add(threadId);
    for (const gone of stopped ? [...this.#stopped].slice(0, -MAX_STOPPED) : [threadId]) {
      this.#stopped.delete(gone);
      this.#drafts.delete(gone);
    }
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

const bySaver = new WeakMap<ThreadStore, LiveRuns>();

export function liveRunsOf(threads: ThreadStore): LiveRuns {
  const runs = bySaver.get(threads) ?? new LiveRuns();
  bySaver.set(threads, runs);
  return runs;
}
