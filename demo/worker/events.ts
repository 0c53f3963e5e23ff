import type { Context } from "hono";
import { toRefusal } from "../chat/errors.js";

const EVENT_STREAM = "text/event-stream";

/**
 * Answers with server-sent events for as long as `work` lasts, and ends with `done` or `error`. If the visitor's
 * connection drops, the events go nowhere and `gone` aborts, but the work is not cut short.
 */
export function streamEvents(
  c: Context,
  work: (send: (event: object) => void, gone: AbortSignal) => Promise<void>,
): Response {
  const encoder = new TextEncoder();
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const gone = new AbortController();
  // Not awaited, so that a slow reader cannot hold up a run.
  const send = (event: object): void => {
    writer.write(encoder.encode(`data: ${JSON.stringify(event)}\n\n`)).catch(() => gone.abort());
  };
  const fail = (error: unknown): void => {
    const { reason, message } = toRefusal(error);
    send({ type: "error", reason, message });
  };
  c.executionCtx.waitUntil(
    work(send, gone.signal)
      .then(() => send({ type: "done" }), fail)
      .finally(() => void writer.close().catch(() => {})),
  );
  return c.body(readable, 200, { "Content-Type": EVENT_STREAM });
}

/** Passes on a Durable Object's response. If the object dies, its events just end, with no `done`. */
export function relay(response: Response): Response {
  if (!response.body || response.headers.get("Content-Type") !== EVENT_STREAM) {
    return new Response(response.body, response);
  }
  const { readable, writable } = new TransformStream();
  response.body
    .pipeTo(writable, { preventAbort: true })
    .catch(() => writable.close())
    .catch(() => {});
  return new Response(readable, response);
}
