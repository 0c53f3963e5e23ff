import { once } from "node:events";
import { serve as listen } from "@hono/node-server";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { onTestFinished } from "vitest";
import { serve } from "../support/server.js";

/** Serves `chatAgent` on a port of its own until the test ends. A reply never gets past the word "forever". */
export async function host() {
  const saver = new InMemorySaver();
  const hook = (point, { signal }) => point === "forever" && once(signal, "abort");
  const { server, errors } = serve(saver, { store: new EdgeStore(saver), hook, basePath: "/api" });
  const http = listen({ fetch: server.fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  await once(http, "listening");
  onTestFinished(() => void http.close().closeAllConnections());
  return { apiUrl: `http://127.0.0.1:${http.address().port}/api`, errors };
}
