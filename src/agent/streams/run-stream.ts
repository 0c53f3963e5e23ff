import { createGraphRunStream, type GraphRunStream, type StreamTransformer } from "@langchain/langgraph/web";
import { type Graph, pregelOf } from "../graph.js";

/** An early `createAgent` leaves the `output` of a failed or stopped call unhandled, which ends a Node process. */
async function ignoreToolOutputs(run: object): Promise<void> {
  const { toolCalls = [] } = run as { toolCalls?: AsyncIterable<{ output?: Promise<unknown> }> };
  for await (const { output } of toolCalls) output?.catch(() => {});
}

/** Version 3 of `streamEvents` over the chunks of `protocolFormat`, with the graph's transformers and any others. */
export function runStreamOf(
  graph: Graph,
  chunks: AsyncIterable<unknown>,
  transformers: readonly (() => StreamTransformer<never>)[] = [],
  abort?: AbortController,
): GraphRunStream {
  const all = [...(pregelOf(graph).streamTransformers ?? []), ...transformers];
  const run = createGraphRunStream(chunks as never, all, abort) as GraphRunStream;
  ignoreToolOutputs(run).catch(() => {});
  return run;
}
