import { isEndless, MAX_SOCKET_URL, STREAM_PROTOCOL } from "../../link/socket.js";
import { refuseForeignSocket } from "../http/body.js";
import { HttpError } from "../http/errors.js";
import type { Host } from "./host.js";
import { type Attachment, Session, type Socket } from "./session.js";

/** The sockets of one object. */
export class Sockets {
  readonly #host: Host;
  readonly #sessions = new WeakMap<Socket, Session>();

  constructor(host: Host) {
    this.#host = host;
  }

  /** Throws unless a socket may be opened by this request. It gives the socket's attachment and its subprotocol. */
  admit(request: Request, user: unknown, isOwn: boolean): [Attachment, protocol: string | undefined] {
    const { url, headers } = request;
    if (!isOwn) refuseForeignSocket(request, this.#host.context.settings);
    if (url.length > MAX_SOCKET_URL) throw new HttpError(414, "limit_exceeded", "The address of a socket is too long.");
    const isPlain = headers.get("sec-websocket-protocol") === STREAM_PROTOCOL;
    const isKnown = isPlain
      ? ["GET", "POST"].some((method) => isEndless({ method, url }))
      : isEndless({ method: "POST", url }) && new URL(url).pathname.endsWith("/events");
    if (!isKnown) throw new HttpError(404, "unsupported", "This server has no socket at this address.");
    return isPlain ? [{ url, user }, STREAM_PROTOCOL] : [{ url, user, subscriptions: {} }, undefined];
  }

  /**
   * Call it before anything else happens in an object that has woken, so that no stream misses a change. What is due is
   * left to the alarm, since the streams would take a run that began now for one that their clients have had.
   */
  resume(sockets: readonly Socket[]): Promise<void> {
    return this.#host.context.engine.passively(async () => {
      for (const session of sockets.map((socket) => this.sessionOf(socket)))
        if (session.attachment.request) await session.follow(true);
    });
  }

  sessionOf(socket: Socket): Session {
    const session = this.#sessions.get(socket) ?? new Session(this.#host, socket);
    this.#sessions.set(socket, session);
    return session;
  }
}
