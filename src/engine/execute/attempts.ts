import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, type LangGraphRunnableConfig } from "@langchain/langgraph/web";
import { sleep } from "../../base/backoff.js";
import { hasCode } from "../../base/errors.js";
import { bindRuns } from "../../langgraph/approvals/bind.js";
import { fencedStore } from "../../langgraph/store/fence.js";
import { type Fence, FENCE_KEY } from "../../langgraph/writer.js";
import {
  compiledOf,
  ON_INVALID_ANSWER,
  outsideGraph,
  saverKey,
  withoutPosition,
  withStepBarrier,
} from "../../pregel/index.js";
import type { Hold, RetryPolicy } from "../../runs/index.js";
import { requireLease } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import { OutageWait } from "../outage.js";
import { untaken } from "../state/answers.js";
import type { Plan } from "../state/plan.js";
import { type GraphState, readGraphState } from "../state/status.js";
import { endingInLastCommit, type EndWith } from "./last-commit.js";
import { MAX_REPEATS, UnloadGuard } from "./unload.js";

/** Calls the graph once, and resolves when that call has ended. */
export type Drive = (input: never, config: never) => Promise<unknown>;

/** A run in the process that holds its thread. */
export interface Execution
  extends Pick<Fence, "takeTuple" | "labels" | "check" | "onCheckpoint" | "onPutError" | "storeFor"> {
  readonly context: RunContext;
  readonly hold: Hold;
  /** The fencing token of its writes, if that must not follow the hold's. */
  readonly token?: string;
  readonly config: RunnableConfig;
  readonly signal: AbortSignal;
  readonly retry: RetryPolicy;
  readonly drive: Drive;
  /** The fields of the input that are not stored. */
  readonly untracked?: object | undefined;
  /** Present if nothing stands between the graph's last checkpoint and the run's end. */
  readonly endWith?: EndWith | undefined;
}

/** The keys of `configurable` that send a write to the run's thread, under its fencing token. */
export function fenced(execution: Execution): Record<string, unknown> {
  const { context, hold, token = hold.token, takeTuple, labels, check, onCheckpoint, onPutError, storeFor } = execution;
  const { graph, saver, threadId } = context;
  const fence: Fence = { threadId, token, takeTuple, labels, check, onCheckpoint, onPutError, storeFor };
  return { thread_id: threadId, [FENCE_KEY]: fence, ...(graph.checkpointer !== saver && saverKey(saver)) };
}

function storeOf({ graph }: RunContext, config: LangGraphRunnableConfig): LangGraphRunnableConfig["store"] {
  return config.store ?? compiledOf(graph).store;
}

/** Without this, a node that outlives `clear()` would bring an item of an erased user back. */
function storeOption({ context, config, hold, token = hold.token }: Execution): Pick<LangGraphRunnableConfig, "store"> {
  const { threads, threadId } = context;
  const store = fencedStore(storeOf(context, config), async () =>
    requireLease(await threads.readHead(threadId), token),
  );
  return store ? { store } : {};
}

/** The state of the thread as its holder sees it. */
export function ownState({ context, hold }: Execution): Promise<GraphState> {
  return readGraphState(context, { token: hold.token });
}

/** Makes a call that is safe to repeat, and waits for the store if that is down. */
export function despiteOutage<T>({ context, retry, signal }: Execution, call: () => Promise<T>): Promise<T> {
  return new OutageWait(context.threads, retry, signal).repeat(call);
}

/** Whether the work must end at once, because it was stopped or has lost the thread. */
export function isStopped({ signal }: Execution, error: unknown): boolean {
  return signal.aborted || hasCode(error, "lease_lost");
}

/** LangGraph refuses a durability beside its older form. */
function durabilityOf(
  config: RunnableConfig & { durability?: string; checkpointDuring?: boolean },
): string | undefined {
  return config.durability ?? (config.checkpointDuring === undefined ? "sync" : undefined);
}

/** One call of the graph: with the input if it has yet to be taken, or else from the last checkpoint. */
export async function attempt(execution: Execution, { start, answers, breakpoints }: Plan): Promise<unknown> {
  const { context, config, signal, drive, untracked } = execution;
  const resume = (await untaken(context, answers)).map(({ id, value }) => [id, value]);
  const continuation = resume.length > 0 ? new Command({ resume: Object.fromEntries(resume) }) : null;
  const input = !start ? continuation : untracked ? { ...(start.input as object), ...untracked } : start.input;
  bindRuns();
  const invalid: unknown[] = [];
  const report = (error: unknown): void => void invalid.push(error);
  const own = withoutPosition(config.configurable);
  const durability = durabilityOf(config);
  // LangGraph sends a store the writes that no node has awaited after its last checkpoint, and those need the thread too.
  const isLastWrite = durability === "sync" && answers.length === 0 && !storeOf(context, config);
  const endWith = isLastWrite ? execution.endWith : undefined;
  const fence = fenced({ ...execution, storeFor: endWith && endingInLastCommit(context, signal, endWith) });
  const configurable = { ...own, ...start?.from, ...fence, [ON_INVALID_ANSWER]: report };
  const full = { ...breakpoints, ...config, ...storeOption(execution), durability, signal, configurable };
  const call = (each: RunnableConfig): Promise<unknown> => outsideGraph(() => drive(input as never, each as never));
  const result = await (durability === "sync" ? withStepBarrier(context.graph, context.saver, full, call) : call(full));
  if (invalid.length > 0) throw invalid[0];
  return result;
}

/** Calls the graph, and after a transient error continues from its last checkpoint. */
export async function attemptWithRetry(execution: Execution, first: Plan): Promise<unknown> {
  const { hold, config, signal } = execution;
  let plan = first;
  let progress: number | undefined;
  for (let failures = 0, repeats = 0; ; ) {
    const guard = repeats < MAX_REPEATS ? new UnloadGuard(hold) : undefined;
    try {
      // With any other durability, a refused write would not stop the graph.
      return await attempt({ ...execution, check: durabilityOf(config) === "sync" ? guard?.check : undefined }, plan);
    } catch (error) {
      if (isStopped(execution, error) || !hold.isHeld) throw error;
      const isRepeated = await guard?.excusesFailure(signal);
      if (isRepeated) repeats++;
      const delayAfter = isRepeated ? (): number => 0 : execution.retry(error);
      if (!delayAfter) throw error;
      const state = await despiteOutage(execution, () => ownState(execution)).catch(() => undefined);
      // Another call would take a run that has come to a breakpoint past it.
      if (state?.head?.lease?.token !== hold.token || state.status.state === "paused") throw error;
      failures = state.progress === progress ? failures + 1 : 1;
      ({ progress, plan } = state);
      const delayMs = delayAfter(failures);
      if (delayMs === undefined) throw error;
      await sleep(delayMs, signal);
    }
  }
}
