import type { StepTask } from "../../pregel/index.js";

const TASK = /([^|:]+):([^|]+)/g;

/** The node and the id of each task that a namespace is inside. */
export function tasksIn(ns: string): [name: string, id: string][] {
  return [...ns.matchAll(TASK)].map(([, name = "", id = ""]) => [name, id]);
}

/** The same for every call of a subgraph. */
export function graphOf(ns: string): string {
  return ns.replace(TASK, "$1");
}

/** A subgraph's namespace holds the ids of the tasks around it, so it changes with them. */
export class Namespaces {
  /** By the id of the stored task that a subgraph ran in. */
  readonly #nodes: ReadonlyMap<string, string>;
  readonly #newIds = new Map<string, string>();

  constructor(stored: Iterable<string>) {
    this.#nodes = new Map([...stored].flatMap(tasksIn).map(([name, id]) => [id, name]));
  }

  /** The node of a task, if it has run a subgraph. */
  nodeOf(storedId: string): string | undefined {
    return this.#nodes.get(storedId);
  }

  note(storedId: string, task: StepTask): void {
    if (this.#nodes.has(storedId)) this.#newIds.set(storedId, task.id);
  }

  renamed(ns: string): string {
    return ns.replace(TASK, (_, name: string, id: string) => `${name}:${this.#newIds.get(id) ?? id}`);
  }
}
