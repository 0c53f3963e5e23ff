import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph/web";
import { StaleError } from "../base/conflict.js";
import { hasCode, inThread } from "../base/errors.js";
import { namespaceOf } from "../langgraph/tuples.js";
import { type Fence, FENCE_KEY } from "../langgraph/writer.js";
import { compiledOf, fieldNames } from "../pregel/index.js";
import {
  type Cancel,
  changeRuns,
  hasUnfinished,
  isUnfinished,
  listSchedules,
  localHolds,
  needsWork,
  type Note,
  noteOf,
  readRun,
  releaseSchedules,
  readThread,
  type Run,
  runsIn,
  type StoredSchedule,
  watchHead,
} from "../runs/index.js";
import { type Head, NO_RUN, type StoredHead } from "../threads/index.js";
import { Background, type ReaderRank } from "./background.js";
import { storeCancel } from "./cancel.js";
import { load, type RunContext } from "./context.js";
import { endSilentStop } from "./execute/endings.js";
import type { Result } from "./execute/execute.js";
import { type EngineOptions, Host } from "./host.js";
import { hashOfKey } from "./idempotency.js";
import { requireSomeField, type RunRequest } from "./request.js";
import { type GraphState, graphStateOf, snapshotOf, statusOf, type ThreadStatus } from "./state/status.js";
import { busyError, type Order, type RunDetails, Submission } from "./submission.js";
import { arrivalsOf, type Call, submit, type Ticket } from "./submit.js";
import { type SendEventOptions, storeEvent } from "./time/events.js";
import { Schedules } from "./time/schedules.js";
import { isAttended } from "./turns.js";
import { upgrade, upgraded } from "./upgrade.js";
import { work, type Worked } from "./work.js";

/** A run's record, with what a reader needs to find and show its events. */
export interface RunInfo extends Run, RunDetails {
  readonly threadId: string;
  readonly incarnation: string;
  /** Set while it is only a schedule. It then has no number. */
  readonly delayed?: { readonly input: unknown } | undefined;
}

interface Listing {
  readonly runs: RunInfo[];
  readonly schedules: StoredSchedule[];
}

/** A thread at one moment. */
export interface ThreadView {
  readonly status: ThreadStatus;
  readonly head: StoredHead | undefined;
  /** Whether it has a run that has not ended. */
  readonly isBusy: boolean;
  /** The run that has it, if any. */
  readonly runId: string | undefined;
  /** The name of its graph, and that graph on the thread. */
  readonly graph: string;
  readonly context: RunContext;
  /** The graph's own snapshot of the latest state. */
  readonly snapshot: (subgraphs: boolean) => Promise<StateSnapshot>;
}

/**
 * Runs graphs on the threads of one saver. All of its state is in the store, so any number of engines can share one,
 * and a Worker can make an engine for each request.
 */
export class Engine {
  readonly host: Host;
  readonly schedules: Schedules;
  readonly #background: Background;

  constructor(options: EngineOptions) {
    this.host = new Host(options);
    this.schedules = new Schedules(this);
    this.#background = new Background(this.host);
  }

  /** Checks a request and stores its run, which starts at once or waits in the thread's queue. */
  submit(threadId: string, order: Order, call: Call = {}): Ticket {
    const background = this.#background;
    const leavesRun = order.reader !== undefined && background.prefersReaders;
    const patienceMs = leavesRun ? background.patienceFor(threadId, order.reader) : undefined;
    const ticket = submit(this.host, threadId, order, { ...call, leavesRun });
    const next = async (): Promise<void> => {
      const isAccepted = await ticket.accepted.then(
        () => true,
        () => false,
      );
      // A run that is refused at its turn is its client's fault, and is not reported as the server's.
      const { ending, isLeft, thrown } = await ticket.result.catch((error: unknown): Result => {
        if (isAccepted) this.host.serving?.shown(error);
        return { ending: undefined };
      });
      const hasWork = ending ? needsWork(threadId, ending.head) : hasCode(thrown?.error, "lease_lost");
      if (isLeft || hasWork) await background.continue(threadId, patienceMs);
    };
    this.host.serving?.keepAlive(next());
    return ticket;
  }

  /** Throws if `submit` would refuse the request on any thread. It stores nothing. */
  async check(threadId: string, order: Order): Promise<void> {
    const own = new Submission(this.host, threadId, order, {}, false);
    own.config = await this.host.servedConfig(threadId, own.fields, order.request);
    await own.check();
  }

  /** Cancels the unfinished runs that `picks` chooses. It resolves to them once they have ended. */
  async cancel(threadId: string, picks: (run: Run) => boolean, cancel: Cancel): Promise<Run[]> {
    const { host } = this;
    const thread = host.thread(threadId);
    const storing = arrivalsOf(thread.threads).alone(threadId, async () => {
      const runs = await storeCancel(thread, picks, cancel);
      if (runs.length > 0 || !noteOf(threadId, thread.threads.cache.of(threadId).head).old) return runs;
      await upgrade(host, threadId);
      return storeCancel(thread, picks, cancel);
    });
    const local = localHolds(thread.threads).get(threadId);
    if (local && picks(local.run)) local.abortFor(storing);
    const cancelled = await storing;
    if (cancelled.some(({ phase }) => phase === "ended")) host.report(threadId);
    const [first, ...others] = cancelled.filter(({ phase }) => phase !== "ended");
    if (!first) return cancelled;
    const isHeld = thread.threads.cache.of(threadId).head?.lease?.token !== undefined;
    if (isHeld || others.length > 0 || !(await endSilentStop(thread, first.id))) {
      const isDone = (note: Note): boolean => !cancelled.some(({ number }) => isUnfinished(note, number));
      await work(host, threadId, { config: {} }, { isDone, waits: true });
    }
    await this.wake(threadId, thread.threads.cache.of(threadId).head);
    if (cancel !== "rollback") return cancelled;
    // Only a rollback can prove impossible, which the final record shows.
    const ended = await Promise.all(cancelled.map(({ number }) => readRun(thread.threads, threadId, number)));
    return ended.flatMap((found) => found?.stored?.run ?? []);
  }

  /** Runs what has crashed, is queued or is due. It leaves at once if a live process has the thread. */
  recover(threadId: string, call: Call = {}): Promise<Worked> {
    return this.#background.recover(threadId, call);
  }

  /** Stores an event, and resolves to whether the thread was waiting. A server goes on with the run in the background. */
  async sendEvent(
    threadId: string,
    name: unknown,
    payload: unknown,
    options: SendEventOptions | undefined,
  ): Promise<boolean> {
    const thread = this.host.thread(threadId);
    const wasWaiting = await storeEvent(thread, name, payload, options);
    await thread.threads.backend.shared.confirm?.();
    await this.wake(threadId, thread.threads.cache.of(threadId).head);
    return wasWaiting;
  }

  /** Says how a server starts a thread's schedules. */
  serveSchedules(startDue: Background["startDue"]): void {
    this.#background.startDue = startDue;
  }

  /** Has a server recover the thread in the background, if this head shows that it needs that. */
  wake(threadId: string, head: Head | null | undefined, reader?: ReaderRank): Promise<void> {
    return this.#background.wake(threadId, head, reader);
  }

  /** Until the task ends, reading a thread starts nothing that is due or has stalled. The caller must see to that. */
  passively(task: () => Promise<void>): Promise<void> {
    return this.#background.passively(task);
  }

  /** Waits for a cancel of this run that has arrived, or does within `withinMs`. Resolves to whether the run has ended. */
  async settle(threadId: string, runId: string, withinMs: number): Promise<boolean> {
    const { threads } = this.host.thread(threadId);
    await arrivalsOf(threads).drained(threadId);
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), withinMs);
    try {
      for await (const head of watchHead(threads, threadId, late.signal)) {
        const { run } = noteOf(threadId, head);
        if (run?.id !== runId || run.cancel) break;
        if (withinMs === 0) return false;
      }
    } catch (error) {
      if (late.signal.aborted) return false;
      throw error;
    } finally {
      clearTimeout(timer);
    }
    await work(this.host, threadId, { config: {} }, { isDone: (note) => note.run?.id !== runId, waits: true });
    return true;
  }

  /** `guess` is the head, if the caller has just read it. Unless `wakes` is off, a server continues what it finds stalled. */
  async view(threadId: string, guess?: StoredHead, wakes: boolean = true): Promise<ThreadView> {
    const { host } = this;
    const stored = await readThread(host.thread(threadId).threads, threadId, { guess });
    const head = stored?.head;
    const isBusy = hasUnfinished(threadId, head);
    if (stored?.note.old && isBusy && !stored.busy) return upgrade(host, threadId).then(() => this.view(threadId));
    const graph = await host.graphOf(threadId, head);
    const context = host.named(threadId, graph);
    const state: GraphState = await graphStateOf(context, stored).catch((error: unknown) => {
      throw inThread(error, threadId);
    });
    const { run, queue = [] } = stored?.note ?? {};
    const waits = head && !stored.busy && run?.phase !== "waiting" && (run?.cancel !== undefined || queue.length > 0);
    const status = waits ? statusOf((await isAttended(host, threadId, head)) ? "running" : "crashed") : state.status;
    if (wakes) await this.wake(threadId, head);
    return {
      status,
      head,
      isBusy,
      runId: run?.id,
      graph,
      context,
      snapshot: (subgraphs) => snapshotOf(context, state, subgraphs),
    };
  }

  /** The runs whose records a thread keeps, from a number on, oldest first. Those that were rolled back are among them. */
  async runs(threadId: string, from?: number): Promise<RunInfo[]> {
    return (await this.#list(threadId, from, false)).runs;
  }

  /** As `runs`, with the thread's schedules. One that is just becoming a run is found exactly once. */
  runsAndSchedules(threadId: string): Promise<Listing> {
    return this.#list(threadId, undefined, true);
  }

  async #list(threadId: string, from: number | undefined, withSchedules: boolean): Promise<Listing> {
    const { threads, records, values } = this.host.thread(threadId);
    const found = await threads.read(threadId, async (snapshot) => {
      const stored = await runsIn(snapshot, threadId, from);
      const { head } = snapshot;
      const { scheduled, count } = noteOf(threadId, snapshot.firstHead ?? head);
      const schedules: StoredSchedule[] = [];
      if (withSchedules && scheduled) {
        for await (const schedule of listSchedules(records, threadId, snapshot)) schedules.push(schedule);
        if (noteOf(threadId, snapshot.head).count !== count) throw new StaleError();
      }
      return { stored, schedules, head };
    });
    if (!found) return { runs: [], schedules: [] };
    const { stored, schedules, head } = found;
    if (noteOf(threadId, head).old)
      return upgraded(this.host, threadId).then(() => this.#list(threadId, from, withSchedules));
    await this.wake(threadId, head);
    const { incarnation } = head;
    const runs = stored.map(({ run, details }) => ({
      ...(values.revive(details) as RunDetails),
      ...run,
      threadId,
      incarnation,
    }));
    return { runs, schedules };
  }

  /** The runs of a thread that may have this idempotency key, newest first. */
  async runsWithKey(threadId: string, head: Head, key: string): Promise<RunInfo[]> {
    if (!noteOf(threadId, head).keys?.includes(hashOfKey(key))) return [];
    return (await this.runs(threadId)).filter((run) => run.key?.id === key).reverse();
  }

  /** Marks a run that has ended as deleted, and drops its metadata. Its record stays, since the thread's readers need it. */
  async deleteRun({ threadId, incarnation, number, stream, extra }: RunInfo): Promise<void> {
    const { threads, values } = this.host.thread(threadId);
    const details = values.capture({ stream, extra, isDeleted: true } satisfies RunDetails, "run");
    await threads.mutate(threadId, (tx) =>
      tx.head.incarnation === incarnation
        ? changeRuns(tx, (change) => change.setDetails(number, details))
        : tx.abandon(),
    );
  }

  /** Deletes a thread, which fails the runs that it has. */
  async deleteThread(threadId: string): Promise<void> {
    const { saver, threads } = this.host.thread(threadId);
    // A run of this process reports its own end, once it has counted its last tokens.
    const isHeld = localHolds(threads).has(threadId);
    await saver.deleteThread(threadId);
    if (!isHeld) this.host.report(threadId);
  }

  /** The ids of the threads that have a run which has not ended, or a schedule. It reads every thread's head. */
  async *busyThreads(): AsyncGenerator<string> {
    for await (const { threadId, head } of this.host.thread("").threads.listThreads(undefined))
      if (hasUnfinished(threadId, head) || noteOf(threadId, head).scheduled) yield threadId;
  }

  /** What a run was asked to do. Its input is there only if it has had to wait. */
  async requestOf({ threadId, number }: RunInfo): Promise<RunRequest | undefined> {
    const thread = this.host.thread(threadId);
    return load(thread, (await readRun(thread.threads, threadId, number))?.request);
  }

  /** The graph's `updateState`, refused with `thread_busy` if a run has the thread at the moment of its commit. */
  async updateState(
    { graph, threadId }: RunContext,
    config: RunnableConfig,
    values: unknown,
    asNode?: string,
  ): Promise<RunnableConfig> {
    if (namespaceOf(config) === "") {
      requireSomeField(values, [...fieldNames(graph, "state"), ...fieldNames(graph, "input")], "update");
    }
    const { threads } = this.host.thread(threadId);
    const check = (): void => {
      // Its run may only be waiting for its reader's request to start it.
      if (this.#background.prefersReaders && hasUnfinished(threadId, threads.cache.of(threadId).head))
        throw busyError();
    };
    const fence: Fence = { threadId, token: NO_RUN, check };
    const configurable = { ...config.configurable, thread_id: threadId, [FENCE_KEY]: fence };
    const updated = await compiledOf(graph).updateState({ ...config, configurable }, values, asNode);
    await releaseSchedules(threads, threadId);
    return updated;
  }
}
