import { isRefusal, StaleError } from "../base/conflict.js";
import { hasCode, inThread, invalidArgument, quote, throwIfAborted } from "../base/errors.js";
import { continuedElsewhere } from "../langgraph/shared-step.js";
import type { Fence } from "../langgraph/writer.js";
import {
  crashesAt,
  type Hold,
  readRun,
  readThread,
  type Run,
  type RunChange,
  sameHead,
  type StoredThread,
  useEvents,
} from "../runs/index.js";
import type { Head } from "../threads/index.js";
import { load, type RunContext } from "./context.js";
import { type End, endOfCrashed, endStep } from "./execute/endings.js";
import type { Job } from "./execute/execute.js";
import type { Host } from "./host.js";
import { leavesToOwner } from "./lending.js";
import { planRun, unfinishedError } from "./planning.js";
import { continuesWork, type RunRequest } from "./request.js";
import { errorFrom, runErrorOf } from "./results.js";
import { claimWork } from "./shared-step.js";
import { leftoverOf, planStep } from "./state/plan.js";
import { CRASH_LOOP, type GraphState, graphStateOf, holdsSchedules, MISSING_NODE } from "./state/status.js";
import type { Submission } from "./submission.js";
import { type Caller, type Decision, endOfRefused, settingsFor, type Takeover, takeOver } from "./takeover.js";
import { wake } from "./time/wake.js";
import { upgrade } from "./upgrade.js";

// Taking a thread that no live process holds. What comes next on it is always the same: a cancel is completed, or else
// a crashed run is recovered, or else the first run of the queue starts.

/**
 * `busy`: the thread is not this caller's to take. `idle`: its own run has nothing to do. `changed`: look again.
 * `left`: its own run could start, but it leaves that to another.
 */
export type Claim = "busy" | "idle" | "changed" | "left" | Job;

/** The decisions for one state of a thread. */
class Claimant {
  readonly #host: Host;
  readonly #threadId: string;
  readonly #caller: Caller;
  readonly #hold: Hold;
  readonly #stored: StoredThread | undefined;

  constructor(host: Host, threadId: string, caller: Caller, hold: Hold, stored: StoredThread | undefined) {
    this.#host = host;
    this.#threadId = threadId;
    this.#caller = caller;
    this.#hold = hold;
    this.#stored = stored;
  }

  async decide(): Promise<Decision | "busy" | "idle" | "left"> {
    const { own, recoverWith } = this.#caller;
    const { run: current, queue = [] } = this.#stored?.note ?? {};
    // A run that is not stored yet has no number, and is next if nothing is queued.
    const isNext = own !== undefined && queue[0] === own.run?.number;
    // A run that cannot start at once is stored before its caller does any other work.
    const mustQueue = own !== undefined && !own.run;
    if (own?.firing && (current || !isNext)) return "idle";
    if (!current) return isNext ? this.#startOwn(own) : mustQueue ? "busy" : this.#startQueued(queue[0]);
    if (!current.cancel && this.#host.leavesToOther(current.graph)) return "busy";
    if (!mustQueue && this.#leavesToOwner(current)) return "busy";

    const context = await this.#host.contextOf(this.#threadId, this.#stored?.head, current);
    const state = await graphStateOf(context, this.#stored);
    if (!current.cancel && (current.phase === "waiting" || state.status.state === "waiting")) {
      // The run goes on by itself, so there is nothing to resume.
      if (mustQueue) return own.request.ifUnfinished && !own.cancel ? "idle" : "busy";
      // Its graph is one that only `durableThread` has.
      if (!own && this.#host.serving && !current.served && state.status.error?.name === MISSING_NODE) return "busy";
      const isAsLeft = current.phase === "waiting" && state.status.state === "waiting";
      return isAsLeft && !this.#lacksGraph(current)
        ? wake(this.#takeover(context, current), state)
        : this.#recover(context, state, current);
    }
    // `durableThread` lets its caller say what becomes of a crashed run. A server always finishes it first.
    if (own && !own.fields.served && !recoverWith && !current.cancel && current.id !== own.fields.id) {
      const { request } = own;
      const policy = state.status.state === "crashed" && !continuesWork(request) ? request.onUnfinished : undefined;
      if (policy !== "supersede" && isNext) return this.#startOwn(own, current, state);
      if (policy === "reject" && !request.from) return this.#refuse(own.run, unfinishedError("crashed"), true);
    }
    return mustQueue ? "busy" : this.#recover(context, state, current);
  }

  async #startOwn(own: Submission, crashed?: Run, known?: GraphState): Promise<Decision | "idle" | "left"> {
    const { context, request, config, untracked, run } = own;
    const state = known ?? (await graphStateOf(context, this.#stored));
    if (own.firing && !request.isTimed && holdsSchedules(state.status, this.#stored?.note)) return "idle";
    const endCrashed = crashed && (await endStep(context, crashed, endOfCrashed(state)));
    try {
      const start = await this.#start(context, state, request, run ?? { ...own.fields, cancel: own.cancel });
      if (!start) return run ? this.#drop(run) : "idle";
      // Only this request has the fields of the input that are not stored.
      if (this.#caller.leavesRun && !run?.cancel && !untracked) return "left";
      const change = async (change: RunChange): Promise<void> => {
        if (crashed) orphanRunsOf(change, crashed);
        endCrashed?.(change);
        start.change(change, run ?? (await own.add(change, false)));
      };
      const job = { ...start.job, untracked, streamTo: this.#caller.streamTo };
      return run?.served ? await this.#leaveQueue(run, request, change, job) : { change, job: { ...job, config } };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return this.#refuse(run, own.refusalOf(error), true);
    }
  }

  async #startQueued(number: number | undefined): Promise<Decision | "busy"> {
    const host = this.#host;
    const threadId = this.#threadId;
    const thread = host.thread(threadId);
    const found = number === undefined ? undefined : await readRun(thread.threads, threadId, number);
    const run = found?.stored?.run;
    if (run?.phase !== "queued" || this.#leavesToOwner(run)) return "busy";
    try {
      const context = run.served ? host.named(threadId, run.graph) : await host.contextOf(threadId, found?.head, run);
      const request = (await load<RunRequest>(thread, found?.request)) as RunRequest;
      const start = await this.#start(context, await graphStateOf(context, this.#stored), request, run);
      if (!start) return this.#drop(run);
      return await this.#leaveQueue(run, request, (change) => start.change(change, run), start.job);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return this.#failQueued(run, error);
    }
  }

  /** Asks the application again at a run's turn. If it refuses, the thread keeps the input, which was accepted. */
  async #leaveQueue(
    run: Run,
    request: RunRequest,
    start: Decision["change"],
    job: Omit<Job, "hold" | "config">,
  ): Promise<Decision> {
    const takeover = this.#takeover(job.context, run);
    try {
      return { change: start, job: { ...job, ...(await settingsFor(takeover, request)) } };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      if (request.input === null) return this.#failQueued(run, error);
      const end = await endStep(job.context, run, endOfRefused(takeover, job.plan, error));
      return { change: (change) => (this.#takeTurn(change, run, true), end(change)) };
    }
  }

  #failQueued(run: Run, error: unknown): Decision {
    return this.#refuse(run, this.#host.serving?.shown(error) ?? error, false);
  }

  /** `isNews` says that the run brings input or answers. */
  #takeTurn(change: RunChange, run: Run, isNews: boolean): void {
    const { tx } = change;
    const { head } = tx;
    change.apply(run, { type: "start", owner: this.#host.id, since: head.commits });
    tx.isNews = isNews;
    // The lease takes the place of an earlier plain run's claim.
    if (head.claim?.by === head.incarnation) head.claim = undefined;
  }

  async #start(
    context: RunContext,
    state: GraphState,
    request: RunRequest,
    { strategy, cancel }: Pick<Run, "strategy" | "cancel">,
  ): Promise<{ change: (change: RunChange, run: Run) => void; job: Omit<Job, "hold" | "config"> } | undefined> {
    const planned = await planRun(context, state, request, strategy);
    if (!planned) return undefined;
    const { plan, writes, continues, events = [] } = planned;
    const outcome = continues && !cancel ? await claimWork(context, state, this.#caller.signal) : "granted";
    // An answer names its interrupt, so it may still apply to what has arrived. A resume must not pass an unseen step.
    if (outcome === "moved" && request.answers) throw new StaleError();
    if (outcome !== "granted") throw continuedElsewhere(request.answers ? "unknown_interrupt" : "conflict");
    const storePlan = await planStep(context, plan, writes);
    const takeTuple = writes.some(Boolean) ? undefined : handOver(this.#hold, state);
    return {
      change: (change, run) => {
        this.#takeTurn(change, run, !continues || Boolean(plan.answered?.length) || request.change !== undefined);
        storePlan(change);
        useEvents(change, run.id, events);
      },
      job: { context, plan, found: state, retry: this.#host.retry, log: request.stream, takeTuple },
    };
  }

  #leavesToOwner(run: Run): boolean {
    return leavesToOwner(this.#host, this.#caller, run, run.phase === "waiting" ? (run.due ?? Infinity) : undefined);
  }

  #lacksGraph({ served, graph }: Run): boolean {
    return served && this.#host.serving !== undefined && !this.#host.graphs.has(graph);
  }

  #takeover(context: RunContext, run: Run): Takeover {
    return { host: this.#host, caller: this.#caller, context, head: this.#stored?.head, run };
  }

  async #recover(context: RunContext, state: GraphState, run: Run): Promise<Decision> {
    const { id: owner, maxRecoveries, retry } = this.#host;
    const { plan, progress } = state;
    const crashes = crashesAt(run, progress);
    const ending = async (end: End): Promise<Decision> => {
      const step = await endStep(context, run, end);
      return { change: (change) => (orphanRunsOf(change, run), step(change)), failure: end.error };
    };
    if (!run.cancel && this.#lacksGraph(run)) {
      const error = runErrorOf(invalidArgument(`There is no assistant ${quote(run.graph)}.`));
      return ending({ outcome: "failed", error, plan: leftoverOf(plan), leaves: "failed" });
    }
    if (!run.cancel && (state.status.state !== "crashed" || crashes > maxRecoveries)) {
      const message = `The run crashed ${crashes} times in one step, and recover() gave up. resume() tries it again.`;
      return ending(endOfCrashed(state, { name: CRASH_LOOP, message }));
    }
    if (!run.cancel && !(await this.#mayRecover(context, state))) return ending(endOfCrashed(state));
    const recover = (change: RunChange): unknown => change.apply(run, { type: "recover", owner, progress });
    const job = { plan, found: state, retry, takeTuple: handOver(this.#hold, state) };
    const decision = await takeOver(this.#takeover(context, run), plan, recover, job);
    return { ...decision, change: (change) => (orphanRunsOf(change, run), decision.change(change)) };
  }

  /** A crashed run that cannot be claimed ends as stopped, so that it holds up no new input. Only `recover()` is refused. */
  async #mayRecover(context: RunContext, state: GraphState): Promise<boolean> {
    const { own, signal } = this.#caller;
    const outcome = await claimWork(context, state, signal).catch((error: unknown) => {
      if (!(own ?? this.#host.serving) || !hasCode(error, "offline", "refused", "wrong_hub")) throw error;
    });
    if (outcome === "moved") throw new StaleError();
    return outcome === "granted";
  }

  /** A run that is not stored yet is refused by throwing. Nobody may be waiting for any other, so its record says why. */
  #refuse(run: Run | undefined, error: unknown, isOwn: boolean): Decision {
    if (!run) throw error;
    const named = inThread(error, this.#threadId);
    const change = (change: RunChange): Run =>
      change.apply(run, { type: "end", outcome: "failed", error: runErrorOf(named) });
    return { change, ...(isOwn && { refusal: { error: named } }) };
  }

  #drop(run: Run): Decision {
    return { change: (change) => change.apply(run, { type: "end", outcome: "finished" }) };
  }
}

/** The engine that held this run is dead, so its queued runs need not wait for it. */
function orphanRunsOf(change: RunChange, { owner }: Run): void {
  if (change.tx.head.lease?.token === undefined) return;
  for (const run of change.unfinished) if (run.owner === owner) change.apply(run, { type: "orphan" });
}

/**
 * Spares the graph its first read. The commit that took the thread has confirmed the state that was read before it,
 * so that state stands until the next commit.
 */
function handOver(hold: Hold, { head, root }: GraphState): Fence["takeTuple"] {
  let tuple = root?.stored;
  const commits = (head?.commits ?? 0) + 1;
  return (ns, id) => {
    const first = tuple;
    tuple = undefined;
    return ns === "" && id === undefined && hold.head.commits === commits ? first : undefined;
  };
}

/** Tries once to take the thread. With `seen`, it does so only if the head is still that one. */
export async function claim(host: Host, threadId: string, caller: Caller, hold: Hold, seen?: Head): Promise<Claim> {
  const { threads } = host.thread(threadId);
  if (!(await hold.lock(caller.signal))) return "busy";
  const stored = await readThread(threads, threadId, { locked: threads.backend.locks !== undefined });
  throwIfAborted(caller.signal);
  if (stored?.busy) return "busy";
  if (stored?.note.old) return upgrade(host, threadId).then(() => "changed");
  if (seen && !sameHead(seen, stored?.head)) return "changed";
  const decision = await new Claimant(host, threadId, caller, hold, stored).decide().catch((error: unknown) => {
    if (error instanceof StaleError) return "changed" as const;
    throw error;
  });
  if (typeof decision === "string") return decision;
  throwIfAborted(caller.signal);
  if (!(await hold.take(stored?.head, decision.change))) return "changed";
  if (decision.failure) host.serving?.onFailure(errorFrom(decision.failure, threadId));
  if (!decision.job) host.report(threadId);
  if (decision.refusal) throw decision.refusal.error;
  if (!decision.job) return "changed";
  return { ...decision.job, hold, supersedes: host.supersedes, isPrivate: host.serving?.isPrivate };
}
