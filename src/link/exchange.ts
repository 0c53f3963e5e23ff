// A request and its response as messages, on a socket or a message port: the request, the response's head, and its text.

/** The bytes that may wait for a slow reader. Messages cannot be held back, so beyond this the response fails. */
const MAX_UNREAD_BYTES = 64 * 1024 * 1024;
const WITHOUT_BODY = [204, 205, 304];

export interface PlainRequest {
  readonly url: string;
  readonly method: string;
  /** By their names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | undefined;
  readonly credentials?: "omit" | "same-origin" | "include";
}

/** The end of a channel that is given a response. */
export interface Receiver {
  readonly hear: (message: string) => void;
  /** Without an error, the response is complete. */
  readonly end: (error?: unknown) => void;
}

export function requestFrom({ url, method, headers, body }: PlainRequest, signal: AbortSignal): Request {
  return new Request(url, { method, headers, body, signal });
}

/** Cancels the body if its reader leaves early. */
export async function* textOf({ body }: Response): AsyncGenerator<string> {
  if (!body) return;
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  const decoder = new TextDecoder();
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read())
      yield decoder.decode(part.value, { stream: true });
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** A copy of a response with another text. `onCancel` must end a read of the source that is under way. */
export function withText(
  { status, statusText, headers }: Response,
  text: AsyncIterator<string>,
  onCancel: () => void,
): Response {
  const encoder = new TextEncoder();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await text.next();
      if (next.done) controller.close();
      else controller.enqueue(encoder.encode(next.value));
    },
    cancel: onCancel,
  });
  const copy = new Response(body, { status, statusText, headers });
  copy.headers.delete("content-length");
  return copy;
}

export async function sendResponse(response: Response, send: (message: string) => void): Promise<void> {
  send(JSON.stringify({ status: response.status, headers: [...response.headers] }));
  for await (const text of textOf(response)) send(text);
}

/** `open` sends the request, and returns the function that closes its channel. */
export function receiveResponse(open: (receiver: Receiver) => () => void, signal: AbortSignal): Promise<Response> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const encoder = new TextEncoder();
    let body: ReadableStreamDefaultController<Uint8Array> | undefined;
    let isOver = false;
    const abort = (): void => end(signal.reason);
    const release = (): void => {
      isOver = true;
      signal.removeEventListener("abort", abort);
      close();
    };
    const end = (error?: unknown): void => {
      if (isOver) return;
      release();
      reject(error ?? new TypeError("The server has not answered."));
      if (error === undefined) body?.close();
      else body?.error(error);
    };
    const hear = (message: string): void => {
      if (isOver) return;
      if (body && (body.desiredSize ?? 0) < 0) return end(new TypeError("The response is not being read."));
      if (body) return body.enqueue(encoder.encode(message));
      const head = JSON.parse(message) as { status: number; headers: [string, string][] };
      const stream = new ReadableStream<Uint8Array>(
        { start: (controller) => void (body = controller), cancel: release },
        { highWaterMark: MAX_UNREAD_BYTES, size: (bytes) => bytes.length },
      );
      resolve(new Response(WITHOUT_BODY.includes(head.status) ? null : stream, head));
    };
    const close = open({ hear, end });
    signal.addEventListener("abort", abort);
  });
}
