import type { IterableReadableStream } from "@langchain/core/utils/stream";
import type { StreamMode, StreamOutputMap } from "@langchain/langgraph/web";
import type { Graph } from "../../pregel/index.js";

// A graph's `stream` is generic in its options, and that is lost on a method which takes other arguments.

export type Output<G extends Graph> = Awaited<ReturnType<G["invoke"]>>;

type Update<G extends Graph> = Awaited<ReturnType<G["stream"]>> extends AsyncIterable<infer Chunk> ? Chunk : never;

type Payload<G extends Graph, Mode extends StreamMode> = Mode extends "values"
  ? Output<G>
  : Mode extends "updates"
    ? Update<G>
    : StreamOutputMap<Mode, false, unknown, Output<G>, string, unknown, unknown, undefined>;

type Labelled<G extends Graph, Mode, Prefix extends unknown[]> = Mode extends StreamMode
  ? [...Prefix, Mode, Payload<G, Mode>]
  : never;

type Chunk<G extends Graph, Mode, Subgraphs> = Mode extends StreamMode
  ? Subgraphs extends true
    ? [string[], Payload<G, Mode>]
    : Payload<G, Mode>
  : Mode extends (infer Each)[]
    ? Labelled<G, Each, Subgraphs extends true ? [string[]] : []>
    : never;

/** Takes `Args`, the options of the graph's `stream`, which decide the type of the chunks, and `Rest`. */
export type StreamMethod<G extends Graph, Args extends unknown[] = [], Rest extends unknown[] = []> = <
  Mode extends StreamMode | StreamMode[] = "updates",
  Subgraphs extends boolean = false,
  Encoding extends "text/event-stream" | undefined = undefined,
>(
  ...args: [
    ...Args,
    config?: Parameters<G["stream"]>[1] & { streamMode?: Mode; subgraphs?: Subgraphs; encoding?: Encoding },
    ...Rest,
  ]
) => Promise<IterableReadableStream<Encoding extends string ? Uint8Array : Chunk<G, Mode, Subgraphs>>>;
