import type { RunnableConfig } from "@langchain/core/runnables";
import type { RunEvent } from "../../agent/background/events.js";
import { flushAndRevoke } from "../../agent/background/revoke.js";
import { isOver, type JoinOptions } from "../../agent/background/reader.js";
import { type Graph, pregelOf } from "../../agent/graph.js";
import { readRunState, type ThreadStatus } from "../../agent/state/run-state.js";
import { backoffMs, sleep } from "../../base/backoff.js";
import { retryIfStale, StaleError } from "../../base/conflict.js";
import { CheckpointError } from "../../base/errors.js";
import type { SaverCore } from "../../langgraph/core.js";
import { type Fence, FENCE_KEY } from "../../langgraph/tuples.js";
import { NO_RUN } from "../../threads/index.js";
import { checkRequest } from "./check-request.js";
import { Follower } from "./follower.js";
import { hasAnswerIds, type Launched, Launcher, type RunOptions } from "./launcher.js";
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
import { needsRun, Scheduler } from "./scheduler.js";
import { awaitStop } from "./stopping.js";

export type { RunEvent } from "../../agent/background/events.js";
export type { RunRecord, RunSpec } from "./records.js";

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
  readonly #scheduler: Scheduler;
  readonly #follower: Follower;
  /** The cancels in progress, by thread. */
  readonly #cancels = new Map<string, Promise<unknown>>();

  constructor(graphs: ReadonlyMap<string, Graph>, options: RunOptions) {
    this.#launcher = new Launcher(graphs, options);
    this.#core = this.#launcher.core;
    this.#scheduler = new Scheduler(this.#launcher);
    this.#follower = new Follower(this.#launcher, this.#scheduler);
  }

  /** Refuses a run that the graph could not take, whatever state the thread is in. */
  validate(threadId: string, spec: RunSpec): Promise<void> {
    return checkRequest(this.#launcher.contextOf(threadId, spec.assistantId), spec);
  }

  /** Resolves once the run is stored. It creates the thread if need be, and the run goes on in the background. */
  async create(threadId: string, spec: RunSpec): Promise<RunRecord> {
    await this.validate(threadId, spec);
    const entry = newEntry(this.#core, spec);
    const launched =
      (await this.#launcher.start(threadId, entry, spec, "direct")) ?? (await this.#startOnBusy(threadId, entry, spec));
    if (launched) this.#launcher.keepAlive(this.#scheduler.advanceAfter(threadId, launched));
    return recordOf(threadId, launched ? { ...entry, status: "running", log: launched.log } : entry);
  }

  /** Newest first: all unfinished runs, and the last few finished ones. */
  async list(threadId: string): Promise<RunRecord[]> {
    const records = (await this.#scheduler.read(threadId)).runs.map((entry) => recordOf(threadId, entry));
    return records.sort((a, b) => (a.runId < b.runId ? 1 : -1));
  }

  async get(threadId: string, runId: string): Promise<RunRecord | undefined> {
    return (await this.list(threadId)).find((run) => run.runId === runId);
  }

  /** The events of one run. It waits for a queued run, and recovers a crashed one. */
  join(run: RunRecord, options: Pick<JoinOptions, "signal">): AsyncGenerator<RunEvent> {
    return this.#follower.join(run, options);
  }

  /** The events of the thread's live run, or else of its last, and then of every later one. Only `signal` ends it. */
  follow(threadId: string, options: Pick<JoinOptions, "signal">): AsyncGenerator<RunEvent> {
    return this.#follower.follow(threadId, options);
  }

  /** What a run was asked to do. It is kept only while the run is queued. */
  queuedSpec(threadId: string, runId: string): Promise<RunSpec | undefined> {
    return readSpec(this.#core, threadId, runId);
  }

  /**
   * Cancels a queued or live run. `interrupt` keeps its reply so far, and `rollback` removes the run and all it wrote.
   * Resolves to the status that the run had, or to `undefined` if there is no such run.
   */
  cancel(threadId: string, runId: string, action: "interrupt" | "rollback"): Promise<RunEntry["status"] | undefined> {
    const cancelled = this.#cancel(threadId, runId, action);
    const all: Promise<unknown> = Promise.allSettled([this.#cancels.get(threadId), cancelled]).then(
      () => this.#cancels.get(threadId) === all && this.#cancels.delete(threadId),
    );
    this.#cancels.set(threadId, all);
    return cancelled;
  }

  async #cancel(
    threadId: string,
    runId: string,
    action: "interrupt" | "rollback",
  ): Promise<RunEntry["status"] | undefined> {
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
    return entry?.status;
  }

  /**
   * Continues a crashed or queued run in the background. Call it whenever a thread is asked for. The classic
   * `useStream` cancels a run and reads the state without waiting, so with `afterStop` such a cancel goes first.
   */
  async wake(threadId: string, afterStop: boolean = false): Promise<{ busy: boolean; assistantId?: string }> {
    if (afterStop) await this.#cancels.get(threadId);
    const { head, runs } = await this.#scheduler.read(threadId);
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
  recover(threadId: string): Promise<void> {
    return this.#scheduler.recover(threadId);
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
      await flushAndRevoke(this.#core.threads, threadId, { closing: true });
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
   * A stream shows an interrupt a moment before its run ends, so an answer waits for that run. It is never queued.
   * An answer without an id may be a repeat of the one that started the run. So it waits only if that run has already
   * raised its next interrupt, which the client may then have seen.
   */
  async #answerWhenFree(threadId: string, entry: RunEntry, spec: RunSpec): Promise<Launched> {
    const { runs } = await this.#scheduler.read(threadId);
    const earlier = runs.find(({ status, answers }) => status === "running" && answers);
    const mayWait = hasAnswerIds(spec) || !earlier || (await this.#launcher.hasAsked(threadId, earlier.assistantId));
    for (let waits = 0; mayWait && waits < ANSWER_WAITS; waits++) {
      await sleep(backoffMs(waits, 20, 1000));
      const launched = await this.#launcher.start(threadId, entry, spec, "direct");
      if (launched) return launched;
    }
    throw busy(threadId);
  }
}
