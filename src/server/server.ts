import { Hono } from "hono";
import { cors } from "hono/cors";
import type { Graph } from "../pregel/index.js";
import { quote } from "../base/errors.js";
import { classicRoutes } from "./classic/index.js";
import { type ServerContext, serverContext } from "./context.js";
import { refuseCrossSite, requireJsonType } from "./http/body.js";
import { type Connection, connectionTo } from "./http/connection.js";
import { errorResponse, HttpError } from "./http/errors.js";
import { type AgentServerOptions, settingsOf } from "./options.js";
import { protocolRoutes } from "./protocol/index.js";
import { assistantRoutes } from "./routes/assistants.js";
import { refusedRoutes } from "./routes/refused.js";
import { stateRoutes } from "./routes/state.js";
import { storeRoutes } from "./routes/store.js";
import { threadRoutes } from "./routes/threads.js";

/** LangGraph's HTTP API for some graphs. Its members need no `this`, so they can be passed around. */
export interface AgentServer {
  /** Answers a request. It authenticates nobody, so check the caller first. */
  readonly fetch: (request: Request) => Promise<Response>;
  /** Spread it into `useStream` or `new Client` to call this server with no network. */
  readonly connection: Connection;
  /** Continues a thread's crashed and queued runs, and resolves when they have ended. */
  readonly recover: (threadId: string) => Promise<void>;
}

const EXPOSED_HEADERS = ["Content-Location", "Location", "X-Pagination-Next", "X-Pagination-Total"];

function routerOf(server: ServerContext): Hono {
  const { basePath, cors: allowed, onError } = server.settings;
  const app = new Hono().basePath(basePath);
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
  app.onError((error) => errorResponse(error, onError));
  refusedRoutes(app);
  assistantRoutes(app, server);
  threadRoutes(app, server);
  stateRoutes(app, server);
  storeRoutes(app, server);
  classicRoutes(app, server);
  protocolRoutes(app, server);
  app.notFound(({ req }) => {
    const message = `This server does not support ${req.method} ${quote(req.path)}.`;
    return errorResponse(new HttpError(404, "unsupported", message), onError);
  });
  return app;
}

/**
 * Serves graphs over LangGraph's HTTP API, for `useStream`, `Client` and `RemoteGraph`. The keys are assistant ids, and
 * the graphs share one saver from this package. It does no I/O until it is called.
 *
 * @example
 * const server = agentServer({ agent: builder.compile({ checkpointer: new IndexedDBSaver() }) });
 * const chat = useStream({ assistantId: "agent", threadId, ...server.connection });
 */
export function agentServer(graphs: Readonly<Record<string, Graph>>, options: AgentServerOptions = {}): AgentServer {
  const server = serverContext(graphs, settingsOf(options));
  const app = routerOf(server);
  const fetch = async (request: Request): Promise<Response> => app.fetch(request);
  return {
    fetch,
    connection: connectionTo(fetch, server.settings.basePath),
    recover: (threadId) => server.engine.recover(threadId).then(() => {}),
  };
}
