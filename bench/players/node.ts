import { statSync } from "node:fs";
import { MemorySaver } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import Database from "better-sqlite3";
import { EdgeSaver, type EdgeSaverOptions } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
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

/** The size of a database once its log has been folded into it. */
async function fileSize(database: Database): Promise<number> {
  database.pragma("wal_checkpoint(TRUNCATE)");
  return statSync(database.name).size;
}

const player = createPlayer({
  edge: () => inMemory(),
  encrypted: () => inMemory(ENCRYPTED),
  edgeOnFile(name) {
    const database = new Database(`${name}.db`);
    return { ...edgeStore(() => new SQLiteSaver(database)), disk: () => fileSize(database) };
  },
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
      disk: () => fileSize(saver.db),
    };
  },
});

const methods = { ...player, heapOfPaging: () => heapOfPaging(backend), heapOfThreads };
export type NodePlayer = typeof methods;
serve(methods);
