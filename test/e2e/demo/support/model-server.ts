import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

/** What the next request gets. A promise among the words holds the stream until it resolves. */
export type Reply =
  | { words: (string | Promise<unknown>)[] }
  | { calls: { name: string; args: object | string }[] }
  | { status: number; message: string };

export interface ModelRequest {
  authorization: string | undefined;
  model: string;
  messages: { role: string; content: string; tool_call_id?: string }[];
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
  readonly #server = createServer((request, response) => void this.#respond(request, response));

  async listen(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.baseUrl = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/v1`;
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Access-Control-Allow-Headers", request.headers["access-control-request-headers"] ?? "*");
    if (request.method === "OPTIONS") return void response.writeHead(204).end();
    if (request.url !== "/v1/chat/completions") return void response.writeHead(404).end();

    this.requests.push({ ...((await json(request)) as ModelRequest), authorization: request.headers.authorization });
    const reply = this.replies.shift() ?? { status: 400, message: "The test has no reply for this request." };
    if ("status" in reply) {
      response.writeHead(reply.status, { "Content-Type": "application/json" });
      return void response.end(JSON.stringify({ error: { message: reply.message } }));
    }

    const id = `reply-${++this.#count}`;
    const send = (delta: object, finish_reason: string | null = null) => {
      const chunk = { id, object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }] };
      response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    };
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    send({ role: "assistant", content: "" });
    for (const word of "words" in reply ? reply.words : []) {
      if (typeof word === "string") send({ content: word });
      else await word;
    }
    for (const [index, { name, args }] of ("calls" in reply ? reply.calls : []).entries()) {
      // As from a real model, the arguments come in pieces.
      const text = typeof args === "string" ? args : JSON.stringify(args);
      const first = { name, arguments: text.slice(0, 5) };
      send({ tool_calls: [{ index, id: `${id}-${index}`, type: "function", function: first }] });
      send({ tool_calls: [{ index, function: { arguments: text.slice(5) } }] });
    }
    send({}, "calls" in reply ? "tool_calls" : "stop");
    response.end("data: [DONE]\n\n");
  }
}
