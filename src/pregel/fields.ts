import { channelKind } from "./graph.js";
import { compiledOf, type Graph, internalsOf } from "./internals.js";

/** Whether a graph, or a subgraph that it can list, may have a field of this name. An agent has those of its middleware. */
export function mayHaveField(graph: Graph, name: string): boolean {
  // A remote graph, an entrypoint and a state that is one value declare no fields, and so may have any.
  if (!("channels" in compiledOf(graph)) || !internalsOf(graph).builder || channelKind(graph, "__root__")) return true;
  if (channelKind(graph, name)) return true;
  return [...internalsOf(graph).getSubgraphs()].some(([, subgraph]) => mayHaveField(subgraph, name));
}
