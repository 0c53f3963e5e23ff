import { INTERRUPT, RESUME } from "@langchain/langgraph-checkpoint";
import { CALLER_TASK } from "../../pregel/index.js";
import { interruptsOf } from "./interrupts.js";
import { tasksIn } from "./namespaces.js";
import type { StoredStep, TaskWrites } from "./stored-step.js";

// LangGraph.js 0.2 stored a subgraph's interrupt only in the root graph, and the answer before it only as the caller's.

/** A task in a subgraph that an open interrupt has come through, or that has raised it. */
export interface Waiting {
  readonly ns: string;
  readonly id: string;
  readonly interrupt: object;
  readonly isInnermost: boolean;
}

/** `root` is the thread's last step. */
export function waitingIn(root: StoredStep): Waiting[] {
  return root.tasks.flatMap(interruptsOf).flatMap((interrupt) =>
    (interrupt.ns ?? []).flatMap((segment, depth, all) => {
      const [ns, isInnermost] = [all.slice(0, depth).join("|"), depth === all.length - 1];
      return depth === 0 ? [] : tasksIn(segment).map(([, id]) => ({ ns, id, interrupt, isInnermost }));
    }),
  );
}

/** The last step of a subgraph, with the writes of its waiting tasks if it lacks them. */
export function withWaiting(step: StoredStep, waiting: readonly Waiting[]): StoredStep {
  const answer = step.tasks.find(({ id }) => id === CALLER_TASK)?.writes.find(([channel]) => channel === RESUME);
  const lacking = waiting.filter(({ ns, id }) => ns === step.ns && !step.tasks.some((task) => task.id === id));
  const added = lacking.map(({ id, interrupt, isInnermost }): TaskWrites => {
    const writes: TaskWrites["writes"] = [[INTERRUPT, [interrupt]]];
    // Among several tasks, nothing shows which of them took the answer.
    if (answer && isInnermost && lacking.length === 1 && step.tasks.length === 1) writes.push([RESUME, [answer[1]]]);
    return { id, path: "", writes };
  });
  return { ...step, tasks: [...step.tasks, ...added] };
}
