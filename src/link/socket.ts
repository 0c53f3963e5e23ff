import { KNOWN_HEADER } from "./differences.js";
import { type PlainRequest, receiveResponse } from "./exchange.js";

// A stream that outlasts runs can be read over a socket to its own address, since a socket lets an object hibernate.

export const STREAM_PROTOCOL = "edge-stream";
/** Comments keep proxies from closing a quiet stream, and let a client notice a dead connection. */
export const HEARTBEAT = ": heartbeat\n\n";
export const HEARTBEAT_MS = 5000;
/** The platform answers it with a heartbeat, and does not wake the object. */
export const PING = "ping";
export const COMPLETE = 1000;
/** A hibernating socket has little room to keep its request in. */
export const MAX_SOCKET_BODY = 4096;
export const MAX_SOCKET_URL = 1024;
/** The only headers that such a stream needs. No credential is among them. */
export const SOCKET_HEADERS: readonly string[] = ["accept", "content-type", "last-event-id", "origin", KNOWN_HEADER];

const MAX_UNANSWERED_PINGS = 4;
const CLOSING = 2;

/** The part of an open WebSocket that browsers and Workers have in common. */
export interface OpenSocket {
  readonly readyState: number;
  send(message: string): void;
  close(code?: number): void;
  addEventListener(type: "message" | "close" | "error", listener: (event: object) => void): void;
}

/** Whether a request is for a stream that no run's end closes: a thread's events, or the notices of the list or a hub. */
export function isEndless({ method, url }: Pick<PlainRequest, "method" | "url">): boolean {
  const path =
    method === "POST"
      ? /\/threads\/([^/]+\/stream\/events|changes)$/
      : /\/threads\/[^/]+\/stream$|(?<!\/(threads|assistants))\/sync$/;
  return (method === "POST" || method === "GET") && path.test(new URL(url).pathname);
}

export function fetchOver(socket: OpenSocket, request: PlainRequest, signal: AbortSignal): Promise<Response> {
  if (signal.aborted) socket.close(COMPLETE);
  return receiveResponse(({ hear, end }) => {
    let pings: number | undefined;
    const lost = (): void => end(new TypeError("The socket was lost."));
    const timer = setInterval(() => {
      // A heartbeat must not come before the head.
      if (pings === undefined) return;
      // A socket may be closing long before it says so, and a browser logs an error for each message then.
      if (++pings > MAX_UNANSWERED_PINGS || socket.readyState >= CLOSING) lost();
      else socket.send(PING);
    }, HEARTBEAT_MS);
    socket.addEventListener("message", (event) => ((pings = 0), hear((event as { data: string }).data)));
    socket.addEventListener("close", (event) => ((event as { code: number }).code === COMPLETE ? end() : lost()));
    socket.addEventListener("error", lost);
    socket.send(JSON.stringify(request));
    return () => {
      clearInterval(timer);
      socket.close(COMPLETE);
    };
  }, signal);
}

/** Resolves to `undefined` where no socket can be opened, or where the request has a header that a socket cannot send. */
export async function fetchBySocket(request: PlainRequest, signal: AbortSignal): Promise<Response | undefined> {
  const { url, headers, body = "" } = request;
  const fits = Object.keys(headers).every((name) => SOCKET_HEADERS.includes(name)) && body.length <= MAX_SOCKET_BODY;
  if (!fits || request.credentials === "omit" || typeof WebSocket === "undefined") return undefined;
  const socket = new WebSocket(url.replace(/^http/, "ws"), STREAM_PROTOCOL);
  const giveUp = (): void => socket.close();
  const timer = setTimeout(giveUp, HEARTBEAT_MS);
  signal.addEventListener("abort", giveUp);
  const isOpen = await new Promise<boolean>((resolve) => {
    for (const type of ["open", "error", "close"] as const)
      socket.addEventListener(type, () => resolve(type === "open"));
  });
  clearTimeout(timer);
  signal.removeEventListener("abort", giveUp);
  return isOpen ? fetchOver(socket, request, signal) : undefined;
}
