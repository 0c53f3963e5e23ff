import { type CheckpointPendingWrite, type CheckpointTuple, INTERRUPT } from "@langchain/langgraph-checkpoint";
import { loadTuple } from "../../langgraph/tuples.js";
import {
  type Graph,
  graphPathOf,
  graphsIn,
  hasNode,
  isAtEnd,
  isNodeTaskPath,
  isTaskResult,
  missingNodes,
  nodeOfTaskPath,
  schedulingChannels,
  type Task,
  tasksAfter,
} from "../../pregel/index.js";
import { listNamespaces, namespacesStartingWith, readLastOf, sortsAfter, type Tuple } from "../../threads/index.js";
import type { RunContext } from "../context.js";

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
  /** The nodes that it waits for and that a deploy has renamed or removed. */
  readonly missing: readonly string[];
}

/** The values that decide what follows a checkpoint. They are small, unlike its state. */
async function schedulingValues({ values }: RunContext, graph: Graph, stored: Tuple): Promise<Record<string, unknown>> {
  const held = new Map(stored.values);
  const names = schedulingChannels(graph, [...held.keys()]);
  const loaded = await values.load(names.map((name) => held.get(name)));
  return Object.fromEntries(names.map((name, i) => [name, loaded[i]]));
}

export async function stepOf(context: RunContext, stored: Tuple, graph: Graph | undefined): Promise<Step> {
  const scheduling = graph ? await schedulingValues(context, graph, stored) : {};
  const missing = new Set(graph && missingNodes(graph, scheduling));
  const isPlain = !stored.legacy && stored.writes.length === 0 && missing.size === 0;
  const hasEnded = graph && isPlain && isAtEnd(graph, scheduling);
  const tuple = hasEnded ? undefined : await loadTuple(context.values, context.threadId, stored);
  const writes: readonly CheckpointPendingWrite[] = tuple?.pendingWrites ?? [];
  const tasks = graph && tuple ? await tasksAfter(graph, tuple) : [];
  const finished = new Set(writes.filter(([, channel]) => isTaskResult(channel)).map(([taskId]) => taskId));
  const known = new Set(tasks.map(({ id }) => id));
  const nodeTasks = new Set(stored.writes.flatMap(({ taskId, taskPath }) => (isNodeTaskPath(taskPath) ? taskId : [])));
  const exists = (taskId: string): boolean => !graph || known.has(taskId) || (known.size > 0 && !nodeTasks.has(taskId));
  const raised = writes
    .filter(([taskId, channel]) => channel === INTERRUPT && !finished.has(taskId))
    .flatMap(([taskId, , value]) => ([value].flat() as Interrupt[]).map((interrupt) => ({ taskId, interrupt })))
    .filter(({ interrupt }) => typeof interrupt?.id === "string");
  const interrupts = raised.filter(({ taskId }) => exists(taskId));
  // Before 1.5.0, LangGraph gives the saver no task paths, so the writes are in the order of random ids.
  const place = (taskId: string): number => tasks.findIndex(({ id }) => id === taskId);
  if (nodeTasks.size === 0) interrupts.sort((a, b) => place(a.taskId) - place(b.taskId));
  // An entrypoint has no trigger that names it.
  for (const { taskId, taskPath } of stored.writes) {
    const node = finished.has(taskId) ? undefined : nodeOfTaskPath(taskPath);
    if (graph && node !== undefined && !hasNode(graph, node)) missing.add(node);
  }
  return { stored, tuple, graph, tasks, finished, interrupts, missing: [...missing] };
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
      return Promise.all(current.map((each) => stepOf(context, each, graphs.get(graphPathOf(each.ns)))));
    };
    const callers = [root, ...(await load(persistent))];
    const prefixes = callers.flatMap((caller) => callsOf(caller, callPrefixes));
    return [...callers, ...(await load(await namespacesStartingWith(snapshot, prefixes)))];
  });
  return steps ?? [];
}

/** The nodes that the thread waits for and its graph lacks, in the graph itself or in a subgraph. */
export async function missingNodesOf(context: RunContext, root: Step): Promise<readonly string[]> {
  const open = root.tasks.filter(({ id }) => !root.finished.has(id));
  if (root.missing.length > 0 || open.length === 0) return root.missing;
  const graphs = await graphsIn(context.graph);
  if (!open.some(({ name }) => graphs.has(name))) return [];
  return (await currentSteps(context, root)).flatMap(({ missing }) => missing);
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
