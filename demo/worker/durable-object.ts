import { AgentObject, type AgentObjectOptions } from "langgraph-checkpoint-edge/cloudflare";
import type { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { createGraph } from "../agent/graph.js";
import { serverOptions } from "../api/options.js";
import { routes } from "../api/routes.js";
import { type Env, endpointOf } from "./env.js";

/** One visitor's threads and memories, and the agent that works on them. */
export class ChatObject extends AgentObject<Env> {
  override readonly options: AgentObjectOptions = {
    ...serverOptions("durable-object", () => this.server),
    sync: false,
  };

  graphs(saver: DurableObjectSaver) {
    return { agent: createGraph(saver, () => endpointOf(this.env)) };
  }

  override async fetch(request: Request): Promise<Response> {
    if (new URL(request.url).pathname.startsWith(`${this.options.basePath}/`)) return super.fetch(request);
    const crash = (): void => this.ctx.abort("The visitor pressed Crash.");
    return routes.fetch(request, { saver: this.saver, model: endpointOf(this.env)?.model, crash });
  }
}
