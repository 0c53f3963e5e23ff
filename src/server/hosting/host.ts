import { invalidArgument } from "../../base/errors.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { EdgeStore } from "../../langgraph/store/store.js";
import { compiledOf, type Graph } from "../../pregel/index.js";
import { Requester } from "../access.js";
import { type ServerContext, serverContext } from "../context.js";
import { type AgentServerOptions, settingsOf } from "../options.js";
import type { Relay } from "../router.js";
import { type AgentServer, type Handler, serve } from "../server.js";
import { hubOf } from "./hub.js";

/** One store's server, with its sync hub and its long-term memory. */
export class Host {
  readonly context: ServerContext;
  readonly server: AgentServer;
  readonly #serve: Handler;
  readonly #hub: Handler;

  constructor(
    saver: EdgeSaver,
    graphs: Readonly<Record<string, Graph>>,
    given: AgentServerOptions & { readonly sync?: boolean | undefined },
  ) {
    const { sync, ...options } = given;
    if (sync !== undefined && typeof sync !== "boolean") throw invalidArgument("sync must be true or false.");
    const context = serverContext(graphs, settingsOf(options), () => new EdgeStore(saver));
    if (context.saver !== saver)
      throw invalidArgument("graphs must compile each graph with the saver that it is given.");
    for (const graph of context.graphs.values()) Object.assign(compiledOf(graph), { store: context.store });
    this.context = context;
    [this.server, this.#serve] = serve(context, { sockets: true });
    this.#hub = hubOf(context, sync);
  }

  requesterOf(user: unknown): Requester {
    return new Requester(user, this.context.settings);
  }

  fetch(request: Request, user: unknown, relay?: Relay): Promise<Response> {
    const isHub = new URL(request.url).pathname === `${this.context.settings.basePath}/sync`;
    return (isHub ? this.#hub : this.#serve)(request, this.requesterOf(user), relay);
  }
}
