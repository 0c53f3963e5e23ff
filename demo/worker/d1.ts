import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { type AgentServer, agentServer } from "langgraph-checkpoint-edge/server";
import { createGraph } from "../agent/graph.js";
import { serverOptions } from "../api/options.js";
import { routes } from "../api/routes.js";
import { crashRuns, untilCrash } from "./crash.js";
import { type Env, endpointOf } from "./env.js";
import { moveVisitorTable } from "./visitor-tables.js";

type Lifetime = Pick<ExecutionContext, "waitUntil">;

/** A visitor's server, in their scope of one shared table. Each request makes its own. */
function serverOf(env: Env, lifetime: Lifetime, scope?: string): AgentServer {
  // Only the Crash button needs `untilCrash`. An application passes `env.DB` as it is.
  const saver = scope ? new D1Saver(untilCrash(env.DB, scope), { scope }) : new D1Saver(env.DB);
  const server: AgentServer = agentServer(
    { agent: createGraph(saver, () => endpointOf(env)) },
    { ...serverOptions("d1", () => server), waitUntil: (work) => lifetime.waitUntil(work) },
  );
  return server;
}

export async function answerOnD1(request: Request, env: Env, lifetime: Lifetime, visitor: string): Promise<Response> {
  await moveVisitorTable(env.DB, visitor);
  if (new URL(request.url).pathname.startsWith("/api/d1/agent/"))
    return serverOf(env, lifetime, visitor).fetch(request);
  const saver = new D1Saver(env.DB, { scope: visitor });
  return routes.fetch(request, { saver, model: endpointOf(env)?.model, crash: () => crashRuns(visitor) });
}

/** Starts the reminders of visitors who have left. */
export function tickD1(env: Env, lifetime: Lifetime): Promise<void> {
  return serverOf(env, lifetime).tick({ serverFor: (visitor) => serverOf(env, lifetime, visitor) });
}
