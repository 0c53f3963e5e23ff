import { Hono } from "hono";
import { cors } from "hono/cors";
import type { Graph } from "../pregel/index.js";
import { optionsOf, requireId, unlessEvent } from "../base/arguments.js";
import { now } from "../base/clock.js";
import { hasCode, invalidArgument, messageOf, quote } from "../base/errors.js";
import { allowanceOf, schedulerOf, type SendEventOptions, sharingQueries } from "../engine/index.js";
import type { Connection } from "../link/connection.js";
import { KNOWN_HEADER } from "../link/differences.js";
import { drain } from "../link/drain.js";
import { type PlainRequest, requestFrom } from "../link/exchange.js";
import { answerByPort, type PortMessage } from "../link/port.js";
import { clientOf, Requester, userIn } from "./access.js";
import { graphRoutes } from "./assistants/graphs.js";
import { assistantRoutes } from "./assistants/routes.js";
import { Audience } from "./audience/audience.js";
import { classicRoutes } from "./classic/index.js";
import { type ServerContext, serverContext } from "./context.js";
import { refuseCrossSite, requireJsonType } from "./http/body.js";
import { connectionTo } from "./http/connection.js";
import { errorResponse, HttpError } from "./http/errors.js";
import { type AgentServerOptions, settingsOf } from "./options.js";
import { protocolRoutes } from "./protocol/index.js";
import { type App, type Relay, routesOn } from "./router.js";
import { infoRoutes } from "./routes/info.js";
import { refusedRoutes } from "./routes/refused.js";
import { stateRoutes } from "./routes/state.js";
import { storeRoutes } from "./routes/store.js";
import { threadChangeRoutes } from "./routes/thread-changes.js";
import { threadRoutes } from "./routes/threads.js";
import { cronRoutes } from "./schedules/crons.js";
import { startDue, startThreadless } from "./schedules/firing.js";

export interface TickOptions {
  readonly serverFor?: ((scope: string) => Pick<AgentServer, "tick"> | Promise<Pick<AgentServer, "tick">>) | undefined;
}

/** LangGraph's HTTP API for some graphs. Its members need no `this`, so they can be passed around. */
export interface AgentServer<User = unknown> {
  /**
   * Answers a request. It authenticates nobody, so find out who is calling first, and pass that as `user`. That is JSON of
   * up to 4,096 characters, and is stored with each run that the request starts.
   */
  readonly fetch: (request: Request, options?: { readonly user?: User | undefined }) => Promise<Response>;
  /** Spread it into `useStream` or `new Client` to call this server with no network. */
  readonly connection: Connection;
  /** In a Web Worker, answers a page's `connect(worker)`: `addEventListener("message", server.onMessage)`. */
  readonly onMessage: (event: PortMessage) => void;
  /** Runs what has crashed, is queued or is due on a thread, and resolves when that has ended and `onRunEnd` has been told. */
  readonly recover: (threadId: string) => Promise<void>;
  /** Stores an event for `waitForEvent`, in a thread that exists. A run that waits for it goes on in the background. */
  readonly sendEvent: (threadId: string, name: string, payload?: unknown, options?: SendEventOptions) => Promise<void>;
  /**
   * Starts whatever is due, and resolves when that has ended or waits again. On a saver without a scope, it also ticks
   * `serverFor(scope)` for each scope that has something due.
   *
   * @example
   * await serverOn(env).tick({ serverFor: (scope) => serverOn(env, scope) });
   */
  readonly tick: (options?: TickOptions) => Promise<void>;
}

const storesOf = /* @__PURE__ */ new WeakMap<AgentServer["tick"], ServerContext["core"]["threads"]>();

const EXPOSED_HEADERS = ["Content-Location", "Location", "X-Pagination-Next", "X-Pagination-Total"];

export function routerOf(server: ServerContext, flags: object = {}): App {
  const { basePath, cors: allowed, onError } = server.settings;
  const app: App = new Hono().basePath(basePath) as never;
  if (allowed) {
    const origin = typeof allowed.origin === "string" ? allowed.origin : [...allowed.origin];
    app.use(cors({ origin, credentials: allowed.credentials, exposeHeaders: EXPOSED_HEADERS }));
  }
  app.use(async (c, next) => {
    if (c.req.method !== "GET") {
      if (c.req.header("content-type") !== undefined) requireJsonType(c.req.raw);
      else if (c.req.method === "POST") refuseCrossSite(c.req.raw, server.settings);
    }
    // Hono hands only instances of Error to onError.
    await next().catch((error: unknown) => (c.res = errorResponse(error, onError)));
  });
  app.onError((error, { env }) => {
    // A hook reads its thread even while it is prerendered, where the store cannot exist. A caller in this program is told
    // what is lacking, with a status that the SDK does not retry, so nothing needs to be logged.
    const isTold = !env.audience.isRemote && hasCode(error, "unavailable");
    return errorResponse(isTold ? new HttpError(409, "unavailable", messageOf(error)) : error, onError);
  });
  const route = routesOn(app);
  refusedRoutes(route);
  infoRoutes(route, flags);
  for (const add of [
    assistantRoutes,
    cronRoutes,
    graphRoutes,
    threadRoutes,
    threadChangeRoutes,
    stateRoutes,
    storeRoutes,
    classicRoutes,
    protocolRoutes,
  ])
    add(route, server);
  app.notFound(({ req }) => {
    const message = `This server does not support ${req.method} ${quote(req.path)}.`;
    return errorResponse(new HttpError(404, "unsupported", message), onError);
  });
  return app;
}

export type Handler = (request: Request, requester: Requester, relay?: Relay) => Promise<Response>;

/** A server, and the handler behind its `fetch`. `flags` tell clients what its host adds. */
export function serve(server: ServerContext, flags: object = {}): [AgentServer, Handler] {
  const { settings, engine, reports, privateFields, core } = server;
  const app = routerOf(server, flags);
  const scheduler = schedulerOf(core.threads);
  const sweep = (): void => {
    if (reports.isSweepDue) engine.host.serving?.keepAlive(reports.sweep());
  };
  const handlerFor = (kind: "local" | "remote"): Handler => {
    const plain = new Audience(kind, settings, privateFields, core.values);
    return async (request, requester, relay) => {
      allowanceOf(core.threads).beginRequest(() => clientOf(request, requester, settings.context));
      scheduler.beginRequest();
      // `onRunEnd` may change a thread, which a stream that has yet to resume would miss.
      if (kind === "remote" && !relay?.isResumed) sweep();
      const known = request.headers.get(KNOWN_HEADER);
      const audience = known === null ? plain : plain.knowing(known);
      const response = await app.fetch(request, { requester, audience, relay });
      await drain(request, settings.maxBodyBytes);
      // No other client could read it.
      if (known !== null && !response.headers.has("cache-control")) response.headers.set("cache-control", "no-store");
      return response;
    };
  };
  const [remote, local] = [handlerFor("remote"), handlerFor("local")];
  const inProgram = async (request: Request): Promise<Response> => {
    const response = await local(request, new Requester(undefined, settings));
    // The refusal may be for want of a store, which a sweep would log.
    if (response.status !== 409) sweep();
    return response;
  };
  // A page does not know its worker's base path.
  const fromPage = (sent: PlainRequest, signal: AbortSignal): Promise<Response> =>
    inProgram(requestFrom({ ...sent, url: sent.url.replace(/^[^/]*\/\/[^/]*/, `$&${settings.basePath}`) }, signal));
  const agent: AgentServer = {
    fetch: async (request, ...rest) => remote(request, new Requester(userIn(rest, "fetch"), settings)),
    connection: connectionTo(inProgram, settings.basePath),
    onMessage: (event) => void answerByPort(event, fromPage).catch(settings.onError),
    async recover(threadId) {
      if (threadId === "") return startThreadless(server, now());
      await engine.recover(threadId);
      // The server's own sweep may have taken the thread first.
      await scheduler.adopted(threadId);
      await reports.deliver(threadId, true);
    },
    sendEvent: async (threadId, name, payload, options) => {
      await engine.sendEvent(requireId(threadId, "threadId"), name, payload, options);
    },
    async tick(options) {
      const { serverFor } = optionsOf(unlessEvent(options), "tick", { serverFor: true });
      await scheduler.tick(async (scope) => {
        if (!serverFor) throw invalidArgument(`The scope ${quote(scope)} has work that is due. Give tick a serverFor.`);
        const other = await serverFor(scope);
        await sharingQueries(core.threads, storesOf.get(other.tick), () => other.tick());
      });
    },
  };
  storesOf.set(agent.tick, core.threads);
  engine.serveSchedules((threadId, time) => startDue(server, threadId, time));
  scheduler.serve({
    graphs: [...engine.host.graphs.keys()],
    recover: agent.recover,
    async adopt(threadId) {
      await engine.recover(threadId);
      await reports.deliver(threadId);
    },
    leaseMs: engine.host.leaseMs,
    onError: settings.onError,
  });
  return [agent, remote];
}

/**
 * Serves graphs over LangGraph's HTTP API, for `useStream`, `Client` and `RemoteGraph`. The keys are assistant ids, and
 * the graphs share one saver from this package. In a page or a Node process, it then starts what is due by itself.
 *
 * @example
 * const server = agentServer({ agent: builder.compile({ checkpointer: new IndexedDBSaver() }) });
 * const chat = useStream({ assistantId: "agent", threadId, ...server.connection });
 */
export function agentServer<User = unknown>(
  graphs: Readonly<Record<string, Graph>>,
  options: AgentServerOptions<User> = {},
): AgentServer<User> {
  return serve(serverContext(graphs, settingsOf(options as AgentServerOptions)))[0];
}
