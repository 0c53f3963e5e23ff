import type { RunnableConfig } from "@langchain/core/runnables";
import { START } from "@langchain/langgraph/web";
import { type Graph, graphsIn, tasksAfter } from "../../pregel/index.js";
import type { RunContext } from "../context.js";
import { currentSteps, type Step } from "./steps.js";

// LangGraph stores nothing when it stops at a breakpoint, and any later call goes past it. So a run that died just
// there must be told apart from one that died later, or recovery would take the step that a person was to allow.

type Nodes = readonly string[] | "*" | undefined;

/** As a graph has them, or the config of one call. */
export interface Breakpoints {
  readonly interruptBefore?: Nodes;
  readonly interruptAfter?: Nodes;
}

/** The breakpoints of one run, beyond those of its graph. */
export interface BreakpointState {
  /** Those that came with the call. */
  readonly breakpoints?: Breakpoints | undefined;
  /** The checkpoints that it was told to continue from. */
  readonly passed?: readonly string[] | undefined;
}

export function breakpointsIn(config: RunnableConfig): Breakpoints | undefined {
  const { interruptBefore, interruptAfter } = config as Breakpoints;
  return (interruptBefore ?? interruptAfter) ? { interruptBefore, interruptAfter } : undefined;
}

function names(nodes: Nodes, tasks: readonly { name: string }[]): boolean {
  return tasks.some(({ name }) => name !== START && (nodes === "*" || nodes?.includes(name)));
}

function breakpointsOf(graph: Graph, given: Breakpoints | undefined): Breakpoints | undefined {
  const interruptBefore = given?.interruptBefore ?? (graph as Breakpoints).interruptBefore;
  const interruptAfter = given?.interruptAfter ?? (graph as Breakpoints).interruptAfter;
  return interruptBefore?.length || interruptAfter?.length ? { interruptBefore, interruptAfter } : undefined;
}

/** Whether a run that died had come to a breakpoint, in its graph or in a subgraph. */
export async function atBreakpoint(
  context: RunContext,
  root: Step | undefined,
  state: BreakpointState,
): Promise<boolean> {
  const of = (graph: Graph): Breakpoints | undefined =>
    breakpointsOf(graph, graph === context.graph ? state.breakpoints : undefined);
  if (![...(await graphsIn(context.graph)).values()].some(of)) return false;
  for (const { stored, tuple, graph, tasks } of await currentSteps(context, root)) {
    const breakpoints = graph && of(graph);
    const begun = state.passed?.includes(stored.id) || stored.writes.length > 0;
    if (!breakpoints || begun || tuple?.metadata?.source !== "loop" || tasks.length === 0) continue;
    const { interruptBefore, interruptAfter } = breakpoints;
    if (names(interruptBefore, tasks)) return true;
    const parent = interruptAfter?.length && tuple.parentConfig && (await context.saver.getTuple(tuple.parentConfig));
    if (parent && names(interruptAfter, await tasksAfter(graph, parent))) return true;
  }
  return false;
}
