import type { RunEvent } from "../../agent/background/events.js";
import { type JoinOptions, readEvents, ThreadWaker } from "../../agent/background/reader.js";
import type { SaverCore } from "../../langgraph/core.js";
import { type LoggedRun, noteOf } from "../../runs/note.js";
import type { Launcher } from "./launcher.js";
import { readRuns, type RunRecord } from "./records.js";
import { needsRun, type Scheduler } from "./scheduler.js";

/** How often a reader that waits for a run to start looks again, where nothing would tell it. */
const IDLE_POLL_MS = 1000;

const DELETED = { name: "CheckpointError", message: "The thread was deleted before the run had ended." };

/** Reads the events of a server's runs. While a reader waits, it has the scheduler continue a run that has stalled. */
export class Follower {
  readonly #launcher: Launcher;
  readonly #scheduler: Scheduler;
  readonly #core: SaverCore;

  constructor(launcher: Launcher, scheduler: Scheduler) {
    this.#launcher = launcher;
    this.#scheduler = scheduler;
    this.#core = launcher.core;
  }

  async *join(run: RunRecord, { signal }: Pick<JoinOptions, "signal">): AsyncGenerator<RunEvent> {
    const { threadId, runId, assistantId } = run;
    const log = run.status === "pending" ? await this.#logOnceStarted(run, signal) : run.log;
    // A run that never started has no log, and no log has the number 0.
    yield* this.#events(threadId, { id: runId, log: log ?? 0 }, assistantId, { signal });
  }

  async *follow(threadId: string, { signal }: Pick<JoinOptions, "signal">): AsyncGenerator<RunEvent> {
    const waker = new ThreadWaker({ threads: this.#core.threads, threadId });
    try {
      for (let last: { incarnation: string; log: number } | undefined, isFirst = true; ; isFirst = false) {
        const { head, runs } = await this.#scheduler.read(threadId);
        // A run that `durableThread` has started is only in the head.
        const logged = [
          ...runs.flatMap(({ runId, log }) => (log === undefined ? [] : { id: runId, log })),
          ...noteOf(threadId, head).logged,
        ];
        const after = last && last.incarnation === head?.incarnation ? last.log : 0;
        const later = logged.filter(({ log }) => log > after).sort((a, b) => a.log - b.log);
        const next = isFirst ? later.at(-1) : later[0];
        if (head && next) {
          const assistantId = (runs.find(({ runId }) => runId === next.id) ?? runs.at(-1))?.assistantId;
          yield* this.#events(threadId, next, assistantId, { signal });
          last = { incarnation: head.incarnation, log: next.log };
        } else
          await waker.wait(
            this.#core.threads.backend.notices && !needsRun(threadId, head) ? undefined : IDLE_POLL_MS,
            signal,
          );
      }
    } finally {
      waker.close();
    }
  }

  async #logOnceStarted({ threadId, runId }: RunRecord, signal: AbortSignal | undefined): Promise<number | undefined> {
    const waker = new ThreadWaker({ threads: this.#core.threads, threadId });
    try {
      for (;;) {
        const entry = (await this.#scheduler.read(threadId)).runs.find((each) => each.runId === runId);
        if (entry?.status !== "pending") return entry?.log;
        await waker.wait(IDLE_POLL_MS, signal);
      }
    } finally {
      waker.close();
    }
  }

  #events(
    threadId: string,
    target: LoggedRun,
    assistantId: string | undefined,
    options: JoinOptions,
  ): AsyncGenerator<RunEvent> {
    return readEvents(this.#launcher.contextOf(threadId, assistantId), target, {
      ...options,
      onIdle: (head) => this.#scheduler.wakeIfStalled(threadId, head),
      end: async () => {
        const { head, runs } = await readRuns(this.#core, threadId);
        if (!head) return { state: "failed", interrupts: [], error: DELETED };
        const entry = runs.find(({ runId }) => runId === target.id);
        const isLast = noteOf(threadId, head).logged.some(({ id }) => id === target.id);
        if (entry?.status === "error") return { state: "failed", interrupts: [], error: entry.error };
        if (entry?.status === "success") return isLast ? undefined : { state: "idle", interrupts: [] };
        return entry || !isLast ? { state: "stopped", interrupts: [] } : undefined;
      },
    });
  }
}
