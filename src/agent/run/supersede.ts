import type { RunnableConfig } from "@langchain/core/runnables";
import { RunControl } from "@langchain/langgraph/web";
import { isStoreFailure } from "../../base/errors.js";
import { noteOf } from "../../runs/note.js";
import { requireLease, rollBack } from "../../threads/index.js";
import type { Draft } from "../background/drafts.js";
import { liveRunsOf } from "../background/live.js";
import { StoredLog } from "../background/stored.js";
import { encodeOutcome, type Intent, loggedRuns } from "../state/intent.js";
import { onlyWaits, type RunState } from "../state/run-state.js";
import type { Step } from "../state/steps.js";
import { attempt, type Drive, isStopped, ownRunState, type Run, runToEnd } from "./attempts.js";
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

/** The messages that a stopped run was streaming: from memory if it ran here, and otherwise from its log. */
async function draftsOf({ context }: Run<unknown>, { head, intent }: RunState): Promise<Draft[]> {
  const { threads, threadId } = context;
  const inMemory = liveRunsOf(threads).drafts(threadId, noteOf(threadId, head).stoppedToken);
  const drafts = inMemory ?? (intent.run && (await new StoredLog(context, intent.run.log).readDrafts()));
  return drafts?.at(head?.history.latest) ?? [];
}

/**
 * Ends the thread's run where it stands, keeping its input and the words that it has streamed, or else rolls it back.
 * Resolves to whether it did the latter. Every step of this is safe to repeat after a crash.
 */
export async function closeRun(run: Run<unknown>, found: RunState, closing: Closing = {}): Promise<boolean> {
  const { threads, threadId } = run.context;
  const { rollsBack, run: background } = found.intent;
  if (rollsBack && background && (await rollBack(threads, threadId, run.lock.token, background.since))) return true;
  let state = found;
  const drafts = await draftsOf(run, state);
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
  if (state.root) await closeRoot(run, state.root, { ...closing, reason, drafts });
  return false;
}

/** Finishes or closes the thread's run, and makes the first queued input the next run. Resolves to where that starts. */
export async function startNextInput(run: Run<unknown>): Promise<[Intent, root: Step | undefined]> {
  const { context, lock } = run;
  let state = await ownRunState(run);
  const { intent: earlier } = state;
  const [next, ...queued] = earlier.queued ?? [];
  // Without the lease, the queue that was read is another run's.
  requireLease(state.head ?? null, lock.token);
  if (!next) return [earlier, state.root];
  if (state.ownState === "crashed" && !earlier.superseded) {
    await forEarlierRun(run, {}, (crashed) => runToEnd(crashed, earlier, state.root));
    state = await ownRunState(run);
  }
  const { input, breakpoints, superseded } = next;
  const closing = { answered: toolResultsIn(input) };
  await closeRun(run, state, closing);

  const from = input === null ? next.from : await closeFork(run, next.from, closing);
  const { head, root } = await ownRunState(run);
  const start = { input, from, after: head?.history.latest };
  const background = next.run && { ...next.run, since: (head?.commits ?? 0) + 1 };
  const intent = { start, answers: [], breakpoints, superseded, rollsBack: next.rollsBack, queued, run: background };
  await lock.update({ ...(await encodeOutcome(context, { intent, note: {} })), logged: loggedRuns(intent) });
  run.logs?.close();
  return [intent, root];
}
