import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type PendingWrite,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { type DBSchema, type IDBPDatabase, openDB } from "idb";
import { sizeOf } from "./stores.js";

type Serialized = [type: string, bytes: Uint8Array];
type Key = (string | number)[];

interface Schema extends DBSchema {
  checkpoints: { key: Key; value: { checkpoint: Serialized; metadata: Serialized; parent: string | undefined } };
  writes: { key: Key; value: { channel: string; value: Serialized } };
}

function keyOf({ configurable = {} }: RunnableConfig): [thread: string, ns: string, id: string | undefined] {
  return [configurable.thread_id, configurable.checkpoint_ns ?? "", configurable.checkpoint_id];
}

function configOf([thread_id, checkpoint_ns, checkpoint_id]: Key): RunnableConfig {
  return { configurable: { thread_id, checkpoint_ns, checkpoint_id } };
}

/** An array sorts after every string and number. */
function under(...prefix: Key): IDBKeyRange {
  return IDBKeyRange.bound(prefix, [...prefix, []]);
}

/** The plain way to use IndexedDB: one record for each checkpoint, with LangGraph's serializer. */
export class RecordSaver extends BaseCheckpointSaver {
  readonly #database: Promise<IDBPDatabase<Schema>>;

  constructor(name: string) {
    super();
    this.#database = openDB<Schema>(name, 1, {
      upgrade(database) {
        database.createObjectStore("checkpoints");
        database.createObjectStore("writes");
      },
    });
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const [thread, ns, id] = keyOf(config);
    const tx = (await this.#database).transaction(["checkpoints", "writes"]);
    const found = await tx.objectStore("checkpoints").openCursor(id ? [thread, ns, id] : under(thread, ns), "prev");
    if (!found) return undefined;
    const [store, range] = [tx.objectStore("writes"), under(...found.key)];
    const [keys, writes] = await Promise.all([store.getAllKeys(range), store.getAll(range)]);
    const { checkpoint, metadata, parent } = found.value;
    const load = async ({ channel, value }: Schema["writes"]["value"], i: number): Promise<CheckpointPendingWrite> => [
      String(keys[i][3]),
      channel,
      await this.serde.loadsTyped(...value),
    ];
    return {
      config: configOf(found.key),
      checkpoint: await this.serde.loadsTyped(...checkpoint),
      metadata: await this.serde.loadsTyped(...metadata),
      parentConfig: parent === undefined ? undefined : configOf([thread, ns, parent]),
      pendingWrites: await Promise.all(writes.map(load)),
    };
  }

  async put(config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<RunnableConfig> {
    const [thread, ns, parent] = keyOf(config);
    const [state, about] = await Promise.all([this.serde.dumpsTyped(checkpoint), this.serde.dumpsTyped(metadata)]);
    const key = [thread, ns, checkpoint.id];
    await (await this.#database).put("checkpoints", { checkpoint: state, metadata: about, parent }, key);
    return configOf(key);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string): Promise<void> {
    const values = await Promise.all(writes.map(([, value]) => this.serde.dumpsTyped(value)));
    const tx = (await this.#database).transaction("writes", "readwrite");
    const puts = writes.map(([channel], i) =>
      tx.store.put({ channel, value: values[i] }, [...(keyOf(config) as Key), taskId, WRITES_IDX_MAP[channel] ?? i]),
    );
    await Promise.all([...puts, tx.done]);
  }

  list(): never {
    throw new Error("The benchmark does not list checkpoints on this saver.");
  }

  deleteThread(): never {
    throw new Error("The benchmark does not delete threads on this saver.");
  }

  async bytes(): Promise<number> {
    let bytes = 0;
    for (const name of ["checkpoints", "writes"] as const) {
      for await (const { key, value } of (await this.#database).transaction(name).store) {
        bytes += sizeOf([key, value], { keys: false });
      }
    }
    return bytes;
  }

  async close(): Promise<void> {
    (await this.#database).close();
  }
}
