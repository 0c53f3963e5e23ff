import type { RunnableConfig } from "@langchain/core/runnables";
import { RunControl } from "@langchain/langgraph/web";
import { isStoreFailure } from "../../base/errors.js";
import { requireLease } from "../../threads/index.js";
import { encodeOutcome, type Intent } from "../state/intent.js";
import { onlyWaits, type RunState } from "../state/run-state.js";
import { attempt, attemptWithRetry, type Drive, isStopped, ownRunState, type Run } from "./attempts.js";
import { closeFork, closeRoot, closeSubgraphs, type Closing } from "./close.js";
import { toolResultsIn } from "./tool-calls.js";

/** Options that are about the caller's own run, and must not reach the one before it. */
const OWN_OPTIONS = /^(runId|version|encoding|streamMode|subgraphs|outputKeys|transformers|interrupt(Before|After))$/;

/** Works on the run before the caller's. Its output goes nowhere, and its failure only means that it is closed. */
async function forEarlierRun(
  run: Run<unknown>,
  options: object,
  work: (earlier: Run<unknown>) => Promise<unknown>,
): Promise<void> {
  const kept = Object.entries(run.config).filter(([key]) => !OWN_OPTIONS.test(key));
  const config: RunnableConfig = { ...Object.fromEntries(kept), ...options };
  const drive: Drive<unknown> = (input, full) => run.context.graph.invoke(input, full);
  try {
    await work({ ...run, config, drive, untracked: undefined });
  } catch (error) {
    if (isStopped(run, error) || isStoreFailure(error)) throw error;
  }
}

/** Ends the thread's run where it stands, keeping its input. Every step of this is safe to repeat after a crash. */
export async function closeRun(run: Run<unknown>, found: RunState, closing: Closing = {}): Promise<void> {
  let state = found;
  if (state.intent.start) {
    // A drained graph validates and stores its input, and then runs no node.
    const control = new RunControl();
    control.requestDrain();
    const { intent } = state;
    await forEarlierRun(run, { control }, (earlier) => attempt(earlier, intent));
    state = await ownRunState(run);
  }
  const reason = onlyWaits(state.root, state.intent) ? "unanswered" : "cut short";
  await closeSubgraphs(run, { reason });
  if (state.root) await closeRoot(run, state.root, { ...closing, reason });
}

/** Finishes or closes the thread's run, and makes the first queued input the next run. Resolves to its intent. */
export async function startNextInput(run: Run<unknown>): Promise<Intent> {
  const { context, lock } = run;
  let state = await ownRunState(run);
  const { intent: earlier } = state;
  const [next, ...queued] = earlier.queued ?? [];
  // Without the lease, the queue that was read is another run's.
  requireLease(state.head ?? null, lock.token);
  if (!next) return earlier;
  if (state.ownState === "crashed" && !earlier.superseded) {
    await forEarlierRun(run, {}, (crashed) => attemptWithRetry(crashed, earlier));
    state = await ownRunState(run);
  }
  const { input, breakpoints, superseded } = next;
  const closing = { answered: toolResultsIn(input) };
  await closeRun(run, state, closing);

  const from = input === null ? next.from : await closeFork(run, next.from, closing);
  const after = (await context.threads.readHead(context.threadId))?.history.latest;
  const intent = { start: { input, from, after }, answers: [], breakpoints, superseded, queued };
  await lock.update(await encodeOutcome(context, { intent, note: {} }));
  return intent;
}
