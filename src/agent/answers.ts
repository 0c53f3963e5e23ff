import {
  type BaseCheckpointSaver,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  ERROR,
  INTERRUPT,
  RESUME,
} from "@langchain/langgraph-checkpoint";
import { configOf, namespaceOf } from "../langgraph/tuples.js";

// LangGraph holds an answer by id only in memory, until the task that asked next writes. So a run stores the answer
// first, and sends it again after a crash. But sent once too often, it would answer that task's next question too.

/** A question that a run has asked. */
export interface Interrupt<Value = unknown> {
  readonly id: string;
  readonly value: Value;
}

/** A task that showed a question when it was answered: the one that asked, or one around its subgraph. */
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

type Writes = readonly CheckpointPendingWrite[];

const NOT_OUTPUT = new Set([ERROR, INTERRUPT, RESUME, "__error_source_node__"]);

export function finishedTasks(writes: Writes): Set<string> {
  return new Set(writes.filter(([, channel]) => !NOT_OUTPUT.has(channel)).map(([taskId]) => taskId));
}

/** The questions that unfinished tasks show. One stays there after its answer, until its task writes again. */
export function questionsOf(writes: Writes): { taskId: string; question: Interrupt }[] {
  const finished = finishedTasks(writes);
  return writes
    .filter(([taskId, channel]) => channel === INTERRUPT && !finished.has(taskId))
    .flatMap(([taskId, , value]) => ([value].flat() as Interrupt[]).map((question) => ({ taskId, question })))
    .filter(({ question }) => typeof question?.id === "string");
}

function takenBy(writes: Writes, taskId: string): number {
  const taken = writes.find(([task, channel]) => task === taskId && channel === RESUME)?.[2];
  return Array.isArray(taken) ? taken.length : 0;
}

/** By namespace, the thread's last checkpoint and those of the subgraphs that have run since. */
export async function currentTuples(
  saver: BaseCheckpointSaver,
  threadId: string,
): Promise<Map<string, CheckpointTuple>> {
  const current = new Map<string, CheckpointTuple>();
  for await (const tuple of saver.list({ configurable: { thread_id: threadId } })) {
    const ns = namespaceOf(tuple.config);
    if (!current.has(ns)) current.set(ns, tuple);
    if (ns === "") break;
  }
  return current;
}

/** Notes who is waiting for each answer. */
export function addressAnswers(
  current: ReadonlyMap<string, CheckpointTuple>,
  values: readonly (readonly [id: string, value: unknown])[],
): Answer[] {
  return values.map(([id, value]) => ({
    id,
    value,
    askers: [...current].flatMap(([ns, { checkpoint, pendingWrites = [] }]) =>
      questionsOf(pendingWrites)
        .filter(({ question }) => question.id === id)
        .map(({ taskId }) => ({ ns, checkpointId: checkpoint.id, taskId, taken: takenBy(pendingWrites, taskId) })),
    ),
  }));
}

/** The answers that no task has stored as its own yet. */
export async function untaken(
  saver: BaseCheckpointSaver,
  threadId: string,
  answers: readonly Answer[],
): Promise<Answer[]> {
  const waits = async ({ ns, checkpointId, taskId, taken }: Asker): Promise<boolean> => {
    const tuple = await saver.getTuple(configOf(threadId, ns, checkpointId));
    return tuple !== undefined && takenBy(tuple.pendingWrites ?? [], taskId) <= taken;
  };
  const waiting = await Promise.all(answers.map(({ askers }) => Promise.all(askers.map(waits))));
  return answers.filter((_, i) => waiting[i]?.every(Boolean));
}
