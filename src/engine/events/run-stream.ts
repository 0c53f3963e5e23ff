import { createGraphRunStream, type GraphRunStream, type StreamTransformer } from "@langchain/langgraph/web";
import { compiledOf, type Graph, ignoreToolOutputs } from "../../pregel/index.js";

/** Version 3 of `streamEvents` over the chunks of `protocolFormat`, with the graph's transformers and any others. */
export function runStreamOf(
  graph: Graph,
  chunks: AsyncIterable<unknown>,
  transformers: readonly (() => StreamTransformer<never>)[] = [],
  abort?: AbortController,
): GraphRunStream {
  const all = [...(compiledOf(graph).streamTransformers ?? []), ...transformers];
  const run = createGraphRunStream(chunks as never, all, abort) as GraphRunStream;
  ignoreToolOutputs(run).catch(() => {});
  return run;
}
