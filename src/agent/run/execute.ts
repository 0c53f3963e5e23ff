import { START } from "@langchain/langgraph/web";
import { CheckpointError, describeError, hasCode, isStoreFailure } from "../../base/errors.js";
import { isSchemaError } from "../../runs/retry.js";
import { inputWrites } from "../graph.js";
import { refuseRepeatedIds, untaken } from "../state/answers.js";
import { encodeOutcome, type Intent, type Outcome } from "../state/intent.js";
import type { RunState } from "../state/run-state.js";
import { currentSteps, type Step } from "../state/steps.js";
import { repeatsInterruptIds } from "../stock-interrupt.js";
import { isStopped, ownRunState, type Run, runToEnd } from "./attempts.js";
import { closingSubgraphs } from "./close.js";
import { checkWrites } from "./state-change.js";
import { closeRun, startNextInput } from "./supersede.js";

/** Whether the run failed because the graph refuses the input in its last checkpoint, so that it always would. */
async function refusesInput({ context }: Run<unknown>, { root, intent }: RunState, error: unknown): Promise<boolean> {
  if (!intent.checkpointed || !root?.tasks.some(({ name }) => name === START)) return false;
  if (hasCode(error, "unsupported_value", "limit_exceeded")) return true;
  try {
    await checkWrites(context, root, inputWrites(context.graph, root.tuple?.checkpoint.channel_values[START]));
    return false;
  } catch {
    return true;
  }
}

/** What to leave on a thread whose run threw. */
async function afterFailure(run: Run<unknown>, error: unknown): Promise<Outcome> {
  const state = await ownRunState(run);
  const { intent } = state;
  const note = { error: describeError(error) };
  const failed = { intent, note: { ...note, outcome: "failed" } } as const;
  if (isStoreFailure(error) || intent.queued?.length) return failed;

  // Input that the graph refuses leaves no trace, or resume() would send it for ever.
  if (intent.start) return { intent: { answers: intent.answers }, note };
  if (await refusesInput(run, state, error)) {
    return { intent: { answers: [] }, note, discard: intent.checkpointed?.checkpointId };
  }
  // Nor does an answer that did not fit its schema: its interrupt is open again.
  const refused = isSchemaError(error) ? await untaken(run.context, intent.answers) : [];
  if (refused.length === 0) return failed;
  const { undo } = intent;
  const undoes = undo?.answerIds.every((id) => refused.some((answer) => answer.id === id));
  return {
    intent: { answers: intent.answers.filter((each) => !refused.includes(each)) },
    note,
    writes: undoes ? undo : undefined,
  };
}

/** What to leave on a thread whose run came to an end or a pause. */
async function afterSuccess(run: Run<unknown>, { answers }: Intent): Promise<Outcome> {
  // An interrupt still shows after its answer if a subgraph has since stopped at a breakpoint. It must stay answered.
  const shown = answers.length > 0 ? (await ownRunState(run)).intent.answers : [];
  return { intent: { answers: shown }, note: {} };
}

/** If the store fails now, the thread looks as after a crash, which is safe, and the run's own result still stands. */
async function release({ context, lock }: Run<unknown>, outcome: Promise<Outcome> | Outcome): Promise<void> {
  try {
    await lock.release(await encodeOutcome(context, await outcome));
  } catch {}
}

/** Runs the graph on a thread that is held, and then releases the thread. */
export async function execute(given: Run<unknown>, first: Intent, firstRoot: Step | undefined): Promise<unknown> {
  const run = given.context.supersedes ? closingSubgraphs(given) : given;
  const { signal, context } = run;
  try {
    let [intent, root] = [first, firstRoot];
    while (intent.queued?.length) [intent, root] = await startNextInput(run);
    if (intent.superseded) {
      const rolledBack = await closeRun(run, await ownRunState(run));
      await release(run, { intent: { answers: [] }, note: rolledBack ? { rolledBack } : { outcome: "stopped" } });
      return undefined;
    }
    const result = await runToEnd(run, intent, root);
    if (intent.answers.length > 0 && repeatsInterruptIds()) {
      const state = await ownRunState(run);
      refuseRepeatedIds(await currentSteps(context, state.root), state.intent.answers);
    }
    await release(run, afterSuccess(run, intent));
    return result;
  } catch (error) {
    if (!isStopped(run, error)) {
      // An unloading page records nothing, so the thread reads as crashed and the next page recovers it.
      if (!run.lock.unloading) await release(run, afterFailure(run, error));
      throw error;
    }
    await release(run, { note: { outcome: "stopped" } });
    const cause: unknown = signal.aborted ? signal.reason : error;
    if (hasCode(cause, "lease_lost") && !(await run.lock.wasRevoked())) throw cause;
    const message = "The run was stopped. resume() continues it.";
    throw new CheckpointError("aborted", message, { cause, threadId: context.threadId });
  }
}
