import {
  type CheckpointPendingWrite,
  type CheckpointTuple,
  ERROR,
  INTERRUPT,
  RESUME,
} from "@langchain/langgraph-checkpoint";
import { loadTuple } from "../../langgraph/tuples.js";
import { listNamespaces, namespacesStartingWith, readLastOf, sortsAfter, type Tuple } from "../../threads/index.js";
import { type Graph, graphsIn, isAtEnd, type RunContext, type Task, tasksAfter } from "../graph.js";

/** A question that a run has asked. */
export interface Interrupt<Value = unknown> {
  readonly id: string;
  readonly value: Value;
}

/** The last checkpoint of a graph or subgraph, and the work that follows it. */
export interface Step {
  readonly stored: Tuple;
  /** The checkpoint, revived. Absent if no work follows it, so that an idle thread's status costs no revival. */
  readonly tuple: CheckpointTuple | undefined;
  /** Absent for a subgraph that LangGraph cannot list, such as one that a tool calls. Its tasks are then unknown. */
  readonly graph: Graph | undefined;
  readonly tasks: readonly Task[];
  /** The ids of the tasks that have stored their result. */
  readonly finished: ReadonlySet<string>;
  /** The interrupts of unfinished tasks. One remains here after it is answered, until its task writes again. */
  readonly interrupts: readonly { readonly taskId: string; readonly interrupt: Interrupt }[];
  /** The ids of interrupts whose node has since been renamed or removed. Nothing would run to take their answers. */
  readonly orphaned: readonly string[];
}

const NOT_OUTPUT = new Set([ERROR, INTERRUPT, RESUME, "__error_source_node__"]);
/** The path of a node's own task. Others, such as a `task()` that it calls, are made while it runs. */
const NODE_TASK_PATH = /^~__pregel_(pull, [^,]*|push, \d+, 0+)$/;

export async function stepOf(context: RunContext, stored: Tuple, graph: Graph | undefined): Promise<Step> {
  const hasEnded = graph && (await isAtEnd(context, graph, stored));
  const tuple = hasEnded ? undefined : await loadTuple(context.values, context.threadId, stored);
  const writes: readonly CheckpointPendingWrite[] = tuple?.pendingWrites ?? [];
  const tasks = graph && tuple ? await tasksAfter(graph, tuple) : [];
  const finished = new Set(writes.filter(([, channel]) => !NOT_OUTPUT.has(channel)).map(([taskId]) => taskId));
  const known = new Set(tasks.map(({ id }) => id));
  const nodeTasks = new Set(
    stored.writes.flatMap(({ taskId, taskPath }) => (NODE_TASK_PATH.test(taskPath) ? taskId : [])),
  );
  const exists = (taskId: string): boolean => !graph || known.has(taskId) || (known.size > 0 && !nodeTasks.has(taskId));
  const raised = writes
    .filter(([taskId, channel]) => channel === INTERRUPT && !finished.has(taskId))
    .flatMap(([taskId, , value]) => ([value].flat() as Interrupt[]).map((interrupt) => ({ taskId, interrupt })))
    .filter(({ interrupt }) => typeof interrupt?.id === "string");
  const interrupts = raised.filter(({ taskId }) => exists(taskId));
  // Before 1.5.0, LangGraph gives the saver no task paths, so the writes are in the order of random ids.
  const place = (taskId: string): number => tasks.findIndex(({ id }) => id === taskId);
  if (nodeTasks.size === 0) interrupts.sort((a, b) => place(a.taskId) - place(b.taskId));
  const orphaned = raised.filter(({ taskId }) => !exists(taskId)).map(({ interrupt }) => interrupt.id);
  return { stored, tuple, graph, tasks, finished, interrupts, orphaned };
}

/** The root's step, and those of the subgraphs that have run in it. The reads do not grow with the thread. */
export async function currentSteps(context: RunContext, root: Step | undefined): Promise<Step[]> {
  if (!root) return [];
  const steps = await context.threads.read(context.threadId, async (snapshot) => {
    const { persistent, callPrefixes } = await listNamespaces(snapshot);
    if (persistent.length + callPrefixes.length === 0) return [root];
    const graphs = await graphsIn(context.graph);
    const load = async (namespaces: readonly string[]): Promise<Step[]> => {
      const current = (await readLastOf(snapshot, namespaces)).filter(({ rank }) => sortsAfter(rank, root.stored.rank));
      return Promise.all(current.map((each) => stepOf(context, each, graphs.get(each.ns.replaceAll(/:[^|]*/g, "")))));
    };
    const callers = [root, ...(await load(persistent))];
    const prefixes = callers.flatMap((caller) => callsOf(caller, callPrefixes));
    return [...callers, ...(await load(await namespacesStartingWith(snapshot, prefixes)))];
  });
  return steps ?? [];
}

/** The namespaces that the unfinished tasks of a step would use for their subgraphs. */
function callsOf({ stored, graph, tasks, finished, interrupts }: Step, callPrefixes: readonly string[]): string[] {
  const base = stored.ns === "" ? "" : `${stored.ns}|`;
  const own = callPrefixes.filter((prefix) => prefix.startsWith(base) && !prefix.includes("|", base.length));
  const named = tasks.filter(({ id, name }) => !finished.has(id) && own.includes(`${base}${name}:`));
  const unnamed = interrupts.filter(({ taskId }) => !graph || !tasks.some(({ id }) => id === taskId));
  return [
    ...named.map(({ id, name }) => `${base}${name}:${id}`),
    ...unnamed.flatMap(({ taskId }) => own.map((prefix) => prefix + taskId)),
  ];
}
