import type { RunnableConfig } from "@langchain/core/runnables";
import { Command } from "@langchain/langgraph/web";
import { sleep } from "../../base/backoff.js";
import { hasCode } from "../../base/errors.js";
import { type Fence, FENCE_KEY } from "../../langgraph/tuples.js";
import { RunLock } from "../../runs/lock.js";
import type { RetryPolicy } from "../../runs/retry.js";
import { RunLogs } from "../background/logs.js";
import { outsideGraph } from "../context.js";
import type { RunContext } from "../graph.js";
import { ON_INVALID_ANSWER } from "../interrupt.js";
import { untaken } from "../state/answers.js";
import type { Intent, Outcome } from "../state/intent.js";
import { readRunState, type RunState } from "../state/run-state.js";
import type { Step } from "../state/steps.js";
import { isEarlyLangGraph } from "../stock-interrupt.js";
import { withStepBarrier } from "./step-barrier.js";

/** Calls the graph once, and resolves when that call has ended. */
export type Drive<T> = (input: never, config: never, lock: RunLock) => Promise<T>;

/** A call that holds its thread. */
export interface Run<T> {
  readonly context: RunContext;
  readonly lock: RunLock;
  readonly config: RunnableConfig;
  readonly signal: AbortSignal;
  readonly retry: RetryPolicy;
  readonly drive: Drive<T>;
  /** The fields of the input that are not stored. */
  readonly untracked?: object | undefined;
  /** Absent if the caller reads the run's stream itself, so that nothing is logged. */
  readonly logs?: RunLogs | undefined;
  readonly takeTuple?: Fence["takeTuple"];
}

/**
 * Spares the graph its first read. The commit that took the thread has confirmed the state that was read before it,
 * so that state stands until the next commit, unless the decision itself changed it.
 */
export function handOver(lock: RunLock, { head, root }: RunState, decision: Outcome): Fence["takeTuple"] {
  let tuple = decision.writes || decision.discard !== undefined || decision.plan ? undefined : root?.stored;
  const commits = (head?.commits ?? 0) + 1;
  return (ns, id) => {
    const first = tuple;
    tuple = undefined;
    return ns === "" && id === undefined && lock.head.commits === commits ? first : undefined;
  };
}

/** Keys that say where a run starts, and would take it back there, or that tie it to another graph's node. */
const POSITION_KEYS = /^(checkpoint_(id|ns|map)|thread_ts|__pregel_.*)$/;

/** The keys of `configurable` that send a write to the run's thread, under its fencing token. */
export function fenced({ context: { threadId }, lock, takeTuple }: Run<unknown>): Record<string, unknown> {
  return { thread_id: threadId, [FENCE_KEY]: { threadId, token: lock.token, takeTuple } satisfies Fence };
}

/** The state of the thread as its holder sees it. */
export function ownRunState({ context, lock }: Run<unknown>): Promise<RunState> {
  return readRunState(context, { token: lock.token });
}

/** Whether the run must end at once, because it was stopped or has lost the thread. */
export function isStopped({ signal }: Run<unknown>, error: unknown): boolean {
  return signal.aborted || hasCode(error, "lease_lost");
}

/** One call of the graph: with the input if it has yet to be taken, or else from the last checkpoint. */
export async function attempt<T>(run: Run<T>, { start, answers, breakpoints }: Intent): Promise<T> {
  const { context, config, signal, drive, untracked } = run;
  const resume = (await untaken(context, answers)).map(({ id, value }) => [id, value]);
  const continuation = resume.length > 0 ? new Command({ resume: Object.fromEntries(resume) }) : null;
  const input = !start ? continuation : untracked ? { ...(start.input as object), ...untracked } : start.input;
  const own = Object.entries(config.configurable ?? {}).filter(([key]) => !POSITION_KEYS.test(key));
  const invalid: unknown[] = [];
  const report = (error: unknown): void => void invalid.push(error);
  const configurable = { ...Object.fromEntries(own), ...start?.from, ...fenced(run), [ON_INVALID_ANSWER]: report };
  // LangGraph refuses a durability beside its older form.
  const given = config as { durability?: string; checkpointDuring?: boolean };
  const durability = given.durability ?? (given.checkpointDuring === undefined ? "sync" : undefined);
  const full = { ...breakpoints, ...config, durability, signal, configurable };
  const call = (each: RunnableConfig): Promise<T> => outsideGraph(() => drive(input as never, each as never, run.lock));
  const result = await (durability === "sync" && isEarlyLangGraph()
    ? withStepBarrier(context, full, call)
    : call(full));
  if (invalid.length > 0) throw invalid[0];
  return result;
}

/** Calls the graph, and after a transient error continues from its last checkpoint. */
export async function attemptWithRetry<T>(run: Run<T>, first: Intent): Promise<T> {
  let intent = first;
  let progress: number | undefined;
  for (let failures = 0; ; ) {
    try {
      return await attempt(run, intent);
    } catch (error) {
      const delayAfter = isStopped(run, error) ? undefined : run.retry(error);
      if (!delayAfter) throw error;
      const state = await ownRunState(run).catch(() => undefined);
      // Another call would take a run that has come to a breakpoint past it.
      if (state?.head?.lease?.token !== run.lock.token || state.ownState === "paused") throw error;
      failures = state.progress === progress ? failures + 1 : 1;
      ({ progress, intent } = state);
      const delayMs = delayAfter(failures);
      if (delayMs === undefined) throw error;
      await sleep(delayMs, run.signal);
    }
  }
}

/** As `attemptWithRetry`, but a background run streams into its log. */
export async function runToEnd(run: Run<unknown>, intent: Intent, root: Step | undefined): Promise<unknown> {
  const writer = intent.run && (await run.logs?.open(intent.run, root?.stored));
  if (!writer) return attemptWithRetry(run, intent);
  try {
    const output = await attemptWithRetry({ ...run, drive: (input, config) => writer.drive(input, config) }, intent);
    // Without the last events, readers still get the outcome and the saved state.
    await writer.finish().catch(() => {});
    return output;
  } catch (error) {
    const hasEnded = !isStopped(run, error) && !run.lock.unloading;
    await (hasEnded ? writer.finish({ error }) : writer.flush()).catch(() => {});
    throw error;
  }
}
