import { OutOfQueries } from "../../engine/index.js";
import { HEARTBEAT, HEARTBEAT_MS } from "../../link/socket.js";
import { publicError } from "./errors.js";

/** One server-sent event. */
export interface Frame {
  readonly id?: string | undefined;
  readonly event?: string | undefined;
  readonly data: unknown;
}

export interface EventStreamOptions {
  readonly headers?: Record<string, string> | undefined;
  /** The server's `onError`. If the source throws, the stream ends with an `error` frame. */
  readonly onError: (error: unknown) => void;
  readonly json: (data: unknown) => string | Promise<string>;
  /** Whether a socket carries it, which has a heartbeat of its own. The response then holds no timer. */
  readonly isRelayed?: boolean;
  /** Is called with each heartbeat. If it rejects, the connection is broken off, so that the client opens another. */
  readonly check?: () => Promise<void>;
}

function frameText({ id, event }: Omit<Frame, "data">, json: string): string {
  // An event's name may hold a node's name, and a control character in that would start a field or be read as a mark.
  const field = (name: string, value: string | undefined): string =>
    value === undefined ? "" : `${name}: ${value.replace(/\p{Cc}/gu, encodeURIComponent)}\n`;
  return `${field("event", event)}data: ${json}\n${field("id", id)}\n`;
}

/** How the items of a long response are written. */
export interface BodyFormat<T> {
  readonly contentType: string;
  /** Text that the client skips. */
  readonly heartbeat: string;
  readonly text: (item: T) => string | Promise<string>;
  readonly errorText: (error: { error: string; message: string }) => string;
}

/**
 * Streams frames as fast as the client reads them, and a list of frames in one write. The source's signal aborts if the
 * client leaves before the end.
 */
export function eventStream(
  request: Request,
  source: (signal: AbortSignal) => AsyncIterable<Frame | readonly Frame[]>,
  options: EventStreamOptions,
): Response {
  return heldResponse(request, source, options, {
    contentType: "text/event-stream",
    heartbeat: HEARTBEAT,
    async text(frames) {
      let text = "";
      for (const frame of [frames].flat()) text += frameText(frame, await options.json(frame.data));
      return text;
    },
    errorText: (data) => frameText({ event: "error" }, JSON.stringify(data)),
  });
}

/** As `eventStream`, in any format. */
export function heldResponse<T>(
  request: Request,
  source: (signal: AbortSignal) => AsyncIterable<T>,
  { headers, onError, isRelayed, check }: EventStreamOptions,
  format: BodyFormat<T>,
): Response {
  const encoder = new TextEncoder();
  const left = new AbortController();
  const frames = source(left.signal)[Symbol.asyncIterator]();
  let heartbeat: ReturnType<typeof setInterval> | undefined;
  let ended = false;
  const end = (): void => {
    ended = true;
    clearInterval(heartbeat as never);
    frames.return?.().catch(() => {});
  };
  const leave = (): void => {
    if (ended) return;
    left.abort(request.signal.reason);
    end();
  };

  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      const abort = (): void => {
        leave();
        controller.error(request.signal.reason);
      };
      if (request.signal.aborted) abort();
      else request.signal.addEventListener("abort", abort);
    },
    async pull(controller) {
      const send = (text: string): void => controller.enqueue(encoder.encode(text));
      const beat = (): void => {
        if ((controller.desiredSize ?? 0) > 0) send(format.heartbeat);
        check?.().catch((error: unknown) => (leave(), controller.error(error)));
      };
      if (!isRelayed) heartbeat = setInterval(beat, HEARTBEAT_MS);
      try {
        const next = await frames.next();
        const text = next.done ? undefined : await format.text(next.value);
        if (ended) return;
        if (text !== undefined) return send(text);
      } catch (error) {
        if (ended) return;
        // A client takes a clean end for the end of its run, and rejoins only a stream that has broken off.
        if (error instanceof OutOfQueries) return (end(), controller.error(error));
        const { code, message } = publicError(error, onError);
        send(format.errorText({ error: code, message }));
      } finally {
        clearInterval(heartbeat as never);
      }
      end();
      controller.close();
    },
    cancel: leave,
  });
  return new Response(body, {
    headers: { "Content-Type": format.contentType, "Cache-Control": "no-store, no-transform", ...headers },
  });
}
