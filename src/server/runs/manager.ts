import type { RunnableConfig } from "@langchain/core/runnables";
import type { RunEvent } from "../../agent/background/events.js";
import { liveRunsOf } from "../../agent/background/live.js";
import { isOver, type JoinOptions, readEvents, ThreadWaker } from "../../agent/background/reader.js";
import { type Graph, pregelOf } from "../../agent/graph.js";
import { readRunState, type ThreadStatus } from "../../agent/state/run-state.js";
import { backoffMs, sleep } from "../../base/backoff.js";
import { retryIfStale, StaleError } from "../../base/conflict.js";
import { CheckpointError, describeError, hasCode, isStoreFailure } from "../../base/errors.js";
import type { SaverCore } from "../../langgraph/core.js";
import { type Fence, FENCE_KEY } from "../../langgraph/tuples.js";
import { sameHead } from "../../runs/backend-lock.js";
import { revokeRun } from "../../runs/lock.js";
import { type LoggedRun, noteOf } from "../../runs/note.js";
import { type Head, isRunning, NO_RUN } from "../../threads/index.js";
import { hasAnswerIds, type Launched, Launcher, type RunOptions, requireKnownNames } from "./launcher.js";
import {
  changeRuns,
  finished,
  newEntry,
  readRuns,
  readSpec,
  type RunEntry,
  type RunRecord,
  type RunSpec,
} from "./records.js";
import { awaitStop } from "./stopping.js";

export type { RunEvent } from "../../agent/background/events.js";
export type { RunRecord, RunSpec } from "./records.js";

/** How often a reader that waits for a run to start looks again, where nothing would tell it. */
const IDLE_POLL_MS = 1000;
/** How long an answer waits for a run that has shown its interrupt to let go of the thread. */
const ANSWER_WAITS = 8;

function busy(threadId: string): CheckpointError {
  return new CheckpointError(
    "thread_busy",
    "It already has a run. Wait for that, or choose another multitask strategy.",
    { threadId },
  );
}

function recordOf(threadId: string, entry: RunEntry): RunRecord {
  const { config: _config, answers: _answers, ...fields } = entry;
  return { ...fields, threadId };
}

/**
 * The runs of a server's threads: their records, the queue, and what happens to a run on a busy thread. All of its
 * state is in the store, so any number of managers can serve one store, and a Worker can make one for each request.
 */
export class RunManager {
  readonly #launcher: Launcher;
  readonly #core: SaverCore;
  /** The cancels in progress, by thread. */
  readonly #cancels = new Map<string, Promise<unknown>>();

  constructor(graphs: ReadonlyMap<string, Graph>, options: RunOptions) {
    this.#launcher = new Launcher(graphs, options);
    this.#core = this.#launcher.core;
  }

  /** Resolves once the run is stored. It creates the thread if need be, and the run goes on in the background. */
  async create(threadId: string, spec: RunSpec): Promise<RunRecord> {
    requireKnownNames(this.#launcher.contextOf(threadId, spec.assistantId).graph, spec);
    const entry = newEntry(this.#core, spec);
    const launched =
      (await this.#launcher.start(threadId, entry, spec, "direct")) ?? (await this.#startOnBusy(threadId, entry, spec));
    if (launched) this.#launcher.keepAlive(this.#advanceAfter(threadId, launched));
    return recordOf(threadId, launched ? { ...entry, status: "running", log: launched.log } : entry);
  }

  /** Newest first: all unfinished runs, and the last few finished ones. */
  async list(threadId: string): Promise<RunRecord[]> {
    const records = (await this.#read(threadId)).runs.map((entry) => recordOf(threadId, entry));
    return records.sort((a, b) => (a.runId < b.runId ? 1 : -1));
  }

  async get(threadId: string, runId: string): Promise<RunRecord | undefined> {
    return (await this.list(threadId)).find((run) => run.runId === runId);
  }

  /** The events of one run. It waits for a queued run, and recovers a crashed one. */
  async *join(run: RunRecord, { signal }: Pick<JoinOptions, "signal">): AsyncGenerator<RunEvent> {
    const { threadId, runId, assistantId } = run;
    const log = run.status === "pending" ? await this.#logOnceStarted(run, signal) : run.log;
    // A run that never started has no log, and no log has the number 0.
    yield* this.#events(threadId, { id: runId, log: log ?? 0 }, assistantId, { signal });
  }

  /** The events of the thread's live run, or else of its last, and then of every later one. Only `signal` ends it. */
  async *follow(threadId: string, { signal }: Pick<JoinOptions, "signal">): AsyncGenerator<RunEvent> {
    const waker = new ThreadWaker({ threads: this.#core.threads, threadId });
    try {
      for (let last: { incarnation: string; log: number } | undefined, isFirst = true; ; isFirst = false) {
        const { head, runs } = await this.#read(threadId);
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

  /** What a run was asked to do. It is kept only while the run is queued. */
  queuedSpec(threadId: string, runId: string): Promise<RunSpec | undefined> {
    return readSpec(this.#core, threadId, runId);
  }

  /**
   * Cancels a queued or live run. `interrupt` keeps its reply so far, and `rollback` removes the run and all it wrote.
   * Resolves to whether the thread had such a run, finished or not.
   */
  cancel(threadId: string, runId: string, action: "interrupt" | "rollback"): Promise<boolean> {
    const cancelled = this.#cancel(threadId, runId, action);
    const all: Promise<unknown> = Promise.allSettled([this.#cancels.get(threadId), cancelled]).then(
      () => this.#cancels.get(threadId) === all && this.#cancels.delete(threadId),
    );
    this.#cancels.set(threadId, all);
    return cancelled;
  }

  async #cancel(threadId: string, runId: string, action: "interrupt" | "rollback"): Promise<boolean> {
    const entry = await this.#core.threads.mutate(threadId, async (tx) => {
      let found: RunEntry | undefined;
      await changeRuns(this.#core, tx, (runs) => {
        found = runs.find((each) => each.runId === runId);
        return runs.flatMap((each) =>
          each !== found ? each : action === "rollback" ? [] : finished(each, "interrupted"),
        );
      });
      if (found?.status !== "pending") tx.abandon();
      return found;
    });
    if (entry?.status === "running") await this.#launcher.close(threadId, entry, action === "rollback");
    await this.wake(threadId);
    return entry !== undefined;
  }

  /**
   * Continues a crashed or queued run in the background. Call it whenever a thread is asked for. The classic
   * `useStream` cancels a run and reads the state without waiting, so with `afterStop` such a cancel goes first.
   */
  async wake(threadId: string, afterStop: boolean = false): Promise<{ busy: boolean; assistantId?: string }> {
    if (afterStop) await this.#cancels.get(threadId);
    const { head, runs } = await this.#read(threadId);
    const last = runs.findLast(({ status }) => status !== "pending");
    const isHeld = head && !isOver(threadId, head, { id: undefined, log: 0 });
    if (afterStop && isHeld && last && last.stream.version === undefined) {
      await awaitStop(this.#core.threads, threadId, head);
      await this.#cancels.get(threadId);
      return this.wake(threadId);
    }
    return { busy: needsRun(threadId, head), ...(last && { assistantId: last.assistantId }) };
  }

  /** Continues a crashed run, and then the queued ones. It resolves when they have ended, or at once beside a live run. */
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

  async status(threadId: string): Promise<ThreadStatus> {
    const { assistantId } = await this.wake(threadId);
    return (await readRunState(this.#launcher.contextOf(threadId, assistantId))).status;
  }

  /** The graph's `updateState`, refused with `thread_busy` if a run holds the thread at the moment of its commit. */
  async updateState(
    threadId: string,
    assistantId: string | undefined,
    config: RunnableConfig,
    values: unknown,
    asNode?: string,
  ): Promise<RunnableConfig> {
    const { graph } = this.#launcher.contextOf(threadId, assistantId);
    const configurable = {
      ...config.configurable,
      thread_id: threadId,
      [FENCE_KEY]: { threadId, token: NO_RUN } satisfies Fence,
    };
    return (await pregelOf(graph).updateState({ ...config, configurable }, values, asNode)) as RunnableConfig;
  }

  /** Resolves to `undefined` if it has queued the run. */
  async #startOnBusy(threadId: string, entry: RunEntry, spec: RunSpec): Promise<Launched | undefined> {
    const launcher = this.#launcher;
    if (entry.answers) return this.#answerWhenFree(threadId, entry, spec);
    if (spec.strategy === "enqueue" || spec.strategy === "reject") {
      // A repeated attempt must not add the run twice.
      const add = (runs: RunEntry[]): RunEntry[] =>
        runs.some(({ runId }) => runId === entry.runId) ? runs : [...runs, entry];
      if (spec.strategy === "enqueue") {
        await this.#core.threads.mutate(threadId, (tx) =>
          changeRuns(this.#core, tx, add, { runId: entry.runId, spec }),
        );
      }
      await this.wake(threadId);
      if (spec.strategy === "reject") throw busy(threadId);
      return undefined;
    }
    // A request that is going to be refused must not stop the runs before it.
    await launcher.check(threadId, entry, spec);
    const next = spec.strategy === "rollback" ? await this.#rollBackFor(threadId, spec) : spec;
    return retryIfStale(async () => {
      // This also stops a crashed run, which the lock alone would not.
      await liveRunsOf(this.#core.threads)
        .log(threadId)
        ?.flush()
        .catch(() => {});
      await revokeRun(this.#core.threads, threadId, { closing: true });
      const launched = await launcher.start(threadId, entry, next, "interrupting");
      if (!launched) throw new StaleError();
      return launched;
    });
  }

  /** Rolls back the unfinished runs. A run that was to start from one of their checkpoints starts from what is left. */
  async #rollBackFor(threadId: string, spec: RunSpec): Promise<RunSpec> {
    // The newest goes first, so that no queued run starts meanwhile.
    for (const { runId, status } of (await readRuns(this.#core, threadId)).runs.reverse()) {
      if (status === "pending" || status === "running") await this.cancel(threadId, runId, "rollback");
    }
    const { saver } = this.#launcher.contextOf(threadId, spec.assistantId);
    const from =
      spec.checkpoint && (await saver.getTuple({ configurable: { ...spec.checkpoint, thread_id: threadId } }));
    return from ? spec : { ...spec, checkpoint: undefined };
  }

  /**
   * A stream shows an interrupt a moment before its run ends, so an answer waits for that run. It is never queued,
   * and one without an id does not wait for another answer's run: sent twice, it would meet the next interrupt.
   */
  async #answerWhenFree(threadId: string, entry: RunEntry, spec: RunSpec): Promise<Launched> {
    const { runs } = await this.#read(threadId);
    const mayWait = hasAnswerIds(spec) || !runs.some(({ status, answers }) => status === "running" && answers);
    for (let waits = 0; mayWait && waits < ANSWER_WAITS; waits++) {
      await sleep(backoffMs(waits, 20, 1000));
      const launched = await this.#launcher.start(threadId, entry, spec, "direct");
      if (launched) return launched;
    }
    throw busy(threadId);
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

  async #advanceAfter(threadId: string, { ended }: Launched): Promise<void> {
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

  async #wakeIfStalled(threadId: string, head: Head | undefined): Promise<void> {
    if (head && (await this.#isStalled(threadId, head))) this.#launcher.keepAlive(this.recover(threadId));
  }

  async #read(threadId: string): ReturnType<typeof readRuns> {
    const found = await readRuns(this.#core, threadId);
    await this.#wakeIfStalled(threadId, found.head);
    return found;
  }

  async #logOnceStarted({ threadId, runId }: RunRecord, signal: AbortSignal | undefined): Promise<number | undefined> {
    const waker = new ThreadWaker({ threads: this.#core.threads, threadId });
    try {
      for (;;) {
        const entry = (await this.#read(threadId)).runs.find((each) => each.runId === runId);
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
      onIdle: (head) => this.#wakeIfStalled(threadId, head),
      end: async () => {
        const { head, runs } = await readRuns(this.#core, threadId);
        const entry = runs.find(({ runId }) => runId === target.id);
        const isLast = noteOf(threadId, head).logged.some(({ id }) => id === target.id);
        if (entry?.status === "error") return { state: "failed", interrupts: [], error: entry.error };
        if (entry?.status === "success") return isLast ? undefined : { state: "idle", interrupts: [] };
        return entry || !isLast ? { state: "stopped", interrupts: [] } : undefined;
      },
    });
  }
}

/** Whether a run is live, crashed or queued. */
function needsRun(threadId: string, head: Head | undefined): boolean {
  return head?.lease?.token !== undefined || noteOf(threadId, head).hasQueue;
}
