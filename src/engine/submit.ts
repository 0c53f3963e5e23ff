import type { RunnableConfig } from "@langchain/core/runnables";
import { CheckpointError, throwIfAborted } from "../base/errors.js";
import { Queue } from "../base/queue.js";
import { type OutputConfig, outputOf } from "../pregel/index.js";
import { isResting, isUnfinished, type Note, noteOf, perSaver, type Run, tryLock } from "../runs/index.js";
import type { Head, ThreadStore } from "../threads/index.js";
import { storeCancel } from "./cancel.js";
import { abortedError, type Job, type Result, type StreamDrive, wasCancelled } from "./execute/execute.js";
import type { Host } from "./host.js";
import { endStatusOf, errorFrom, readEnding, resultOf, valuesNow } from "./results.js";
import { type Order, Submission } from "./submission.js";
import type { Caller } from "./takeover.js";
import { waitingLock } from "./turns.js";
import { upgraded } from "./upgrade.js";
import { runJob, tryClaim, work } from "./work.js";

/** A saver takes the requests for a thread in the order of their arrival. Each is done once it is stored or refused. */
export const arrivalsOf: (threads: ThreadStore) => Queue = /* @__PURE__ */ perSaver(() => new Queue());

/** What a call in this process brings beside its request, none of which is stored. */
export interface Call {
  readonly config?: RunnableConfig | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly streamTo?: StreamDrive | undefined;
  readonly recoverWith?: RunnableConfig | undefined;
  readonly configFor?: Caller["configFor"];
  readonly leavesRun?: boolean | undefined;
  /** Delays its arrival. */
  readonly after?: Promise<unknown> | undefined;
}

export interface Ticket {
  readonly id: string;
  /**
   * Resolves once the run is stored, and rejects if it is refused. An answer, and a run with nothing before it, have
   * also had their turn by then. Without a record, there was nothing to do.
   */
  readonly accepted: Promise<{ readonly run: Run; readonly incarnation: string } | undefined>;
  /** Resolves when this process is done with the run. */
  readonly result: Promise<Result>;
}

const NOTHING: Result = { ending: undefined };

/** The result of a run that has ended or waits, as any process can read it. */
async function resultFromRecord(own: Submission, run: Run): Promise<Result> {
  const { context, incarnation, config } = own;
  const { threadId } = context;
  const ending = await readEnding(context, { number: run.number, incarnation });
  if (!ending) throw new CheckpointError("lease_lost", "It was deleted before this run had ended.", { threadId });
  // No record has the chunks of a stream.
  const missed = (): Result["thrown"] => {
    const message = "Another call took over this run while it was queued, and has run it. Read the thread's state.";
    return { error: new CheckpointError("lease_lost", message, { threadId }) };
  };
  const isStream = ending.run.output === "stream";
  if (ending.run.phase !== "ended") {
    if (isStream) return { ending: undefined, isWaiting: true, thrown: missed() };
    const value = outputOf(context.graph, await valuesNow(context), undefined, config);
    return { ending: undefined, isWaiting: true, value };
  }
  if (wasCancelled(ending.run)) return { ending, thrown: { error: abortedError(threadId, ending.run) } };
  if (ending.run.error) return { ending, thrown: { error: errorFrom(ending.run.error, threadId) } };
  if (ending.run.since === undefined || ending.run.output === "log") return { ending };
  if (isStream) return { ending, thrown: missed() };
  const [{ values }, { state, interrupts }] = [await resultOf(context, ending), await endStatusOf(context, ending)];
  return { ending, value: outputOf(context.graph, values, state === "idle" ? undefined : interrupts, config) };
}

/** Takes a run from its arrival until this process is done with it. */
class Delivery {
  readonly #host: Host;
  readonly #own: Submission;
  readonly #caller: Caller;
  readonly #accept: (run: Run | undefined) => void;
  #unlock: (() => void) | undefined;
  #isLeft = false;

  constructor(host: Host, own: Submission, call: Call, accept: (run: Run | undefined) => void) {
    this.#host = host;
    this.#own = own;
    this.#caller = { ...call, config: own.config, own };
    this.#accept = accept;
  }

  async deliver(): Promise<Result> {
    const own = this.#own;
    const { threads, threadId } = own.context;
    try {
      const admitted = await arrivalsOf(threads).alone(threadId, () => this.#admit());
      if (Array.isArray(admitted)) return await this.#stoppedOnAbort(this.#wait(admitted));
      own.incarnation = admitted?.hold.head.incarnation;
      this.#accept(admitted?.hold.run);
      if (!admitted) return NOTHING;
      const result = await runJob(this.#host, admitted, this.#caller.signal);
      return await this.#stoppedOnAbort(this.#pastWaits(result, admitted.hold.run));
    } finally {
      this.#unlock?.();
    }
  }

  /** A wait that is over as soon as it begins, as for an event that came early, does not end the call. */
  async #pastWaits(result: Result, run: Run): Promise<Result> {
    const own = this.#own;
    const { threads, threadId } = own.context;
    if (!result.isWaiting) return result;
    // Another tab may be first to continue it. The record then has its output.
    const waits = !run.served && !this.#caller.streamTo;
    const isDone = (note: Note, head: Head): boolean => note.run?.id !== run.id || isResting(threadId, head);
    const caller = { ...this.#caller, own: undefined, configFor: { runId: run.id } };
    const { ran = result } = isResting(threadId, threads.cache.of(threadId).head)
      ? {}
      : await work(this.#host, threadId, caller, { isDone, waits });
    if (!ran.isWaiting || !waits) return ran;
    const { head } = threads.cache.of(threadId);
    const latest = noteOf(threadId, head).run;
    const hasMoved = latest?.id !== run.id || latest.owner !== this.#host.id || head?.history.latest !== ran.waitsAt;
    // A wait is an interrupt, at which LangGraph would turn a list that `outputKeys` names into an object.
    const isSpread = typeof (own.config as OutputConfig).outputKeys === "string";
    return hasMoved || isSpread ? resultFromRecord(own, run) : ran;
  }

  /** The caller's signal stops its run even while this process does not hold it. */
  async #stoppedOnAbort(waiting: Promise<Result>): Promise<Result> {
    const { context, fields } = this.#own;
    try {
      return await waiting;
    } catch (error) {
      if (this.#caller.signal?.aborted)
        await storeCancel(context, ({ id }) => id === fields.id, "stop").catch(() => {});
      throw error;
    }
  }

  /** Starts the run if the thread is free, in the commit that stores it. Otherwise it resolves to the runs before it. */
  async #admit(): Promise<Job | Run[] | undefined> {
    const own = this.#own;
    const { threads, threadId } = own.context;
    await own.check();
    for (;;) {
      const claimed = await tryClaim(this.#host, threadId, this.#caller);
      this.#isLeft = claimed === "left";
      if (claimed === "busy" || claimed === "left") break;
      if (claimed !== "changed") return claimed === "idle" ? undefined : claimed;
      // Another caller may have stored the run of the same firing.
      if (!own.firing && (await own.findStored())) return [];
    }
    if (own.firing) return undefined;
    const { locks } = threads.backend;
    if (locks && !own.fields.served) this.#unlock = await tryLock(locks, waitingLock(own.fields.id));
    await upgraded(this.#host, threadId);
    throwIfAborted(this.#caller.signal);
    return own.enqueue(this.#isLeft);
  }

  async #wait(ahead: readonly Run[]): Promise<Result> {
    const own = this.#own;
    const run = own.run as Run;
    const { context, fields, request } = own;
    this.#host.onChange();
    const leave = (): Result => (this.#accept(run), { ending: undefined, isLeft: true });
    if (this.#isLeft && ahead.length === 0) return leave();
    const waitsForTurn = ahead.length === 0 || request.answers !== undefined;
    if (!waitsForTurn) this.#accept(run);
    // A server starts the next run when it ends one, so a served run waits here only for what no server is running.
    const waits = waitsForTurn || !fields.served || ahead.some(({ served }) => !served);
    const { ran, isOwn, isBusy, isLeft } = await work(this.#host, context.threadId, this.#caller, {
      isDone: (note, { incarnation }) => incarnation !== own.incarnation || !isUnfinished(note, run.number),
      waits,
      onTurn: () => this.#accept({ ...run, phase: "running" }),
    });
    if (ran && isOwn) return this.#pastWaits(ran, run);
    if (isLeft) return leave();
    if (isBusy || !waits) return NOTHING;
    const result = await resultFromRecord(own, run);
    if (result.isWaiting) return (this.#accept(run), result);
    const { since, outcome } = result.ending?.run ?? run;
    if (since === undefined && outcome === "failed") throw result.thrown?.error;
    this.#accept(result.ending?.run);
    // A `resume()` that has only had to finish the runs before it gives their output.
    return request.ifUnfinished && since === undefined && outcome === "finished" ? (ran ?? result) : result;
  }
}

/** Hands a run to the engine. It throws at once if the request cannot be copied. */
export function submit(host: Host, threadId: string, order: Order, call: Call): Ticket {
  const own = new Submission(host, threadId, order, call.config ?? {}, call.streamTo !== undefined);
  let result!: Promise<Result>;
  const accepted = new Promise<Awaited<Ticket["accepted"]>>((resolve, reject) => {
    const accept = (run: Run | undefined): void => resolve(run && { run, incarnation: own.incarnation as string });
    result = (async () => {
      if (call.after) await call.after;
      if (own.fields.served) own.config = await host.servedConfig(threadId, own.fields, order.request);
      const delivered = await new Delivery(host, own, call, accept).deliver();
      await own.context.threads.backend.shared.confirm?.();
      return delivered;
    })();
    result.catch(reject);
  });
  accepted.catch(() => {});
  return { id: own.fields.id, accepted, result };
}
