import { createHash } from "node:crypto";
import { createRequire } from "node:module";
import { START } from "@langchain/langgraph/web";
import { uuid5 } from "@langchain/langgraph-checkpoint";
import { CALLER_TASK, isNodeChannel, isTaskResult, nodeOfTaskPath, type StepTask } from "../../pregel/index.js";
import { interruptsOf } from "./interrupts.js";
import { type Namespaces, tasksIn } from "./namespaces.js";
import type { StoredStep, TaskWrites } from "./stored-step.js";

// An import would have TypeScript check the sources that this package ships, which fail under our options.
const { XXH3_128 } = createRequire(import.meta.url)("xxh3-ts") as { XXH3_128: (bytes: Buffer) => bigint };

function asUuid(hex: string): string {
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}

/** The ids that the step's writer may have given a task. Python's hash has changed twice. */
function storedIdsOf({ language, checkpoint }: StoredStep, task: StepTask): string[] {
  if (language === "JS") return [task.id, task.earlyId()];
  return task.pythonSeeds.flatMap((seed) => {
    const bytes = Buffer.concat([Buffer.from(checkpoint.id.replaceAll("-", ""), "hex"), Buffer.from(seed)]);
    if (checkpoint.v > 1) return asUuid(XXH3_128(bytes).toString(16).padStart(32, "0"));
    return [asUuid(createHash("sha1").update(bytes).digest("hex")), uuid5(seed, checkpoint.id)];
  });
}

/** The node of a stored task, where its writes, its path or its subgraph give that away. */
export function nodeOf({ checkpoint }: StoredStep, task: TaskWrites, namespaces: Namespaces): string | undefined {
  const own = task.writes.find(([channel, value]) => value === channel && isNodeChannel(checkpoint, channel, value));
  const around = interruptsOf(task).flatMap((interrupt) => tasksIn(interrupt.ns?.join("|") ?? ""));
  return (
    own?.[0] ?? around.find(([, id]) => id === task.id)?.[0] ?? namespaces.nodeOf(task.id) ?? nodeOfTaskPath(task.path)
  );
}

/** Finds the task that each stored id stands for. Where the hash needs what only the graph knows, it goes by the node. */
export function matchTasks(
  stored: StoredStep,
  tasks: readonly StepTask[],
  namespaces: Namespaces,
): Map<string, StepTask> {
  const matches = new Map(tasks.flatMap((task) => storedIdsOf(stored, task).map((id) => [id, task] as const)));
  if (stored.isCurrent) return matches;
  const writers = stored.tasks.filter(({ id }) => id !== CALLER_TASK);
  const unknown = (): TaskWrites[] => writers.filter(({ id }) => !matches.has(id));
  const matchOnly = (writer: TaskWrites, fits: (task: StepTask) => boolean): void => {
    const taken = new Set(writers.map(({ id }) => matches.get(id)));
    const [task, another] = tasks.filter((each) => !taken.has(each) && fits(each));
    if (task && !another) matches.set(writer.id, task);
  };
  for (const writer of unknown()) {
    const node = nodeOf(stored, writer, namespaces);
    matchOnly(writer, ({ name }) => name === node);
  }
  // An edit also leaves writes, but is never interrupted. A `task()` is, but then so is the node that called it.
  const [stopped, another] = writers.filter(({ writes }) => writes.some(([channel]) => !isTaskResult(channel)));
  const isNameless = stopped && !matches.has(stopped.id) && !nodeOf(stored, stopped, namespaces);
  if (isNameless && !another) matchOnly(stopped, ({ name }) => name !== START);
  return matches;
}
