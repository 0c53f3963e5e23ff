import { deleteDB } from "idb";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { IndexedDBBackend } from "../../adapters/indexeddb/backend.js";
import { defineHarness } from "./harness.js";

export const indexedDBHarness = defineHarness("IndexedDB", () => {
  const name = `test-${crypto.randomUUID()}`;
  return {
    saver: (options) => new IndexedDBSaver({ ...options, name }),
    backend: () => new IndexedDBBackend(name),
    dispose: () => deleteDB(name),
  };
});
