// LangChain's own embed server, called in process by the stock Client.
import { createEmbedServer } from "@langchain/langgraph-api/experimental/embed";
import { clientOf } from "./server.js";

/** The embed server leaves the list of threads to its host. */
function threadList() {
  const threads = new Map();
  return {
    get: async (id) => threads.get(id),
    async set(id, { kind, metadata }) {
      const thread = { thread_id: id, metadata: { ...(kind === "patch" && threads.get(id)?.metadata), ...metadata } };
      threads.set(id, thread);
      return thread;
    },
    delete: async (id) => void threads.delete(id),
    async *search({ metadata = {}, limit, offset, sortOrder }) {
      const matches = (thread) => Object.entries(metadata).every(([key, value]) => thread.metadata[key] === value);
      const found = [...threads.values()].filter(matches);
      if (sortOrder === "desc") found.reverse();
      for (const thread of found.slice(offset, offset + limit)) yield { thread, total: found.length };
    },
  };
}

export function embedConnection(graphs, checkpointer) {
  const app = createEmbedServer({ graph: graphs, checkpointer, threads: threadList() });
  const fetch = async (url, init) => app.fetch(new Request(url, init));
  return { apiUrl: "http://embed.invalid", fetch, callerOptions: { fetch } };
}

export function embedClient(graphs, checkpointer) {
  return clientOf({ connection: embedConnection(graphs, checkpointer) });
}
