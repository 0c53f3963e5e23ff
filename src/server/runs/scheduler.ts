import { isOver } from "../../agent/background/reader.js";
import { describeError, hasCode, isStoreFailure } from "../../base/errors.js";
import type { SaverCore } from "../../langgraph/core.js";
import { sameHead } from "../../runs/backend-lock.js";
import { noteOf } from "../../runs/note.js";
import { type Head, isRunning } from "../../threads/index.js";
import type { Launched, Launcher } from "./launcher.js";
import { changeRuns, finished, readRuns, readSpec, type RunEntry } from "./records.js";

/** Whether a run is live, crashed or queued. */
export function needsRun(threadId: string, head: Head | undefined): boolean {
  return head?.lease?.token !== undefined || noteOf(threadId, head).hasQueue;
}

/** Starts the runs that no request is starting: those that have crashed, and those that wait in the queue. */
export class Scheduler {
  readonly #launcher: Launcher;
  readonly #core: SaverCore;

  constructor(launcher: Launcher) {
    this.#launcher = launcher;
    this.#core = launcher.core;
  }

  async recover(threadId: string): Promise<void> {
    for (;;) {
      const { head, runs } = await readRuns(this.#core, threadId);
      if (!head || !(await this.#isStalled(threadId, head))) return;
      const launched =
        head.lease?.token === undefined
          ? await this.#startQueued(threadId, runs)
          : await this.#launcher.recover(
              threadId,
              runs.find(({ status }) => status === "running"),
            );
      if (launched) await launched.ended;
      // With nothing started and nothing changed, another process is about to take the thread.
      else if (sameHead(head, await this.#core.threads.readHead(threadId))) return;
    }
  }

  async #startQueued(threadId: string, runs: readonly RunEntry[]): Promise<Launched | undefined> {
    const entry = runs.find(({ status }) => status === "pending");
    try {
      const spec = entry && (await readSpec(this.#core, threadId, entry.runId));
      return entry && spec && (await this.#launcher.start(threadId, entry, spec, "queued"));
    } catch (error) {
      if (isStoreFailure(error)) throw error;
      // Nobody waits for this refusal, so it goes into the run's record, and the queue moves on.
      const shown = describeError(this.#launcher.shownError(error));
      const fail = (each: RunEntry): RunEntry =>
        each.runId === entry?.runId && each.status === "pending" ? finished(each, "error", shown) : each;
      if (!hasCode(error, "conflict")) {
        await this.#core.threads.mutate(threadId, (tx) => changeRuns(this.#core, tx, (all) => all.map(fail)));
      }
      return undefined;
    }
  }

  /** Starts the next queued run once this one has ended. */
  async advanceAfter(threadId: string, { ended }: Launched): Promise<void> {
    const head = await ended;
    if (head?.lease?.token === undefined && noteOf(threadId, head).hasQueue) await this.recover(threadId);
  }

  /** Whether the thread has a run to go on with, and no live process doing so. */
  async #isStalled(threadId: string, head: Head): Promise<boolean> {
    const { closing } = noteOf(threadId, head);
    // The caller that has stopped a run closes it first, and then continues the queue.
    if (closing && !isOver(threadId, head, { id: undefined, log: 0 })) return false;
    return needsRun(threadId, head) && !(await isRunning(this.#core.threads.backend.locks, threadId, head));
  }

  async wakeIfStalled(threadId: string, head: Head | undefined): Promise<void> {
    if (head && (await this.#isStalled(threadId, head))) this.#launcher.keepAlive(this.recover(threadId));
  }

  /** Reads a thread's runs, and wakes them if they have stalled. */
  async read(threadId: string): ReturnType<typeof readRuns> {
    const found = await readRuns(this.#core, threadId);
    await this.wakeIfStalled(threadId, found.head);
    return found;
  }
}
