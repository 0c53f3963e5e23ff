import type { RunnableConfig } from "@langchain/core/runnables";
import { START } from "@langchain/langgraph/web";
import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { currentTuples } from "./answers.js";
import { type Graph, tasksAfter } from "./graph.js";

// LangGraph stores nothing when it stops at a breakpoint, and any later call goes past it. So a run that dies just
// there must be told from one that dies a moment later, or recovery would take the step that a person was to allow.

type Nodes = readonly string[] | "*" | undefined;

/** As a graph has them, or the config of one call. */
export interface Breakpoints {
  readonly interruptBefore?: Nodes;
  readonly interruptAfter?: Nodes;
}

/** What a run knows of breakpoints beyond its graph. */
export interface BreakpointState {
  /** Those that came with the call. */
  readonly breakpoints?: Breakpoints | undefined;
  /** The checkpoints that it was told to go on from. */
  readonly passed?: readonly string[] | undefined;
}

export function breakpointsIn(config: RunnableConfig): Breakpoints | undefined {
  const { interruptBefore, interruptAfter } = config as Breakpoints;
  return (interruptBefore ?? interruptAfter) ? { interruptBefore, interruptAfter } : undefined;
}

function names(nodes: Nodes, tasks: readonly { name: string }[]): boolean {
  return tasks.some(({ name }) => name !== START && (nodes === "*" || nodes?.includes(name)));
}

/** The graphs that have breakpoints, by the names of the nodes that lead to them. */
async function withBreakpoints(root: Graph, own: Breakpoints | undefined): Promise<Map<string, [Graph, Breakpoints]>> {
  const graphs = new Map<string, [Graph, Breakpoints]>();
  const add = (path: string, graph: Graph, given?: Breakpoints): void => {
    const interruptBefore = given?.interruptBefore ?? (graph as Breakpoints).interruptBefore;
    const interruptAfter = given?.interruptAfter ?? (graph as Breakpoints).interruptAfter;
    if (interruptBefore?.length || interruptAfter?.length)
      graphs.set(path, [graph, { interruptBefore, interruptAfter }]);
  };
  add("", root, own);
  for await (const [path, graph] of root.getSubgraphsAsync?.(undefined, true) ?? []) add(path, graph as Graph);
  return graphs;
}

/** Whether a run that ended without a word had come to a breakpoint, in its graph or a subgraph. */
export async function atBreakpoint(
  { graph: root, saver, threadId }: { graph: Graph; saver: BaseCheckpointSaver; threadId: string },
  { breakpoints, passed = [] }: BreakpointState,
): Promise<boolean> {
  const graphs = await withBreakpoints(root, breakpoints);
  if (graphs.size === 0) return false;
  const stands = async (ns: string, tuple: CheckpointTuple): Promise<boolean> => {
    const found = graphs.get(ns.replaceAll(/:[^|]*/g, ""));
    const begun = passed.includes(tuple.checkpoint.id) || (tuple.pendingWrites ?? []).length > 0;
    if (!found || begun || tuple.metadata?.source !== "loop") return false;
    const [graph, { interruptBefore, interruptAfter }] = found;
    const next = await tasksAfter(graph, tuple);
    if (next.length === 0) return false;
    if (names(interruptBefore, next)) return true;
    const parent = interruptAfter?.length && tuple.parentConfig && (await saver.getTuple(tuple.parentConfig));
    return parent ? names(interruptAfter, await tasksAfter(graph, parent)) : false;
  };
  for (const [ns, tuple] of await currentTuples(saver, threadId)) if (await stands(ns, tuple)) return true;
  return false;
}
