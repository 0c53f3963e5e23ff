import { END } from "@langchain/langgraph/web";
import { channelType, type Graph, pregelOf, type RunContext } from "../../agent/graph.js";
import { checkInput } from "../../agent/run/check-input.js";
import { invalidArgument, messageOf, quote } from "../../base/errors.js";
import type { RunSpec } from "./records.js";

/** LangGraph would ignore a node or a field that the graph lacks, so a misspelt breakpoint would stop nothing. */
function requireKnownNames(graph: Graph, { command, config }: RunSpec): void {
  const { nodes = {} } = pregelOf(graph) as { nodes?: object };
  const requireNodes = (option: string, names: string | string[] | undefined, special: string): void => {
    const unknown = [names ?? []].flat().find((name) => name !== special && !Object.hasOwn(nodes, name));
    if (unknown === undefined) return;
    throw invalidArgument(`${option} names ${quote(unknown)}, which is not a node of the graph.`);
  };
  const targets = [command?.goto ?? []].flat().map((to) => (typeof to === "string" ? to : to.node));
  requireNodes("goto", targets, END);
  requireNodes("interrupt_before", config.interruptBefore, "*");
  requireNodes("interrupt_after", config.interruptAfter, "*");
  const update = command?.update ?? {};
  for (const [field] of Array.isArray(update) ? (update as [string][]) : Object.entries(update)) {
    if (!channelType(graph, field)) throw invalidArgument(`update names ${quote(field)}, which is not in the state.`);
  }
}

/** Refuses a run that the graph could not take on any thread. It reads and writes nothing. */
export async function checkRequest(context: RunContext, spec: RunSpec): Promise<void> {
  requireKnownNames(context.graph, spec);
  if (spec.command || spec.input === undefined) return;
  await checkInput(context, spec.input).catch((error: unknown) => {
    throw invalidArgument(`The graph refused the input. ${messageOf(error)}`);
  });
}
