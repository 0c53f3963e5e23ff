import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { AIMessage } from "@langchain/core/messages";
import { mergeConfigs, type RunnableConfig } from "@langchain/core/runnables";
import { STREAM_EVENTS_V3_MODES } from "@langchain/langgraph/web";
import { messageOf } from "../../base/errors.js";
import { type Compiled, type Graph, outputKeysOf } from "../../pregel/index.js";

/** One of the ways to stream a graph. */
export interface StreamFormat {
  /** Calls the graph once. It must throw if the call fails. */
  open(input: never, config: RunnableConfig): AsyncIterable<unknown>;
  /** The last chunk of a stream whose run has failed, in a format that reports errors that way. */
  errorChunk?(error: unknown): unknown;
  /** The chunk in a form in which the words of a reply can be found, if it is encoded. */
  decode?(chunk: unknown): unknown;
}

const ERROR_FRAME = "event: error\n";
const MESSAGES_FRAME = "event: messages";
const DATA_LINE = "\ndata: ";

export function eventFrame(event: string, data: unknown): Uint8Array {
  return new TextEncoder().encode(`event: ${event}\ndata: ${JSON.stringify(data)}\n\n`);
}

export function chunkFormat(graph: Graph): StreamFormat {
  return {
    async *open(input, config) {
      yield* await graph.stream(input, config as never);
    },
  };
}

/** The chunks that `invoke` lists in any mode but `values`. */
export function invokeFormat(graph: Graph): StreamFormat {
  return {
    open(input, config) {
      const options = { ...config, outputKeys: outputKeysOf(graph, config), encoding: undefined };
      return chunkFormat(graph).open(input, options);
    },
  };
}

/** The payload of a frame in the `messages` mode, if it has a model's words. */
function messageOfFrame(frame: Uint8Array): unknown {
  if (new TextDecoder().decode(frame.subarray(0, MESSAGES_FRAME.length)) !== MESSAGES_FRAME) return undefined;
  const text = new TextDecoder().decode(frame);
  const [message, metadata] = JSON.parse(text.slice(text.indexOf(DATA_LINE) + DATA_LINE.length));
  const { type, id, content } = message ?? {};
  return [type === "ai" ? new AIMessage({ id, content }) : message, metadata];
}

/** With this encoding LangGraph turns an error into a last frame. Retry needs the error itself, so a callback gets it. */
export function eventStreamFormat(graph: Graph): StreamFormat {
  return {
    async *open(input, config) {
      let failure: unknown;
      const handler = BaseCallbackHandler.fromMethods({ handleChainError: (error) => void (failure = error) });
      handler.awaitHandlers = true;
      const { callbacks } = mergeConfigs({ callbacks: config.callbacks }, { callbacks: [handler] });
      for await (const frame of (await graph.stream(input, {
        ...config,
        callbacks,
      } as never)) as AsyncIterable<Uint8Array>) {
        if (new TextDecoder().decode(frame.subarray(0, ERROR_FRAME.length)) !== ERROR_FRAME) yield frame;
        else throw failure ?? new Error(new TextDecoder().decode(frame));
      }
    },
    decode: messageOfFrame,
    errorChunk: (error) =>
      eventFrame("error", { error: error instanceof Error ? error.name : "Error", message: messageOf(error) }),
  };
}

/** `streamEvents`, versions 1 and 2. It does the encoding: LangGraph would also apply that to its inner stream, and fail. */
export function callbackEventFormat(graph: Graph, filters: object | undefined): StreamFormat {
  const sources = new WeakMap<object, unknown>();
  return {
    decode: (chunk) => sources.get(chunk as object) ?? chunk,
    async *open(input, { encoding, ...config }: RunnableConfig & { encoding?: string }) {
      const events = (graph as Graph & Compiled).streamEvents(input, config, filters);
      if (encoding !== "text/event-stream") return yield* events;
      for await (const event of events) {
        const frame = eventFrame("data", event);
        sources.set(frame, event);
        yield frame;
      }
      yield new TextEncoder().encode("event: end\n\n");
    },
  };
}

/** A chunk of a graph's stream in several modes, with subgraphs. */
export type RawChunk = [namespace: string[], mode: string, payload: unknown];

/** The raw chunks that LangGraph builds version 3 of `streamEvents` from. */
export function protocolFormat(graph: Graph): StreamFormat {
  return {
    async *open(input, config) {
      const options = {
        ...config,
        version: "v3",
        streamMode: STREAM_EVENTS_V3_MODES,
        subgraphs: true,
        encoding: undefined,
      };
      const unfinished = new Map<unknown, RawChunk>();
      try {
        for await (const chunk of (await graph.stream(input, options as never)) as AsyncIterable<RawChunk>) {
          const [namespace, mode, payload] = chunk;
          const [data, metadata] = mode === "messages" ? (payload as [{ event?: string }, { run_id?: string }]) : [];
          if (data?.event === "message-start")
            unfinished.set(metadata?.run_id, [namespace, mode, [{ event: "message-finish" }, metadata]]);
          if (data?.event === "message-finish") unfinished.delete(metadata?.run_id);
          yield chunk;
        }
      } catch (error) {
        // A reader of a message that broke off would otherwise wait for it throughout the retry.
        if (!config.signal?.aborted) yield* unfinished.values();
        throw error;
      }
    },
  };
}
