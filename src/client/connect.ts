import { optionsOf } from "../base/arguments.js";
import { invalidArgument, messageOf } from "../base/errors.js";
import { absoluteUrl, type Connection, connectionWith, privateAddress } from "../link/connection.js";
import { KNOWN_HEADER } from "../link/differences.js";
import { type PlainRequest, textOf, withText } from "../link/exchange.js";
import { isEventStream } from "../link/lasting.js";
import type { MessageTarget } from "../link/port.js";
import { Pieces } from "./pieces.js";
import { withReconnects } from "./reconnects.js";
import { byFetch, byNetwork, byWorker, HeadersError, type Transport, within } from "./transports.js";

/** How many threads a connection remembers, and how many characters of each. */
const MAX_THREADS = 8;
const MAX_REMEMBERED = 64 * 1024 * 1024;

export interface ConnectOptions {
  /** Sent with every request. A function is called for each, so that it can renew a token. */
  readonly headers?:
    | Record<string, string>
    | (() => Record<string, string> | Promise<Record<string, string>>)
    | undefined;
  /** Is given every request. Without it, they go by the global `fetch` and by sockets. */
  readonly fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

function withHeaders(send: Transport, given: ConnectOptions["headers"]): Transport {
  return async (request, signal) => {
    let own: Headers;
    try {
      own = new Headers(typeof given === "function" ? await given() : given);
    } catch (cause) {
      throw new HeadersError(`The headers of connect could not be made. ${messageOf(cause)}`, { cause });
    }
    return send({ ...request, headers: { ...request.headers, ...Object.fromEntries(own) } }, signal);
  };
}

/** Tells the server what it can leave out, and fills that in again. */
function withDifferences(send: Transport): Transport {
  const threads = new Map<string, Pieces>();
  return async (request, signal) => {
    const thread = /\/threads\/([^/?]+)/.exec(request.url)?.[1] ?? "";
    const kept = threads.get(thread);
    const pieces = kept && kept.size <= MAX_REMEMBERED ? kept : new Pieces();
    threads.delete(thread);
    threads.set(thread, pieces);
    if (threads.size > MAX_THREADS) threads.delete(threads.keys().next().value as string);
    const left = within(signal);
    const response = await send(
      { ...request, headers: { ...request.headers, [KNOWN_HEADER]: pieces.known } },
      left.signal,
    );
    const isOurs =
      isEventStream(response) || (response.ok && response.headers.get("content-type") === "application/json");
    return isOurs && response.body ? withText(response, pieces.fill(textOf(response)), left.abort) : response;
  };
}

function addressOf(given: unknown): string {
  try {
    const { href } = absoluteUrl(given instanceof URL || typeof given === "string" ? given : "none:");
    if (/^https?:[^?#]*$/.test(href)) return href.replace(/\/$/, "");
  } catch {}
  throw invalidArgument('connect needs an address with no query, such as "https://example.com/api", or a Web Worker.');
}

/**
 * A connection to an `agentServer`, at an address or in a Web Worker. Clients get the same responses as without it, but only
 * differences travel, and streams outlast any outage. It does no I/O until it is used.
 *
 * @example
 * const connection = connect("/api");
 * const chat = useStream({ assistantId: "agent", threadId, ...connection });
 */
export function connect(server: string | URL | MessageTarget, options: ConnectOptions = {}): Connection {
  const { headers, fetch } = optionsOf(options, "connect", { headers: true, fetch: true });
  const worker = "postMessage" in Object(server) ? (server as MessageTarget) : undefined;
  if (fetch != null && (typeof fetch !== "function" || worker))
    throw invalidArgument("fetch must be a function, and needs an address.");
  if (headers != null && !["function", "object"].includes(typeof headers))
    throw invalidArgument("headers must be an object, or a function that gives one.");
  const apiUrl = worker ? privateAddress() : addressOf(server);
  const transport = worker ? byWorker(worker, apiUrl) : fetch ? byFetch(fetch) : byNetwork(apiUrl);
  const direct = withDifferences(withHeaders(transport, headers ?? undefined));
  // A worker has no outages, and what it has not answered it never will.
  const send = worker ? direct : withReconnects(direct, apiUrl);
  return connectionWith(apiUrl, async (input, init) => {
    const request = new Request(input, init);
    const { url, method } = request;
    const plain = {
      url,
      method,
      headers: Object.fromEntries(request.headers),
      body: (await request.text()) || undefined,
    };
    const { credentials } = (init ?? {}) as Pick<PlainRequest, "credentials">;
    // The signal of a Request stops following its source once that Request is collected.
    return send(
      { ...plain, ...(credentials && { credentials }) },
      init?.signal ?? (input instanceof Request ? input : request).signal,
    );
  });
}
