import { invalidArgument } from "../../src/base/errors.js";
import {
  fetchOver,
  isEndless,
  MAX_SOCKET_BODY,
  MAX_SOCKET_URL,
  SOCKET_HEADERS,
  STREAM_PROTOCOL,
} from "../../src/link/socket.js";
import { errorResponse, readText, userIn } from "../../src/server/hosting/index.js";
import { withHandover } from "./handover.js";

/** An object that holds an event stream cannot hibernate. So the Worker holds it, and feeds it from a socket. */
async function bridge(object: Pick<Fetcher, "fetch">, request: Request, user: unknown): Promise<Response> {
  const { url, method, signal } = request;
  let body: string | undefined;
  try {
    body = method === "POST" ? await readText(request, MAX_SOCKET_BODY) : undefined;
  } catch (error) {
    return errorResponse(error, console.error);
  }
  const headers = new Headers(request.headers);
  headers.set("upgrade", "websocket");
  headers.set("sec-websocket-protocol", STREAM_PROTOCOL);
  for (const name of ["content-length", "transfer-encoding"]) headers.delete(name);
  const response = await object.fetch(new Request(url, withHandover({ headers }, { user, isBridge: true }, request)));
  const socket = response.webSocket;
  if (!socket) return response;
  socket.accept();
  const needed = [...request.headers].filter(([name]) => SOCKET_HEADERS.includes(name));
  return fetchOver(socket, { url, method, headers: Object.fromEntries(needed), body }, signal);
}

/**
 * Passes a request from a Worker to an {@link AgentObject}, with the `user` that the Worker has found to be calling.
 *
 * @example
 * return forward(env.CHATS.getByName(user.id), request, { user });
 */
export async function forward(
  object: Pick<Fetcher, "fetch">,
  request: Request,
  options?: { readonly user?: unknown },
): Promise<Response> {
  if (typeof object?.fetch !== "function" || !(request instanceof Request))
    throw invalidArgument("forward takes an object's stub, such as env.CHATS.getByName(id), and a request.");
  const user = userIn([options], "forward");
  const fits = Number(request.headers.get("content-length")) <= MAX_SOCKET_BODY && request.url.length <= MAX_SOCKET_URL;
  if (isEndless(request) && fits && !request.headers.has("upgrade")) return bridge(object, request, user);
  return object.fetch(new Request(request, withHandover({}, { user }, request)));
}
