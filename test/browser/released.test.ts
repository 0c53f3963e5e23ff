import { deleteDB, openDB } from "idb";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { releasedStores, rowsFromLines, rowsToLines } from "../released/stores.js";

// The first line says how the database is laid out. Its name is the saver's default.
releasedStores("indexeddb.jsonl", async (work) => {
  const saver = new IndexedDBSaver();
  const name = "langgraph-checkpoints";
  const dump = async () => {
    const database = await openDB(name);
    const [store] = database.objectStoreNames;
    const [keys, values] = [await database.getAllKeys(store), await database.getAll(store)];
    database.close();
    const rows = keys.map((key, i) => ({ key, value: values[i] }));
    return `${JSON.stringify({ version: database.version, store })}\n${rowsToLines(rows)}`;
  };
  const load = async (text) => {
    const [layout, ...lines] = text.trim().split("\n");
    const { version, store } = JSON.parse(layout);
    const upgrade = (upgrading) => {
      const rows = upgrading.createObjectStore(store);
      for (const { key, value } of rowsFromLines(lines)) rows.put(value, key);
    };
    (await openDB(name, version, { upgrade })).close();
  };
  try {
    return await work({ saver, dump, load });
  } finally {
    await saver.close();
    await deleteDB(name);
  }
});
