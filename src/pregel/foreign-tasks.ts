import { type Checkpoint, TASKS, uuid5 } from "@langchain/langgraph-checkpoint";
import { isModernTrigger, sendsOf, type Triggers } from "./foreign-layout.js";
import { GOTO_PREFIX } from "./internals.js";
import { pauseAfter } from "./stock-interrupt.js";

// A task's id is a hash of its place in a step. Each language and era has hashed that in its own way, and a graph takes
// no notice of writes under any other id.

const PULL = "__pregel_pull";
const PUSH = "__pregel_push";

export interface StepTask {
  readonly name: string;
  /** As LangGraph.js has them today. */
  readonly id: string;
  readonly path: string;
  /** The texts that Python may have hashed for its id. */
  readonly pythonSeeds: readonly string[];
  /** The id that an early LangGraph.js gave it. */
  readonly earlyId: () => string;
}

/** A step's number, and its graph's namespace as it was stored and as it is today. */
export interface StepPlace {
  readonly step: number;
  readonly storedNs: string;
  readonly ns: string;
}

export function namespaceIn(parent: string, segment: string): string {
  return parent === "" ? segment : `${parent}|${segment}`;
}

/** The tasks that follow a checkpoint of any layout, as far as that shows without its graph. */
export function tasksOfStep(checkpoint: Checkpoint, due: ReadonlyMap<string, Triggers>, place: StepPlace): StepTask[] {
  const parts = (ns: string, name: string, kind: string): string[] => [
    namespaceIn(ns, name),
    String(place.step),
    name,
    kind,
  ];
  const idOf = (ns: string, name: string, kind: string, last: unknown): string =>
    uuid5(JSON.stringify([...parts(ns, name, kind), last]), checkpoint.id);
  const seedOf = (name: string, kind: string, last: readonly string[]): string =>
    [...parts(place.storedNs, name, kind), ...last].join("");
  // The first releases hashed JSON, with a task's number among all of its step, which depends on the graph's order.
  const earlySeedOf = (name: string, triggers: readonly string[], number: number): string =>
    `["${namespaceIn(place.storedNs, name)}", {"langgraph_step": ${place.step}, "langgraph_node": "${name}", ` +
    `"langgraph_triggers": ["${triggers.join('", "')}"], "langgraph_task_idx": ${number}}]`;
  const isEarly = checkpoint.v === 1;

  const sent = sendsOf(checkpoint).map(
    ({ node: name }, index): StepTask => ({
      name,
      id: idOf(place.ns, name, PUSH, String(index)),
      path: `~${PUSH}, ${String(index).padStart(10, "0")}, ${"0".repeat(10)}`,
      pythonSeeds: [seedOf(name, PUSH, [String(index)]), ...(isEarly ? [earlySeedOf(name, [TASKS], index)] : [])],
      earlyId: () => idOf(place.storedNs, name, PUSH, String(index)),
    }),
  );
  const pulled = [...due].map(
    ([name, { watched, fired }]): StepTask => ({
      name,
      id: idOf(place.ns, name, PULL, [fired.find(isModernTrigger) ?? GOTO_PREFIX + name]),
      path: `~${PULL}, ${name}`,
      // Python first hashed the channels that had fired, and later all that the node watches.
      pythonSeeds: [
        seedOf(name, PULL, fired),
        ...(isEarly
          ? [...due].map((_, i) => earlySeedOf(name, fired, sent.length + i))
          : [seedOf(name, PULL, [...new Set([GOTO_PREFIX + name, ...watched])].sort())]),
      ],
      earlyId: () => idOf(place.storedNs, name, PULL, fired),
    }),
  );
  return [...sent, ...pulled];
}

/** The id under which a task can be answered, when it has taken so many answers. */
export function interruptIdOf(taskNamespace: string, taken: number): string {
  return pauseAfter(taken, { checkpoint_ns: taskNamespace, __pregel_checkpointer: {} }).interrupts[0]?.id as string;
}
