import type { RunnableConfig } from "@langchain/core/runnables";
import { Command } from "@langchain/langgraph/web";
import { sleep } from "../base/backoff.js";
import { CheckpointError, hasCode, isStoreFailure, messageOf } from "../base/errors.js";
import { type Fence, FENCE_KEY } from "../langgraph/tuples.js";
import type { RunLock } from "../runs/lock.js";
import { isSchemaError, type RetryPolicy } from "../runs/retry.js";
import { untaken } from "./answers.js";
import { outsideGraph } from "./context.js";
import { encodeOutcome, type Intent, type Outcome, readRunState, type RunContext } from "./run-state.js";

/** Calls the graph once, and resolves when that call has ended. */
export type Drive<T> = (input: never, config: never) => Promise<T>;

export interface Run<T> {
  readonly context: RunContext;
  readonly lock: RunLock;
  readonly config: RunnableConfig;
  readonly signal: AbortSignal;
  readonly retry: RetryPolicy;
  readonly drive: Drive<T>;
}

/** Keys that say where a run starts, and would take it back there, or that tie it to another graph's node. */
const PLACE = /^(checkpoint_(id|ns|map)|thread_ts|__pregel_.*)$/;

/** One call of the graph: with the input if that is yet to be taken, or else on from the last checkpoint. */
async function attempt<T>({ context, lock, config, signal, drive }: Run<T>, intent: Intent): Promise<T> {
  const { start, answers, breakpoints } = intent;
  const { saver, threadId } = context;
  const resume = Object.fromEntries((await untaken(saver, threadId, answers)).map(({ id, value }) => [id, value]));
  const input = start ? start.input : Object.keys(resume).length > 0 ? new Command({ resume }) : null;
  const own = Object.fromEntries(Object.entries(config.configurable ?? {}).filter(([key]) => !PLACE.test(key)));
  const fence: Fence = { threadId, token: lock.token };
  const configurable = { ...own, ...start?.from, thread_id: threadId, [FENCE_KEY]: fence };
  // LangGraph refuses a durability beside its older form.
  const given = config as { durability?: string; checkpointDuring?: boolean };
  const durability = given.durability ?? (given.checkpointDuring === undefined ? "sync" : undefined);
  const full = { ...breakpoints, ...config, durability, signal, configurable };
  return outsideGraph(() => drive(input as never, full as never));
}

async function attemptUntilDone<T>(run: Run<T>, first: Intent): Promise<T> {
  let intent = first;
  let step: number | undefined;
  for (let failures = 0; ; ) {
    try {
      return await attempt(run, intent);
    } catch (error) {
      const wait = run.signal.aborted || isLeaseLost(error) ? undefined : run.retry(error);
      if (!wait) throw error;
      const { token } = run.lock;
      const runState = await readRunState(run.context, { token }).catch(() => undefined);
      // Another call would take a run that has come to a breakpoint past it.
      if (runState?.head?.lease?.token !== token || runState.status.state === "paused") throw error;
      failures = runState.progress === step ? failures + 1 : 1;
      step = runState.progress;
      intent = runState.intent;
      const delayMs = wait(failures);
      if (delayMs === undefined) throw error;
      await sleep(delayMs, run.signal);
    }
  }
}

function isLeaseLost(error: unknown): boolean {
  return hasCode(error, "lease_lost");
}

/** What to leave on a thread whose run threw. */
async function afterFailure({ context, lock }: Run<unknown>, error: unknown): Promise<Outcome> {
  const { intent } = await readRunState(context, { token: lock.token });
  // Input that the graph turned down leaves no trace, or resume() would send it for ever.
  if (intent.start && !isStoreFailure(error)) return { intent: { answers: intent.answers }, note: {} };
  if (isSchemaError(error)) {
    // So does an answer that did not fit its schema: the question is open again.
    const refused = await untaken(context.saver, context.threadId, intent.answers);
    if (refused.length > 0)
      return { intent: { answers: intent.answers.filter((answer) => !refused.includes(answer)) } };
  }
  const name = error instanceof Error ? error.name : "Error";
  return { intent, note: { outcome: "failed", error: { name, message: messageOf(error) } } };
}

/** What to leave on a thread whose run came to an end or a pause. */
async function afterSuccess({ context, lock }: Run<unknown>, { answers }: Intent): Promise<Outcome> {
  // A question can show after its answer, if a subgraph has since stopped at a breakpoint. It must stay answered.
  const shown = answers.length > 0 ? (await readRunState(context, { token: lock.token })).intent.answers : [];
  return { intent: { answers: shown }, note: {} };
}

/** Runs the graph on a thread that is held, and then gives the thread up. */
export async function execute<T>(run: Run<T>, intent: Intent): Promise<T> {
  const { lock, signal, context } = run;
  // If the store fails now, the thread looks as after a crash, which is safe, and the run's own result still stands.
  const release = (claim: Promise<Outcome> | Outcome): Promise<void> =>
    Promise.resolve(claim)
      .then((settled) => encodeOutcome(context, settled))
      .then((change) => lock.release(change))
      .catch(() => {});
  try {
    const result = await attemptUntilDone(run, intent);
    await release(afterSuccess(run, intent));
    return result;
  } catch (error) {
    if (!signal.aborted && !isLeaseLost(error)) {
      await release(afterFailure(run, error));
      throw error;
    }
    await release({ note: { outcome: "stopped" } });
    const after = await readRunState(context).catch(() => undefined);
    const cause: unknown = signal.aborted ? signal.reason : error;
    if (isLeaseLost(cause) && after?.note.outcome !== "stopped") throw cause;
    throw new CheckpointError("aborted", "The run was stopped. resume() continues it.", {
      cause,
      threadId: context.threadId,
    });
  }
}
