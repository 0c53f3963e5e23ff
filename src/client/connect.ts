import { optionsOf } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import { absoluteUrl, type Connection, connectionWith, privateAddress } from "../link/connection.js";
import { KNOWN_HEADER } from "../link/differences.js";
import { type PlainRequest, textOf, withText } from "../link/exchange.js";
import { isEventStream, lastingStream, type Source } from "../link/lasting.js";
import type { MessageTarget } from "../link/port.js";
import { isEndless } from "../link/socket.js";
import { Pieces } from "./pieces.js";
import { byFetch, byNetwork, byWorker, type Fetch, type Transport } from "./transports.js";

/** How many threads a connection remembers, and how many characters of each. */
const MAX_THREADS = 8;
const MAX_REMEMBERED = 64 * 1024 * 1024;

type HeaderFields = Record<string, string>;

export interface ConnectOptions {
  /** Sent with every request. A function is called for each, so that it can renew a token. */
  readonly headers?: HeaderFields | (() => HeaderFields | Promise<HeaderFields>) | undefined;
  /** Is given every request. Without it, they go by the global `fetch` and by sockets. */
  readonly fetch?: Fetch | undefined;
}

/** A controller that also aborts with `outer`. */
function within(outer: AbortSignal): AbortController {
  const own = new AbortController();
  if (outer.aborted) own.abort(outer.reason);
  outer.addEventListener("abort", () => own.abort(outer.reason), { signal: own.signal });
  return own;
}

function withHeaders(send: Transport, given: ConnectOptions["headers"]): Transport {
  return async (request, signal) => {
    const own = new Headers(typeof given === "function" ? await given() : given);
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
    return isOurs && response.body ? withText(response, pieces.fill(textOf(response)), () => left.abort()) : response;
  };
}

async function* framesOf(items: AsyncIterable<Response | string>): AsyncGenerator<string> {
  for await (const item of items) {
    if (typeof item === "string") yield item;
    else if (!isEventStream(item))
      throw new TypeError(`The stream was refused with ${item.status}. ${await item.text()}`);
  }
}

/** The request that goes on with a stream. Protocol v2 replays the last run, and its client skips what it has. */
function againOf(request: PlainRequest, lastId: string | undefined): PlainRequest {
  return lastId === undefined || request.method !== "GET"
    ? request
    : { ...request, headers: { ...request.headers, "last-event-id": lastId } };
}

/** Keeps an event stream open for its reader through any outage. A request that starts a run is never sent twice. */
function withReconnects(send: Transport, apiUrl: string): Transport {
  return async (request, signal) => {
    const left = within(signal);
    let source: Source = { isEndless: true, open: (lastId, own) => send(againOf(request, lastId), own) };
    if (!isEndless(request)) {
      const first = within(left.signal);
      let unread: Response | undefined = await send(request, first.signal);
      const location = isEventStream(unread) && unread.headers.get("location");
      if (!location) return unread;
      const rejoin =
        request.method === "GET" ? request : { ...request, url: apiUrl + location, method: "GET", body: undefined };
      source = {
        isEndless: false,
        async open(lastId, own) {
          const response = unread;
          unread = undefined;
          own.addEventListener("abort", () => first.abort());
          return response ?? send(againOf(rejoin, lastId), own);
        },
      };
    }
    const items = lastingStream(source, left.signal);
    const response = (await items.next()).value as Response;
    if (isEventStream(response)) return withText(response, framesOf(items), () => left.abort());
    await items.return(undefined);
    return response;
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
    // The signal of a Request stops following its source once that Request is collected.
    return send(plain, init?.signal ?? (input instanceof Request ? input : request).signal);
  });
}
