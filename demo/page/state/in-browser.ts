// The browser mode: the same server and routes as on Cloudflare, but in the page.
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { type AgentServer, agentServer } from "langgraph-checkpoint-edge/server";
import { syncClient } from "langgraph-checkpoint-edge/sync";
import { createGraph } from "../../agent/graph.js";
import { serverOptions } from "../../api/options.js";
import { routes } from "../../api/routes.js";
import { savedEndpoint } from "./settings.js";

export const saver = new IndexedDBSaver({ name: "durable-chat" });
export const sync = syncClient(saver, { url: "/api/hub/sync", pollMs: 3000 });
export const server: AgentServer = agentServer(
  { agent: createGraph(saver, savedEndpoint) },
  serverOptions("browser", () => server),
);

export async function answer(url: string, init: RequestInit): Promise<Response> {
  return routes.request(new Request(url, init), undefined, {
    saver,
    model: savedEndpoint()?.model,
    crash: () => location.reload(),
  });
}
