import type { RunnableConfig } from "@langchain/core/runnables";
import { IterableReadableStream } from "@langchain/core/utils/stream";
import { callbackEventFormat, eventFrame, protocolFormat, runStreamOf, type StreamFormat } from "../../engine/index.js";
import type { Compiled, Graph } from "../../pregel/index.js";
import type { RunStream } from "../calls.js";

export interface EventOptions extends RunnableConfig {
  readonly version?: string;
  readonly encoding?: string;
  readonly transformers?: Compiled["streamTransformers"];
}

/** Starts a run that streams in a format. */
export type OpenStream = (format: StreamFormat, config: RunnableConfig) => RunStream;

/** The graph's `streamEvents`. As there, versions 1 and 2 return a stream, and version 3 a promise. */
export function streamEvents(
  graph: Graph,
  open: OpenStream,
  options: EventOptions,
  filters: object | undefined,
): unknown {
  return options.version === "v3"
    ? streamProtocolEvents(graph, open, options)
    : open(callbackEventFormat(graph, filters), options).chunks;
}

/** One `GraphRunStream` spans all attempts of the run, so its projections and `output` outlast a retry. */
async function streamProtocolEvents(graph: Graph, open: OpenStream, options: EventOptions): Promise<unknown> {
  const { transformers, encoding, ...config } = options;
  const { chunks, started, abort } = open(protocolFormat(graph), config);
  await started;
  const run = runStreamOf(graph, chunks, transformers, abort);
  if (encoding !== "text/event-stream") return run;

  let cancelled = false;
  return new IterableReadableStream<Uint8Array>({
    async start(controller: ReadableStreamDefaultController<Uint8Array>) {
      const send = (event: string, data: unknown): void => {
        if (!cancelled) controller.enqueue(eventFrame(event, data));
      };
      try {
        for await (const { method, params } of run) send([method, ...params.namespace].join("|"), params.data ?? {});
      } catch (error) {
        send("error", { message: String(error) });
      }
      if (!cancelled) controller.close();
    },
    cancel(reason: unknown) {
      cancelled = true;
      abort.abort(reason);
    },
  });
}
