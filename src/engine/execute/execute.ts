import type { Checkpoint } from "@langchain/langgraph-checkpoint";
import { CheckpointError, hasCode, isStoreFailure } from "../../base/errors.js";
import { outputOf, withHandler } from "../../pregel/index.js";
import type { Run, SharedCommit } from "../../runs/index.js";
import { Drafts, stepCheckpoint, type Words } from "../events/drafts.js";
import type { StreamOptions } from "../events/events.js";
import type { Ending } from "../events/live.js";
import { StoredLog } from "../events/stored.js";
import { LogWriter } from "../events/writer.js";
import { LABELS_KEY } from "../request.js";
import { readEnding, resultOf, runErrorOf } from "../results.js";
import { NO_PLAN, type Plan } from "../state/plan.js";
import type { GraphState } from "../state/status.js";
import { withoutWaits } from "../state/waits.js";
import { attemptWithRetry, despiteOutage, type Drive, type Execution, isStopped } from "./attempts.js";
import { closeEarlierWork, closingSubgraphs } from "./close.js";
import { type End, endOfCancel, endOfFailure, endOfSuccess, endStep, FINISHED, refusalErrorOf } from "./endings.js";
import { Meter } from "./meter.js";

/** For a caller that reads the graph's stream itself. It passes each chunk to `onChunk` before it shows it. */
export type StreamDrive = (input: never, config: never, onChunk: (chunk: unknown) => void) => Promise<void>;

/** A run that has just been given its thread. */
export interface Job extends Omit<Execution, "signal" | "drive"> {
  readonly plan: Plan;
  /** The state that it was planned from. */
  readonly found: GraphState;
  /** Where its events go: to a caller, or else to its log. With neither, the graph is invoked. */
  readonly streamTo?: StreamDrive | undefined;
  readonly log?: StreamOptions | undefined;
  /** Whether a subgraph that was left unfinished is closed when it is next called. */
  readonly supersedes?: boolean;
  /** Whether it goes on after a wait. */
  readonly isWoken?: boolean;
  /** The fields of the state whose messages stay out of its log. */
  readonly isPrivate?: ((field: string) => boolean) | undefined;
}

/** What became of a run in this process. */
export interface Result {
  /** Absent if the end could not be stored, so that the run reads as crashed, or if another process has the run. */
  readonly ending: Ending | undefined;
  readonly value?: unknown;
  readonly thrown?: { readonly error: unknown } | undefined;
  /** Whether it has let go of the thread at a wait, and so has no ending yet. */
  readonly isWaiting?: boolean;
  /** The checkpoint at which it has let go. */
  readonly waitsAt?: string | undefined;
  /** Whether it is next in the queue, and has been left for another request to start. */
  readonly isLeft?: boolean;
  /** Resolves when its log is deleted. */
  readonly cleanup?: Promise<void> | undefined;
}

export function abortedError(threadId: string, { cancel, since }: Run, cause?: unknown): CheckpointError {
  if (cancel === undefined) {
    return new CheckpointError("lease_lost", "Another call took this run for dead, and has ended it.", { threadId });
  }
  const advice = cancel === "stop" && since !== undefined ? " resume() continues it." : "";
  return new CheckpointError("aborted", `The run was stopped.${advice}`, { cause, threadId });
}

export function wasCancelled({ outcome, cancel, error }: Run): boolean {
  return outcome ? outcome === "cancelled" || outcome === "rolledBack" : cancel !== undefined && !error;
}

/** Takes a run from the moment that it has the thread to its end. */
class Executor {
  readonly #job: Job;
  readonly #execution: Execution;
  readonly #meter: Meter | undefined;
  #writer: LogWriter | undefined;
  #drafts: Drafts | undefined;
  #last: Checkpoint | undefined;
  /** Set once its last checkpoint is being stored together with its end. */
  #sharedEnd: Promise<Ending | undefined> | undefined;

  constructor(job: Job) {
    const { id, isReported } = job.hold.run;
    this.#job = job;
    this.#meter = isReported ? new Meter(job.context, id) : undefined;
    const execution: Execution = {
      ...job,
      signal: job.hold.signal,
      drive: (input, config) => this.#drive(input, config),
      onCheckpoint: (checkpoint) => (this.#last = checkpoint),
    };
    this.#execution = job.supersedes ? closingSubgraphs(execution) : execution;
  }

  async run(): Promise<Result> {
    const { context, hold } = this.#job;
    let result: Omit<Result, "ending"> = {};
    let end: End | undefined;
    const hasCalledGraph = !hold.signal.aborted;
    try {
      if (hasCalledGraph) [result, end] = await this.#runGraph();
    } catch (error) {
      result = { thrown: { error } };
    }
    let ending = await this.#sharedEnd?.catch(() => undefined);
    if (ending) return { ...(await this.#finished(ending, result)), ending };
    await this.#writer?.finish(end !== undefined && end.outcome !== "waiting");
    await this.#meter?.finish();
    const isCutOff = !end && (!result.thrown || isStopped(this.#execution, result.thrown.error));
    // Otherwise a cancel that has cut the graph off, but is not yet stored, would pass for a plain stop.
    await hold.cancelStored;
    try {
      ending = await this.#end(end, isCutOff ? undefined : result.thrown, hasCalledGraph);
    } catch (error) {
      // If the store fails now, the thread looks as after a crash, which is safe, and the graph's own result stands.
      if (isCutOff || hasCode(error, "lease_lost")) result = await this.#afterLoss(error, isCutOff ? {} : result);
    }
    if (ending?.run.phase === "waiting") {
      const waitsAt = ending.head.history.latest;
      return { ...result, ending: undefined, isWaiting: true, waitsAt, cleanup: this.#writer?.close(undefined) };
    }
    if (ending && wasCancelled(ending.run))
      result = { thrown: { error: abortedError(context.threadId, ending.run, hold.signal.reason) } };
    return { ...result, ending, cleanup: this.#writer?.close(ending) };
  }

  async #runGraph(): Promise<[{ value: unknown }, End]> {
    const { context, hold, log, config, isPrivate, isWoken } = this.#job;
    const execution = this.#execution;
    const { plan, root } = this.#job.plan.behind?.length
      ? await despiteOutage(execution, () => closeEarlierWork(execution))
      : { ...this.#job.found, plan: this.#job.plan };
    if (log)
      this.#writer = await despiteOutage(execution, () =>
        LogWriter.open(context, hold, log, root?.stored, { isPrivate, isWoken }),
      );
    this.#drafts = this.#writer?.drafts;
    // Only from here on: LangGraph ignores the input of a run whose id is in the checkpoint that it starts from.
    const labels = config.configurable?.[LABELS_KEY];
    // A log, a report and a stream all have more to store or to show after the last checkpoint.
    const endWith = log || this.#meter || this.#job.streamTo ? undefined : this.#endWith;
    const recovered_from = hold.run.crashes && root?.stored.id;
    const configurable = { ...execution.config.configurable, ...(recovered_from && { recovered_from }) };
    const told = { ...execution.config, configurable };
    const output = await attemptWithRetry({ ...execution, config: told, labels, endWith }, plan);
    const value = Array.isArray(output) ? output : (withoutWaits(output) ?? (output && {}));
    if (!hold.isHeld) return [{ value }, FINISHED];
    return [{ value }, await despiteOutage(execution, () => endOfSuccess(execution, plan, this.#last))];
  }

  readonly #endWith = async (commit: SharedCommit): Promise<void> => {
    const { context, hold } = this.#job;
    this.#sharedEnd = hold
      .change(async (change) => (await endStep(context, hold.run, FINISHED))(change), commit)
      .catch((error: unknown) => this.#endedDespite(error));
    await this.#sharedEnd;
  };

  /** A commit that seemed to fail may have ended the run, and so its retry finds the lease gone. */
  async #endedDespite(error: unknown): Promise<Ending> {
    const { hold } = this.#job;
    const stored = hasCode(error, "lease_lost") ? await this.#storedEnding() : undefined;
    if (stored?.run.outcome !== "finished" || stored.run.owner !== hold.run.owner) throw error;
    hold.noteFailure(error);
    return stored;
  }

  #storedEnding(): Promise<Ending | undefined> {
    const { context, hold } = this.#job;
    return readEnding(context, { number: hold.run.number, incarnation: hold.head.incarnation }).catch(() => undefined);
  }

  /** A run that has finished gives its result, even if its caller's signal has come too late to stop it. */
  async #finished(ending: Ending, own: Omit<Result, "ending">): Promise<Omit<Result, "ending">> {
    const { context, hold, config } = this.#job;
    if (!own.thrown || !hold.signal.aborted) return own;
    return resultOf(context, ending).then(
      ({ values }) => ({ value: outputOf(context.graph, values, undefined, config) }),
      (error: unknown) => ({ thrown: { error } }),
    );
  }

  #drive(...[input, given]: Parameters<Drive>): Promise<unknown> {
    const { context, hold, streamTo } = this.#job;
    const config = this.#meter ? withHandler(context.graph, given, this.#meter) : given;
    if (this.#writer) return this.#writer.drive(input, config);
    if (!streamTo) return context.graph.invoke(input, config);
    const drafts = (this.#drafts ??= new Drafts());
    drafts.restart();
    return streamTo(input, config, (chunk) => {
      drafts.observe(chunk, stepCheckpoint(config, hold.head));
      hold.lookSoon();
    });
  }

  /** Stores the end that the graph came to, or else completes the run's cancel, of which a stronger one may yet come. */
  async #end(success: End | undefined, failure: Result["thrown"], hasCalledGraph: boolean): Promise<Ending> {
    const { context, hold } = this.#job;
    const streamed = (at: string | undefined): Words | undefined => this.#drafts?.at(at);
    const store = async (end: End): Promise<Ending | undefined> => hold.change(await endStep(context, hold.run, end));
    const end = failure ? await endOfFailure(this.#execution, this.#job.found, failure.error, streamed) : success;
    let ending = end && (await store(end));
    if (ending) return ending;

    // A run whose lock was stolen must be recovered. Its token is still valid, so the code below would store a stop.
    if (!failure && hold.isOnlyLost) throw hold.lost.reason;
    if (hasCalledGraph || !hold.run.cancel) {
      const refusal =
        failure && !end && ({ cancel: "rollback", error: refusalErrorOf(this.#execution, failure.error) } as const);
      await hold.refence((change) => change.apply(hold.run, { type: "cancel", cancel: "stop", ...refusal }));
    }
    if (!this.#drafts && hold.run.output === "log")
      this.#drafts = await new StoredLog(context, hold.run.number).readDrafts();
    const closing = { ...this.#execution, signal: hold.lost, takeTuple: undefined };
    while (!ending) {
      const cancelled = await endOfCancel(closing, streamed).catch((error: unknown): End => {
        if (isStopped(closing, error) || isStoreFailure(error)) throw error;
        // Trying again would fail again, and keep the thread from every later run.
        return { outcome: "failed", error: runErrorOf(error), completes: "rollback", plan: NO_PLAN, leaves: "failed" };
      });
      ending = await store(cancelled);
    }
    return ending;
  }

  /** What a caller is told whose run has been taken from this process, or could not be ended. */
  async #afterLoss(error: unknown, own: Omit<Result, "ending">): Promise<Omit<Result, "ending">> {
    const { context, hold } = this.#job;
    const lost: unknown = hold.lost.aborted ? hold.lost.reason : error;
    if (!hasCode(lost, "lease_lost")) return { thrown: { error } };
    const stored = await this.#storedEnding();
    if (stored && wasCancelled(stored.run))
      return { thrown: { error: abortedError(context.threadId, stored.run, lost) } };
    return "value" in own || own.thrown ? own : { thrown: { error: lost } };
  }
}

/** Runs the graph on a thread that is held, and stores how the run ended. It never rejects. */
export function execute(job: Job): Promise<Result> {
  return new Executor(job).run();
}
