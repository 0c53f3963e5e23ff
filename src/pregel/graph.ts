import type { RunnableConfig } from "@langchain/core/runnables";
import { INTERRUPT, isCommand } from "@langchain/langgraph/web";
import type { PendingWrite } from "@langchain/langgraph-checkpoint";
import { crc32OfText } from "../base/bytes.js";
import { invalidArgument } from "../base/errors.js";
import { compiledOf, type Graph, internalsOf } from "./internals.js";

// What a graph is made of: its nodes, its channels and its subgraphs.

/** A `single` channel takes one value in a step. A `reducer` or a `delta` channel takes any number. */
export type ChannelKind = "single" | "reducer" | "delta" | "untracked";

const KINDS: Record<string, ChannelKind> = {
  BinaryOperatorAggregate: "reducer",
  Topic: "reducer",
  DeltaChannel: "delta",
  UntrackedValue: "untracked",
};

/** `undefined` if the graph has no such channel. */
export function channelKind(graph: Graph, name: string): ChannelKind | undefined {
  const { channels } = internalsOf(graph);
  return Object.hasOwn(channels, name) ? (KINDS[channels[name]?.lc_graph_name ?? ""] ?? "single") : undefined;
}

/** Whether a channel is LangGraph's own, and not a field of the state. */
export function isInternalChannel(name: string): boolean {
  return /^(__(?!root__$)|branch:|join:|start:)/.test(name);
}

export function hasNode(graph: Graph, name: string): boolean {
  return Object.hasOwn(internalsOf(graph).nodes, name);
}

/** The names of the fields of a graph's input, output or whole state. */
export function fieldNames(graph: Graph, part: "input" | "output" | "state"): string[] {
  const {
    _inputDefinition: input,
    _outputDefinition: output,
    _schemaDefinition: state,
  } = internalsOf(graph).builder ?? {};
  return Object.keys({ input, output, state }[part] ?? {}).filter((name) => !name.startsWith("__"));
}

/** The writes to the state that an input stands for. It throws for input of a kind that the graph cannot take. */
export function inputWrites(graph: Graph, input: unknown): PendingWrite[] {
  const accepted = internalsOf(graph).builder?._inputDefinition;
  if (accepted && "__root__" in accepted) return [["__root__", input]];
  if (!accepted || !input) return [];
  if (typeof input !== "object" || (Array.isArray(input) && !input.some(isCommand))) {
    const got = Array.isArray(input) ? "array" : typeof input;
    throw invalidArgument(
      `The input must be an object with fields of the state, such as { messages }; received ${got}.`,
    );
  }
  return Object.entries(input).filter(([key]) => Object.hasOwn(accepted, key));
}

export type OutputConfig = RunnableConfig & { readonly outputKeys?: string | readonly string[] };

/** The fields that `invoke` shows. By default it follows the output schema, which `stream` ignores. */
export function outputKeysOf(graph: Graph, { outputKeys }: OutputConfig): string | readonly string[] {
  return outputKeys ?? internalsOf(graph).outputChannels;
}

/** What `invoke` returns for a state. A run that has paused has `interrupts`, even if there are none. */
export function outputOf(
  graph: Graph,
  state: unknown,
  interrupts: readonly unknown[] | undefined,
  config: OutputConfig = {},
): unknown {
  const keys = outputKeysOf(graph, config);
  const fields = (state ?? {}) as Record<string, unknown>;
  let output = typeof config.outputKeys === "string" ? fields[config.outputKeys] : state;
  if (Array.isArray(keys)) output = Object.fromEntries(Object.entries(fields).filter(([key]) => keys.includes(key)));
  return interrupts && typeof (output ?? {}) === "object" ? { ...(output as object), [INTERRUPT]: interrupts } : output;
}

/** The graph and the subgraphs that it can list, by the names of the nodes that lead to each. */
export async function graphsIn(root: Graph): Promise<Map<string, Graph>> {
  const graphs = new Map([["", root]]);
  for await (const [path, graph] of root.getSubgraphsAsync?.(undefined, true) ?? []) graphs.set(path, graph as Graph);
  return graphs;
}

/** The key in `graphsIn` of the graph that saves in this namespace. */
export function graphPathOf(ns: string): string {
  return ns.replaceAll(/:[^|]*/g, "");
}

/** Tells graphs apart that nobody has named. Agents all have the same nodes, so their tools count too. */
export function fingerprintOf(graph: Graph): string {
  const { tools = [] } = (graph as { options?: { tools?: { name?: string }[] } }).options ?? {};
  const parts = [compiledOf(graph).name, Object.keys(internalsOf(graph).channels), tools.map(({ name }) => name)];
  return `#${crc32OfText(JSON.stringify(parts)).toString(36)}`;
}
