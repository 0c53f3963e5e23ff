import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { randomFor } from "../../test/support/prose.js";
import { LimitSaver } from "./stores.js";

const STORE = "rows";
const VALUE = randomFor(7).bytes(1000);

function resultOf<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** The no-op saver, plus the least that IndexedDB can cost: one `get` for a read, and one `put` of 1 kB for a checkpoint. */
export class BareSaver extends LimitSaver {
  readonly #database: Promise<IDBDatabase>;
  #puts = 0;

  constructor(name: string) {
    super();
    const request = indexedDB.open(name);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    this.#database = resultOf(request);
  }

  override async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    await resultOf((await this.#database).transaction(STORE).objectStore(STORE).get(this.#puts));
    return super.getTuple(config);
  }

  override async put(
    parent: RunnableConfig,
    checkpoint: Checkpoint,
    about: CheckpointMetadata,
  ): Promise<RunnableConfig> {
    const transaction = (await this.#database).transaction(STORE, "readwrite", { durability: "strict" });
    transaction.objectStore(STORE).put(VALUE, ++this.#puts);
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return super.put(parent, checkpoint, about);
  }
}
