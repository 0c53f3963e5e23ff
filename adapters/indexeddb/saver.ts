import { type EdgeSaverOptions, saverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { IndexedDBBackend } from "./backend.js";

/**
 * The options of {@link IndexedDBSaver}.
 *
 * @example
 * new IndexedDBSaver({ name: `chats-${userId}`, durability: "relaxed" });
 */
export interface IndexedDBSaverOptions extends EdgeSaverOptions {
  /** The name of the database, which the saver needs for itself. Defaults to `"langgraph-checkpoints"`. */
  readonly name?: string | undefined;
  /** Unless set, it is `"strict"`, which waits for the disk. `"relaxed"` does not, and `"default"` lets the browser choose. */
  readonly durability?: "default" | "relaxed" | "strict" | undefined;
}

/**
 * Keeps checkpoints in the browser. Tabs and workers that use the same name share its threads.
 *
 * @example
 * const graph = builder.compile({ checkpointer: new IndexedDBSaver({ name: "my-app" }) });
 */
export class IndexedDBSaver extends EdgeSaver {
  constructor(options: IndexedDBSaverOptions = {}) {
    const { name, durability, ...common } = saverOptions(options, "IndexedDBSaver", { name: true, durability: true });
    super(new IndexedDBBackend(name ?? undefined, durability ?? undefined), common);
  }

  /**
   * The browser's estimate, in bytes, of what the whole origin uses and may use, and whether it is safe from eviction.
   * The sizes are `undefined` where the browser does not tell.
   *
   * @example
   * const { usage, quota } = await saver.quota();
   * if (usage && quota && usage > 0.8 * quota) await saver.deleteIdleThreads({ idleMs: 30 * 86_400_000 });
   */
  async quota(): Promise<{ usage: number | undefined; quota: number | undefined; persisted: boolean }> {
    const [estimate, persisted] = await Promise.all([
      askStorage((storage) => storage.estimate()),
      askStorage((storage) => storage.persisted()),
    ]);
    return { usage: estimate?.usage, quota: estimate?.quota, persisted: persisted ?? false };
  }

  /**
   * Asks the browser not to evict this origin's data, and resolves to whether it agreed. Firefox asks the user.
   *
   * @example
   * if (!(await saver.persist())) showBackupReminder();
   */
  async persist(): Promise<boolean> {
    return (await askStorage((storage) => storage.persist())) ?? false;
  }
}

/** The API is missing over plain HTTP, partly missing in workers and WebKit, and rejects in sandboxed frames. */
async function askStorage<T>(ask: (storage: StorageManager) => Promise<T>): Promise<T | undefined> {
  try {
    return await ask(navigator.storage);
  } catch {
    return undefined;
  }
}
