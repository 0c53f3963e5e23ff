import { INTERRUPT, RESUME } from "@langchain/langgraph-checkpoint";
import { interruptIdOf } from "../../pregel/index.js";
import type { TaskWrites } from "./stored-step.js";

/** Early releases knew an interrupt by the namespace of the task that raised it. */
interface StoredInterrupt {
  readonly id?: string | null;
  readonly ns?: string[] | null;
  readonly value?: unknown;
  readonly response_schema?: unknown;
}

export function interruptsOf({ writes }: TaskWrites): StoredInterrupt[] {
  return writes.flatMap(([channel, value]) => (channel === INTERRUPT ? (value as StoredInterrupt[]) : []));
}

function keyOf({ id, ns }: StoredInterrupt): string | undefined {
  return id ?? ns?.join("|");
}

function ownId({ writes }: TaskWrites, namespace: string): string {
  const answers = writes.find(([channel]) => channel === RESUME)?.[1];
  return interruptIdOf(namespace, Array.isArray(answers) ? answers.length : 0);
}

/** A subgraph's interrupt also shows in each task around it, under the id that the innermost task gives it. */
export class InterruptIds {
  readonly #ids = new Map<string, string>();

  /** Call it for the outer tasks first. `namespace` is the task's new one. */
  note(task: TaskWrites, namespace: string): void {
    for (const key of interruptsOf(task).map(keyOf)) if (key !== undefined) this.#ids.set(key, ownId(task, namespace));
  }

  /** A task's interrupts, under the ids by which a JS graph takes their answers. */
  renamed(task: TaskWrites, namespace: string): object[] {
    return interruptsOf(task).map((interrupt) => {
      const { value, response_schema } = interrupt;
      const id = this.#ids.get(keyOf(interrupt) ?? "") ?? ownId(task, namespace);
      return { id, value, ...(response_schema != null && { response_schema }) };
    });
  }
}
