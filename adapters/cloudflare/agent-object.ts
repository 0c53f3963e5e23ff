import { DurableObject } from "cloudflare:workers";
import { HEARTBEAT, PING, COMPLETE } from "../../src/link/socket.js";
import { errorResponse, Host, Sockets } from "../../src/server/hosting/index.js";
import type { AgentServer, AgentServerOptions, Graph } from "../../src/server/index.js";
import {
  DurableObjectSaver,
  type DurableObjectSaverOptions,
  type RecoveryAlarm,
  recoveryAlarm,
} from "../durable-object/index.js";
import { handoverOf } from "./handover.js";

/** Tells our sockets from the application's own. */
const TAG = "langgraph-checkpoint-edge";

/** The options of `agentServer`, and those of the object's saver and sync hub. */
export interface AgentObjectOptions<User = unknown> extends AgentServerOptions<User> {
  /** Whether to serve a sync hub. Default: yes, unless there is `authorize` or a private field, since a device gets everything. */
  readonly sync?: boolean | undefined;
  readonly saver?: DurableObjectSaverOptions | undefined;
}

interface Parts {
  readonly saver: DurableObjectSaver;
  readonly host: Host;
  readonly sockets: Sockets;
  readonly recovery: RecoveryAlarm;
}

/**
 * A Durable Object that serves graphs on its own storage, with a sync hub, long-term memory and recovery. It hibernates
 * while its clients are idle. Pass it requests with {@link forward}.
 *
 * @example
 * export class Chats extends AgentObject<Env> {
 *   graphs(saver: DurableObjectSaver) {
 *     return { agent: builder.compile({ checkpointer: saver }) };
 *   }
 *   options = { basePath: "/api" };
 * }
 */
export abstract class AgentObject<Env = unknown, User = unknown> extends DurableObject<Env> {
  declare readonly options?: AgentObjectOptions<User> | undefined;
  #made: Parts | undefined;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair(PING, HEARTBEAT));
    void ctx.blockConcurrencyWhile(async () => {
      // A subclass sets its fields after this constructor has returned.
      await Promise.resolve();
      await this.#parts.sockets.resume(ctx.getWebSockets(TAG));
    });
  }

  /** The graphs to serve, by name, each compiled with this saver. Those without a store get an `EdgeStore` on it. */
  abstract graphs(saver: DurableObjectSaver): Readonly<Record<string, Graph>>;

  get saver(): DurableObjectSaver {
    return this.#parts.saver;
  }

  get server(): AgentServer<User> {
    return this.#parts.host.server;
  }

  /** Shares the object's alarm with the application. */
  get recovery(): RecoveryAlarm {
    return this.#parts.recovery;
  }

  override async fetch(request: Request): Promise<Response> {
    const { host, sockets } = this.#parts;
    const { user, isBridge = false } = handoverOf(request);
    if (request.headers.get("upgrade")?.toLowerCase() !== "websocket") return host.fetch(request, user);
    try {
      const [attachment, protocol] = sockets.admit(request, user, isBridge);
      const { 0: client, 1: socket } = new WebSocketPair();
      this.ctx.acceptWebSocket(socket, [TAG]);
      socket.serializeAttachment(attachment);
      const headers = protocol ? { "sec-websocket-protocol": protocol } : undefined;
      return new Response(null, { status: 101, webSocket: client, headers });
    } catch (error) {
      return errorResponse(error, host.context.settings.onError);
    }
  }

  override alarm(info?: AlarmInvocationInfo): Promise<void> {
    return this.recovery.alarm(info);
  }

  override async webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): Promise<void> {
    if (this.#isOurs(socket)) await this.#parts.sockets.sessionOf(socket).receive(message);
  }

  override async webSocketClose(
    socket: WebSocket,
    _code?: number,
    _reason?: string,
    _wasClean?: boolean,
  ): Promise<void> {
    if (this.#isOurs(socket)) this.#parts.sockets.sessionOf(socket).close(COMPLETE);
  }

  override async webSocketError(socket: WebSocket, _error?: unknown): Promise<void> {
    if (this.#isOurs(socket)) this.#parts.sockets.sessionOf(socket).stop();
  }

  #isOurs(socket: WebSocket): boolean {
    return this.ctx.getTags(socket).includes(TAG);
  }

  get #parts(): Parts {
    if (this.#made) return this.#made;
    const { saver: saverOptions, ...options } = (this.options ?? {}) as AgentObjectOptions;
    const saver = new DurableObjectSaver(this.ctx.storage, saverOptions);
    const host = new Host(saver, this.graphs(saver), options);
    return (this.#made = {
      saver,
      host,
      sockets: new Sockets(host),
      recovery: recoveryAlarm(saver, host.server.recover),
    });
  }
}
