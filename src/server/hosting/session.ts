import { z } from "zod/v4";
import { KNOWN_HEADER } from "../../link/differences.js";
import { type PlainRequest, requestFrom, sendResponse, textOf } from "../../link/exchange.js";
import { COMPLETE, isEndless, MAX_SOCKET_BODY, SOCKET_HEADERS } from "../../link/socket.js";
import { badRequest, HttpError, publicError } from "../http/errors.js";
import { parse } from "../http/schema.js";
import type { Filter } from "../protocol/filter.js";
import type { Relay } from "../router.js";
import type { Host } from "./host.js";
import { answerSocketCommand } from "./socket-commands.js";

// A socket carries one endless stream. While its object hibernates, only the socket's attachment is left of that stream.

/** Clients take a close code of 4000 plus an HTTP status for a refusal. */
const REFUSED = 4000;
const TRY_AGAIN = 1011;

export interface Socket {
  send(message: string): void;
  close(code: number, reason?: string): void;
  serializeAttachment(value: unknown): void;
  deserializeAttachment(): unknown;
}

export interface Attachment {
  readonly url: string;
  readonly user: unknown;
  /** Only a socket of the SDK has these, by their ids. Any other carries a response as it is. */
  readonly subscriptions?: Readonly<Record<string, Filter>> | undefined;
  /** The request that opens the stream again. */
  readonly request?: PlainRequest | undefined;
}

const requestSchema = z.object({
  method: z.string(),
  headers: z.record(z.string(), z.string().max(MAX_SOCKET_BODY)),
  body: z.string().max(MAX_SOCKET_BODY).optional(),
});

function jsonOf(message: string): unknown {
  try {
    return JSON.parse(message);
  } catch {
    throw new HttpError(400, "invalid_argument", "A message is not valid JSON.");
  }
}

/** The SDK's socket takes each event's JSON as a message. A chunk of our own stream holds whole frames. */
function eventsIn(frames: string): string[] {
  return frames.split("\n").flatMap((line) => (line.startsWith("data: ") ? line.slice("data: ".length) : []));
}

/** One socket, while its object is in memory. */
export class Session {
  readonly host: Host;
  readonly socket: Socket;
  #attachment: Attachment;
  #stream: AbortController | undefined;
  #turn = Promise.resolve();

  constructor(host: Host, socket: Socket) {
    this.host = host;
    this.socket = socket;
    this.#attachment = socket.deserializeAttachment() as Attachment;
  }

  get attachment(): Attachment {
    return this.#attachment;
  }

  attach(change: Partial<Attachment>): void {
    const attachment = { ...this.#attachment, ...change };
    this.socket.serializeAttachment(attachment);
    this.#attachment = attachment;
  }

  /** Messages are answered in order, so that a subscription is in place before the run that follows it. */
  receive(message: string | ArrayBuffer): Promise<void> {
    return (this.#turn = this.#turn.then(() => this.#answer(message)).catch((error: unknown) => this.#fail(error)));
  }

  /** Opens the stream, in place of any earlier one. It resolves once that stream would miss no change. */
  follow(isResumed: boolean): Promise<void> {
    this.stop();
    const { signal } = (this.#stream = new AbortController());
    return new Promise((resolve) => {
      const relay: Relay = {
        isResumed,
        filters: this.#attachment.subscriptions && (() => Object.values(this.#attachment.subscriptions ?? {})),
        onReady: (known) => {
          const request = this.#attachment.request as PlainRequest;
          if (known && known !== request.headers[KNOWN_HEADER])
            this.attach({ request: { ...request, headers: { ...request.headers, [KNOWN_HEADER]: known } } });
          resolve();
        },
      };
      this.#relay(relay, signal)
        .catch((error: unknown) => signal.aborted || this.#fail(error))
        .finally(resolve);
    });
  }

  stop(): void {
    this.#stream?.abort();
  }

  close(code: number, reason?: string): void {
    this.stop();
    // The client may have closed it first.
    try {
      this.socket.close(code, reason);
    } catch {}
  }

  /** A client that has gone is no fault of the server's. */
  readonly send = (message: string): void => {
    try {
      this.socket.send(message);
    } catch {
      this.close(TRY_AGAIN);
    }
  };

  async #answer(message: string | ArrayBuffer): Promise<void> {
    const { url, subscriptions, request } = this.#attachment;
    if (typeof message !== "string") throw badRequest("A message must be text.");
    if (message.length > this.host.context.settings.maxBodyBytes)
      throw new HttpError(413, "limit_exceeded", "A message is too large.");
    if (subscriptions) return answerSocketCommand(this, jsonOf(message), message);
    const { method, headers, body } = parse(requestSchema, jsonOf(message));
    if (request || !isEndless({ method, url })) throw badRequest("A socket carries one stream of a thread.");
    const kept = Object.entries(headers).filter(([name]) => SOCKET_HEADERS.includes(name));
    this.attach({ request: { url, method, headers: Object.fromEntries(kept), body } });
    await this.follow(false);
  }

  async #relay(relay: Relay, signal: AbortSignal): Promise<void> {
    const { user, subscriptions, request } = this.#attachment;
    const response = await this.host.fetch(requestFrom(request as PlainRequest, signal), user, relay);
    const needsHead = !subscriptions && !relay.isResumed;
    if (!needsHead && !response.ok) return this.close(REFUSED + response.status);
    if (needsHead) await sendResponse(response, this.send);
    else for await (const text of textOf(response)) (subscriptions ? eventsIn(text) : [text]).forEach(this.send);
    if (!signal.aborted) this.close(subscriptions ? TRY_AGAIN : COMPLETE);
  }

  #fail(error: unknown): void {
    const { status, code } = publicError(error, this.host.context.settings.onError);
    this.close(status < 500 ? REFUSED + status : TRY_AGAIN, code);
  }
}
