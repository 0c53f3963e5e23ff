import { type PlainRequest, withText } from "../link/exchange.js";
import { Final, isEventStream, lastingStream, type Source } from "../link/lasting.js";
import { isEndless } from "../link/socket.js";
import { HeadersError, type Transport, within } from "./transports.js";

async function* framesOf(items: AsyncIterable<Response | string>): AsyncGenerator<string> {
  for await (const item of items) {
    if (typeof item === "string") yield item;
    else if (!isEventStream(item))
      throw new TypeError(`The stream was refused with ${item.status}. ${await item.text()}`);
  }
}

/**
 * Opens a stream, and then goes on with it at the `Location` that the server has given. A stream of protocol v2 has none:
 * it replays the last run, and its client skips what it has.
 */
function sourceOf(send: Transport, apiUrl: string, request: PlainRequest, openFirst: Source["open"]): Source {
  let again: PlainRequest | undefined;
  const open: Source["open"] = async (lastId, signal) => {
    if (again) {
      const position = lastId !== undefined && again.method === "GET" && { "last-event-id": lastId };
      return send({ ...again, headers: { ...again.headers, ...position } }, signal);
    }
    const response = await openFirst(lastId, signal);
    if (!isEventStream(response)) return response;
    const location = response.headers.get("location");
    // A rejoin of a run has its modes in its own address.
    const isKept = !location || (request.method === "GET" && !isEndless(request));
    again = isKept ? request : { ...request, url: apiUrl + location, method: "GET", body: undefined };
    return response;
  };
  return {
    isEndless: isEndless(request),
    // A token that cannot be fetched just now is an outage. Any other failure to give headers is the application's.
    open: (lastId, signal) =>
      open(lastId, signal).catch((error: unknown) => {
        throw error instanceof HeadersError && !(error.cause instanceof TypeError)
          ? new Final("", { cause: error })
          : error;
      }),
  };
}

async function lastingResponse(source: Source, signal: AbortSignal): Promise<Response> {
  const left = within(signal);
  const items = lastingStream(source, left.signal);
  const response = (await items.next()).value as Response;
  if (isEventStream(response)) return withText(response, framesOf(items), left.abort);
  await items.return(undefined);
  return response;
}

/** Keeps an event stream open for its reader through any outage. A request that starts a run is never sent twice. */
export function withReconnects(send: Transport, apiUrl: string): Transport {
  return async (request, signal) => {
    if (isEndless(request))
      return lastingResponse(
        sourceOf(send, apiUrl, request, (_, own) => send(request, own)),
        signal,
      );
    const first = within(signal);
    const response = await send(request, first.signal);
    if (!isEventStream(response) || !response.headers.has("location")) return response;
    const openFirst: Source["open"] = async (_, own) => (own.addEventListener("abort", first.abort), response);
    return lastingResponse(sourceOf(send, apiUrl, request, openFirst), signal);
  };
}
