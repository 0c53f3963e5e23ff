import { statSync } from "node:fs";
import { MemorySaver } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { EdgeSaver, type EdgeSaverOptions } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { serve } from "../hosts/serve.js";
import { heapOfPaging, heapOfThreads } from "../jobs/heap.js";
import { createPlayer, type Store } from "./player.js";
import { ENCRYPTED, edgeStore, limitStore, PEER_BYTES_QUERY, sizeOf } from "./stores.js";

let backend: MemoryBackend;

/** What InMemorySaver is, with the backend at hand so that a second saver can check the first. */
function inMemory(options?: EdgeSaverOptions): Store {
  const own = new MemoryBackend();
  backend = own;
  return edgeStore(() => new EdgeSaver(own, options));
}

const player = createPlayer({
  edge: () => inMemory(),
  encrypted: () => inMemory(ENCRYPTED),
  limit: limitStore,
  MemorySaver() {
    const saver = new MemorySaver();
    return { saver: () => saver, bytes: async () => sizeOf([saver.storage, saver.writes], { keys: true }) };
  },
  SqliteSaver(name) {
    const saver = SqliteSaver.fromConnString(`${name}.db`);
    return {
      saver: () => saver,
      bytes: async () => (saver.db.prepare(PEER_BYTES_QUERY).get() as { bytes: number }).bytes,
      async disk() {
        saver.db.pragma("wal_checkpoint(TRUNCATE)");
        return statSync(`${name}.db`).size;
      },
    };
  },
});

const methods = { ...player, heapOfPaging: () => heapOfPaging(backend), heapOfThreads };
export type NodePlayer = typeof methods;
serve(methods);
