import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

interface Streamed {
  /** A promise among the words holds the stream until it resolves. */
  words?: (string | Promise<unknown>)[];
  calls?: { name: string; args: object | string }[];
  /** The id of the completion, and of all its calls. By default each has its own. */
  id?: string;
  /** The finish reason. With `null` the stream just ends. */
  finish?: string | null;
  /** Deltas to send as they are. */
  deltas?: object[];
}

/** What the next request gets. With "hang", that is not even a header. */
export type Reply =
  Streamed | { status: number; message: string; headers?: Record<string, string> } | { html: string } | "hang";

export interface ModelRequest {
  authorization: string | undefined;
  model: string;
  messages: { role: string; content: string; tool_call_id?: string; tool_calls?: { id: string }[] }[];
  tools: { function: { name: string } }[];
}

/** A promise that resolves when the test says so. */
export function gate(): Promise<void> & { open(): void } {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

/** A stand-in for an OpenAI-compatible endpoint, which gives the replies that a test has lined up. */
export class ModelServer {
  requests: ModelRequest[] = [];
  replies: Reply[] = [];
  baseUrl = "";
  #count = 0;
  // It closes no idle connection, which workerd could be about to use.
  readonly #server = createServer(
    { keepAliveTimeout: 0 },
    (request, response) => void this.#respond(request, response),
  );

  async listen(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.baseUrl = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/v1`;
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.url?.startsWith("/no-cors/")) return void response.writeHead(204).end();
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Access-Control-Expose-Headers", "*");
    response.setHeader("Access-Control-Allow-Headers", request.headers["access-control-request-headers"] ?? "*");
    if (request.method === "OPTIONS") return void response.writeHead(204).end();
    if (request.url !== "/v1/chat/completions") return void response.writeHead(404).end("<h1>Not found</h1>");

    this.requests.push({ ...((await json(request)) as ModelRequest), authorization: request.headers.authorization });
    const reply = this.replies.shift() ?? { status: 400, message: "The test has no reply for this request." };
    if (reply === "hang") return;
    if ("html" in reply) return void response.writeHead(200, { "Content-Type": "text/html" }).end(reply.html);
    if ("status" in reply) {
      response.writeHead(reply.status, { "Content-Type": "application/json", ...reply.headers });
      return void response.end(JSON.stringify({ error: { message: reply.message } }));
    }

    const { id = `reply-${++this.#count}`, words = [], calls = [], finish = calls[0] ? "tool_calls" : "stop" } = reply;
    const send = (delta: object, finish_reason: string | null = null) => {
      const chunk = { id, object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }] };
      response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    };
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    send({ role: "assistant", content: "" });
    for (const delta of reply.deltas ?? []) send(delta);
    for (const word of words) {
      if (typeof word === "string") send({ content: word });
      else await word;
    }
    for (const [index, { name, args }] of calls.entries()) {
      // As from a real model, the arguments come in pieces.
      const text = typeof args === "string" ? args : JSON.stringify(args);
      const first = { name, arguments: text.slice(0, 5) };
      send({ tool_calls: [{ index, id: reply.id ?? `${id}-${index}`, type: "function", function: first }] });
      send({ tool_calls: [{ index, function: { arguments: text.slice(5) } }] });
    }
    if (finish === null) return void response.end();
    send({}, finish);
    response.end("data: [DONE]\n\n");
  }
}
