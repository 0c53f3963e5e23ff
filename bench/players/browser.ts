import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { countRequests } from "../../test/support/idb-meter.js";
import { answer, type Call } from "../hosts/remote.js";
import { BareSaver } from "./bare-saver.js";
import { createPlayer, type Store } from "./player.js";
import { RecordSaver } from "./record-saver.js";
import { ENCRYPTED, edgeStore, limitStore } from "./stores.js";

const estimate = async (): Promise<number> => (await navigator.storage.estimate()).usage ?? Number.NaN;

/** The estimate covers the whole origin, so what the warm-up left there is taken off. */
function onDisk(store: Store): Store {
  const before = estimate();
  return { ...store, disk: async () => (await estimate()) - (await before) };
}

const player = createPlayer({
  edge: (name) => onDisk(edgeStore(() => new IndexedDBSaver({ name }))),
  encrypted: (name) => edgeStore(() => new IndexedDBSaver({ name, ...ENCRYPTED })),
  records: (name) => onDisk({ saver: () => new RecordSaver(name), bytes: () => new RecordSaver(name).bytes() }),
  counted(name) {
    const cost = { roundTrips: 0, rowsRead: 0, rowsWritten: 0 };
    if (name === "timed") countRequests(cost);
    return { ...edgeStore(() => new IndexedDBSaver({ name })), cost };
  },
  limit: limitStore,
  bare(name) {
    const saver = new BareSaver(name);
    return { saver: () => saver, bytes: async () => 0 };
  },
});

Object.assign(globalThis, { answer: (call: Call) => answer(player, call) });
