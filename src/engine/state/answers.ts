import { type CheckpointTuple, RESUME } from "@langchain/langgraph-checkpoint";
import { CheckpointError } from "../../base/errors.js";
import { configOf } from "../../langgraph/tuples.js";
import type { RunContext } from "../context.js";
import type { Step } from "./steps.js";

// LangGraph holds an answer by id only in memory, until the interrupted task next writes. So a run stores the answer
// first, and sends it again after a crash. But if sent once too often, it would answer that task's next interrupt too.

/** A task that showed an interrupt when it was answered: the one that raised it, or one around its subgraph. */
interface Asker {
  readonly ns: string;
  readonly checkpointId: string;
  readonly taskId: string;
  /** How many answers it had taken by then. */
  readonly taken: number;
}

export interface Answer {
  readonly id: string;
  readonly value: unknown;
  readonly askers: readonly Asker[];
}

function answersTaken(tuple: CheckpointTuple | undefined, taskId: string): number {
  const taken = tuple?.pendingWrites?.find(([task, channel]) => task === taskId && channel === RESUME)?.[2];
  return Array.isArray(taken) ? taken.length : 0;
}

function askersIn({ stored, tuple, interrupts }: Step, id: string): Asker[] {
  const tasks = interrupts.filter(({ interrupt }) => interrupt.id === id).map(({ taskId }) => taskId);
  return tasks.map((taskId) => ({
    ns: stored.ns,
    checkpointId: stored.id,
    taskId,
    taken: answersTaken(tuple, taskId),
  }));
}

/** Records which tasks are waiting for each answer. */
export function addressAnswers(steps: readonly Step[], values: readonly (readonly [string, unknown])[]): Answer[] {
  return values.map(([id, value]) => ({ id, value, askers: steps.flatMap((step) => askersIn(step, id)) }));
}

/** The answers that no task has stored as its own yet. */
export async function untaken({ saver, threadId }: RunContext, answers: readonly Answer[]): Promise<Answer[]> {
  const waits = async ({ ns, checkpointId, taskId, taken }: Asker): Promise<boolean> => {
    const tuple = await saver.getTuple(configOf(threadId, ns, checkpointId));
    return tuple !== undefined && answersTaken(tuple, taskId) <= taken;
  };
  const waiting = await Promise.all(answers.map(({ askers }) => Promise.all(askers.map(waits))));
  return answers.filter((_, i) => waiting[i]?.every(Boolean));
}

/** A task that has taken an answer, and then interrupted under the same id, could never be answered safely. */
export function refuseRepeatedIds(steps: readonly Step[], answers: readonly Answer[]): void {
  const isRepeated = ({ id, askers }: Answer): boolean =>
    steps
      .flatMap((step) => askersIn(step, id))
      .some((now) => askers.some(({ taskId, taken }) => taskId === now.taskId && taken < now.taken));
  if (!answers.some(isRepeated)) return;
  throw new CheckpointError(
    "unavailable",
    "A node called LangGraph's interrupt() a second time, which needs @langchain/langgraph 1.7.0: older versions give " +
      "both interrupts one id. Upgrade, or use interrupt from langgraph-checkpoint-edge/agent. Then call resume().",
  );
}
