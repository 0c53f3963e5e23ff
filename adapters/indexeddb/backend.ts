import type { Backend, BackendLimits, Commit, Locks, ReadRequest, ReadResult } from "../../src/backend/backend.js";
import { sleep } from "../../src/base/backoff.js";
import { CheckpointError } from "../../src/base/errors.js";
import { BroadcastNotices } from "./broadcast.js";
import { Connection, isConnectionLost, nameOf, STORE } from "./connection.js";
import { commit, read } from "./transactions.js";
import { onUnload } from "./unload.js";
import { WebLocks } from "./web-locks.js";

const DURABILITIES: readonly unknown[] = ["default", "relaxed", "strict"];
/** No row has this key. Chromium takes a commit without puts however full the store is. */
const EMPTY_COMMIT: Commit = { expect: [], deleteRanges: [], deletes: [""], puts: [] };
/** The pause before each retry. Chromium drops its old measurement some milliseconds after it has reported a commit. */
const MEASURING_PAUSES_MS = [20, 250];

/** One object store in an IndexedDB database. Every call is one transaction. */
export class IndexedDBBackend implements Backend {
  // Chromium moves a value over 64 KiB into a file of its own, which can go missing.
  readonly limits: BackendLimits = { valueBytes: 63 * 1024, batchBytes: 8 * 1024 * 1024, batchRows: 2000 };
  readonly locks: Locks | undefined;
  readonly notices: BroadcastNotices | undefined;
  readonly #connection: Connection;
  readonly #durability: IDBTransactionDurability;

  constructor(name = "langgraph-checkpoints", durability: IDBTransactionDurability = "strict") {
    if (typeof name !== "string" || name === "") {
      throw new CheckpointError("invalid_argument", "The database's name must be a string that is not empty.");
    }
    if (!DURABILITIES.includes(durability)) {
      throw new CheckpointError("invalid_argument", 'durability must be "default", "relaxed" or "strict".');
    }
    this.#connection = new Connection(name);
    this.#durability = durability;
    this.locks = WebLocks.ifSupported(name);
    this.notices = BroadcastNotices.ifSupported(name);
  }

  read(request: ReadRequest): Promise<ReadResult> {
    return this.#connection.use((database) => read(database.transaction(STORE).objectStore(STORE), request));
  }

  async commit(change: Commit): Promise<boolean> {
    for (const pauseMs of MEASURING_PAUSES_MS) {
      try {
        return await this.#commit(change);
      } catch (error) {
        if (this.classify(error) !== "full") throw error;
      }
      // Chromium judges a commit by the usage that it measured last, which can include a refused put, and measures
      // again only after a commit has succeeded. It then does so inside the next transaction, whose deletes count.
      // Firefox lifts the quota for one transaction of deletes after a refusal, which an empty one would use up.
      if (change.puts.length > 0) await this.#commit(EMPTY_COMMIT);
      await sleep(pauseMs);
      // Measured inside its transaction, a commit's puts can count twice. Unless it frees room, it is measured first.
      if (change.deleteRanges.length === 0) await navigator.storage?.estimate?.();
    }
    return this.#commit(change);
  }

  classify(error: unknown): "passing" | "full" | "permanent" {
    if (nameOf(error) === "QuotaExceededError") return "full";
    return isConnectionLost(error) ? "passing" : "permanent";
  }

  onUnload(listener: () => void): () => void {
    return onUnload(listener);
  }

  async close(): Promise<void> {
    this.notices?.close();
    await this.#connection.close();
  }

  #commit(change: Commit): Promise<boolean> {
    return this.#connection.use((database) => {
      const transaction = database.transaction(STORE, "readwrite", { durability: this.#durability });
      return commit(transaction.objectStore(STORE), change);
    });
  }
}
