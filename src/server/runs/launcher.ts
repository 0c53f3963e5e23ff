import type { RunnableConfig } from "@langchain/core/runnables";
import { Command } from "@langchain/langgraph/web";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import type { Graph, RunContext } from "../../agent/graph.js";
import { type Decide, inBackground, toRecover, toRunOn } from "../../agent/run/decisions.js";
import { Runner, type RunnerOptions, type RunRequest } from "../../agent/runner.js";
import { loggedRuns } from "../../agent/state/intent.js";
import { readRunState, type RunState, type ThreadStatus } from "../../agent/state/run-state.js";
import { currentSteps } from "../../agent/state/steps.js";
import { requireCount, requireDelay } from "../../base/arguments.js";
import { CheckpointError, invalidArgument, quote } from "../../base/errors.js";
import { coreOf, type SaverCore } from "../../langgraph/core.js";
import { revokeRun } from "../../runs/lock.js";
import { noteOf } from "../../runs/note.js";
import { type RetryOptions, retryPolicy } from "../../runs/retry.js";
import { type Head, type Transaction } from "../../threads/index.js";
import { publicError, refuseUpdate } from "../http/errors.js";
import { changeRuns, finished, type RunConfig, type RunEntry, type RunSpec } from "./records.js";

type Context = Record<string, unknown>;

export interface RunOptions {
  readonly context?:
    | Context
    | ((run: { threadId: string; assistantId: string }) => Context | Promise<Context>)
    | undefined;
  readonly waitUntil?: ((promise: Promise<unknown>) => void) | undefined;
  readonly retry?: RetryOptions | boolean | undefined;
  readonly leaseMs?: number | undefined;
  readonly maxRecoveries?: number | undefined;
  readonly onError?: ((error: unknown) => void) | undefined;
}

/** How a run comes to its thread: straight from a request, by stopping the run before it, or from the queue. */
export type Entrance = "direct" | "interrupting" | "queued";

/** A run that has the thread. */
export interface Launched {
  readonly ended: Promise<Head | undefined>;
  /** The number of a new run's event log. */
  readonly log?: number | undefined;
}

const INTERRUPT_ID = /^[0-9a-f]{32}$/;

function isById(resume: unknown): boolean {
  const keys = typeof resume === "object" && resume !== null ? Object.keys(resume) : [];
  return keys.length > 0 && keys.every((key) => INTERRUPT_ID.test(key));
}

export function hasAnswerIds({ command }: RunSpec): boolean {
  return isById(command?.resume);
}

/** An answer with no id is for the one interrupt that is open. */
function answersOf(resume: unknown, { interrupts }: ThreadStatus): unknown {
  if (isById(resume)) return resume;
  const [only, another] = interrupts;
  if (!only) throw new CheckpointError("unknown_interrupt", "It has no open interrupt to answer.");
  if (another) throw invalidArgument("It has several open interrupts, so resume must give its answers by their ids.");
  return { [only.id]: resume };
}

/** Refuses an answer that has no id and names an old checkpoint, since its page still shows an earlier question. */
async function requireCurrent(context: RunContext, spec: RunSpec, { root }: RunState): Promise<void> {
  const id = spec.checkpoint?.checkpoint_id;
  if (id === undefined || id === root?.stored.id || spec.command?.resume === undefined || hasAnswerIds(spec)) return;
  if ((await currentSteps(context, root)).some(({ stored }) => stored.id === id)) return;
  throw new CheckpointError("unknown_interrupt", `No interrupt is open at the checkpoint ${quote(id)}.`);
}

function inputOf({ input, command }: RunSpec, status: ThreadStatus): unknown {
  if (!command) return input ?? null;
  const resume = command.resume === undefined ? undefined : answersOf(command.resume, status);
  return new Command({ ...command, resume } as ConstructorParameters<typeof Command>[0]);
}

/** Starts, recovers and closes a server's runs on `durableThread`'s runner, with their records in the same commits. */
export class Launcher {
  readonly core: SaverCore;
  readonly #graphs: ReadonlyMap<string, Graph>;
  readonly #options: RunOptions;
  readonly #runner: RunnerOptions;
  readonly #maxRecoveries: number;

  constructor(graphs: ReadonlyMap<string, Graph>, options: RunOptions) {
    this.core = coreOf([...graphs.values()][0]?.checkpointer, "The graph's checkpointer");
    this.#graphs = graphs;
    this.#options = options;
    this.#maxRecoveries = requireCount(options.maxRecoveries ?? 5, "maxRecoveries", 0);
    const leaseMs = requireDelay(options.leaseMs ?? 15_000, "leaseMs");
    this.#runner = { leaseMs, retry: retryPolicy(options.retry ?? true), onChange: () => {} };
  }

  /** An assistant that a deploy has removed, or none at all, falls back to the first graph, which can read any thread. */
  contextOf(threadId: string, assistantId: string | undefined): RunContext {
    const graph = (this.#graphs.get(assistantId ?? "") ?? [...this.#graphs.values()][0]) as Graph;
    const saver = graph.checkpointer as BaseCheckpointSaver;
    return { ...coreOf(saver, "The graph's checkpointer"), graph, saver, threadId, supersedes: true };
  }

  /** Keeps a Worker alive for work that no request waits for, and reports its failure. */
  keepAlive(work: Promise<unknown>): void {
    const reported = work.catch(this.#options.onError ?? console.error);
    this.#options.waitUntil?.(reported);
  }

  /** What a client may know of an error that kept a run from starting. One of the server's own is reported. */
  shownError(error: unknown): unknown {
    const shown = publicError(error, this.#options.onError ?? console.error);
    return shown.status < 500 ? error : shown;
  }

  /** Resolves once the run is stored and has the thread, or to `undefined` if the thread is busy. */
  async start(threadId: string, entry: RunEntry, spec: RunSpec, entrance: Entrance): Promise<Launched | undefined> {
    const { runId, assistantId } = entry;
    if (!this.#graphs.has(assistantId)) throw invalidArgument(`There is no assistant ${quote(assistantId)}.`);
    const context = this.contextOf(threadId, assistantId);
    let log: number | undefined;
    const decide =
      (config: RunnableConfig): Decide =>
      async (state, interrupted) => {
        const { status, head } = state;
        const waitsBehindQueue = entrance === "direct" && !entry.answers && noteOf(threadId, head).hasQueue;
        // A crashed run is recovered by itself, with its own config.
        if (status.state === "crashed" || waitsBehindQueue) return undefined;
        const run = this.#toRun(context, spec, config);
        const decision = await inBackground(run, runId, spec.stream)(state, interrupted);
        log = decision && loggedRuns(decision.intent).at(-1)?.log;
        const running: RunEntry = { ...entry, status: "running", updatedAt: new Date(), log };
        const plan = (tx: Transaction): Promise<void> =>
          changeRuns(
            this.core,
            tx,
            (runs) => withRunning(runs, running, entrance),
            entrance === "queued" ? undefined : { runId, spec },
          );
        return decision && { ...decision, plan };
      };
    const config = await runConfig(this.#options, threadId, entry);
    const configurable = { ...config.configurable, ...spec.checkpoint };
    const onBusy = entrance === "interrupting" ? "interrupt" : "ifFree";
    const launched = await this.#launch(
      context,
      { kind: "start", onBusy, prepare: decide },
      { ...config, configurable },
    );
    return launched && { ...launched, log };
  }

  /** Throws whatever `start` would refuse a run with once the thread were free. It changes nothing. */
  async check(threadId: string, { runId }: RunEntry, spec: RunSpec): Promise<void> {
    const context = this.contextOf(threadId, spec.assistantId);
    const token = await this.core.threads.mutate(threadId, async (tx) => {
      await changeRuns(this.core, tx, (runs) => runs, { runId, spec });
      tx.abandon();
      return tx.snapshot?.head.lease?.token;
    });
    if (!spec.checkpoint && !spec.command) return;
    // Only the holder of a busy thread is given its state.
    const state = await readRunState(context, { locked: true, token });
    if (state.status.state !== "running")
      await this.#toRun(context, spec, { configurable: spec.checkpoint })(state, true);
  }

  /** Whether the thread's run has nothing left to do but wait for an answer, even if it still holds the thread. */
  async hasAsked(threadId: string, assistantId: string): Promise<boolean> {
    // This read waits for the writes in flight, since a stream shows an interrupt before it is stored.
    const token = (await this.core.threads.getThread(threadId))?.head.lease?.token;
    const { status } = await readRunState(this.contextOf(threadId, assistantId), { locked: true, token });
    return status.state === "interrupted";
  }

  /** Continues a crashed run. Resolves to `undefined` if it started nothing, as when another process was first. */
  async recover(threadId: string, entry: RunEntry | undefined): Promise<Launched | undefined> {
    const [first = "", second] = this.#graphs.keys();
    const assistantId = entry?.assistantId ?? (second === undefined ? first : undefined);
    if (assistantId === undefined || !this.#graphs.has(assistantId)) {
      // Nothing says which graph could continue it. Marked as stopped, it gives way to the next run.
      await revokeRun(this.core.threads, threadId);
      return { ended: Promise.resolve(undefined) };
    }
    const config = await runConfig(this.#options, threadId, entry ?? { assistantId });
    // The run's breakpoints are stored with it, and those that it has passed must not stop it again.
    const { interruptBefore: _, interruptAfter: __, ...rest } = config as RunConfig;
    const request: RunRequest = { kind: "recover", onBusy: "skip", prepare: () => toRecover(this.#maxRecoveries) };
    return this.#launch(this.contextOf(threadId, assistantId), request, rest);
  }

  /** Stops a run, and then closes it with the words that it has streamed, or rolls it back. */
  async close(threadId: string, { runId, assistantId }: RunEntry, rollsBack: boolean): Promise<void> {
    const runner = new Runner(this.contextOf(threadId, assistantId), this.#runner);
    await runner.close({ rollsBack, only: runId });
    this.keepAlive(runner.cleanedUp());
  }

  #toRun(context: RunContext, spec: RunSpec, config: RunnableConfig): Decide {
    const policy = { onUnfinished: "supersede", maxRecoveries: this.#maxRecoveries } as const;
    return async (state, interrupted) => {
      await requireCurrent(context, spec, state);
      const decision = toRunOn(context, inputOf(spec, state.status), config, policy)(state, interrupted);
      return spec.command?.update === undefined ? decision : decision.catch(refuseUpdate);
    };
  }

  async #launch(context: RunContext, request: RunRequest, config: RunnableConfig): Promise<Launched | undefined> {
    const runner = new Runner(context, this.#runner);
    const { started, ended } = runner.background(request, config);
    this.keepAlive(ended.then(() => runner.cleanedUp()));
    return (await started) ? { ended } : undefined;
  }
}

/** The server's context is added on each start and recovery, and so is never stored. */
export async function runConfig(
  { context }: RunOptions,
  threadId: string,
  { assistantId, runId, config = {} }: Pick<RunEntry, "assistantId"> & Partial<Pick<RunEntry, "runId" | "config">>,
): Promise<RunnableConfig> {
  const own = typeof context === "function" ? await context({ threadId, assistantId }) : context;
  const merged = (own ?? config.context) && { ...config.context, ...own };
  const configurable = { ...config.configurable, graph_id: assistantId, run_id: runId };
  // LangGraph lets an option that is `undefined` replace the graph's own default.
  return Object.fromEntries(
    Object.entries({ ...config, configurable, context: merged, runId }).filter(([, value]) => value !== undefined),
  );
}

function withRunning(runs: RunEntry[], running: RunEntry, entrance: Entrance): RunEntry[] {
  const isPending = runs.some(({ runId, status }) => runId === running.runId && status === "pending");
  if (entrance === "queued" && !isPending)
    throw new CheckpointError("conflict", "The run was cancelled, or started elsewhere.");
  const others = runs
    .filter(({ runId }) => runId !== running.runId)
    .map((entry) => {
      const isOvertaken = entry.status === "running" || (entry.status === "pending" && entrance === "interrupting");
      return isOvertaken ? finished(entry, "interrupted") : entry;
    });
  // Queued runs stay last, in their order.
  const queued = others.filter(({ status }) => status === "pending");
  return [...others.filter((entry) => !queued.includes(entry)), running, ...queued];
}
