import { type EdgeSaverOptions, saverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { DurableObjectBackend, type DurableObjectStorageLike } from "./backend.js";

/**
 * The options of {@link DurableObjectSaver}.
 *
 * @example
 * new DurableObjectSaver(ctx.storage, { tablePrefix: "support_" });
 */
export interface DurableObjectSaverOptions extends EdgeSaverOptions {
  /** The saver's one table is this followed by `checkpoint_rows`. Defaults to `"langgraph_"`. */
  readonly tablePrefix?: string | undefined;
}

/**
 * Keeps checkpoints in a SQLite-backed Durable Object, beside the application's own tables.
 *
 * @example
 * export class Chat extends DurableObject {
 *   graph = builder.compile({ checkpointer: new DurableObjectSaver(this.ctx.storage) });
 * }
 */
export class DurableObjectSaver extends EdgeSaver {
  constructor(storage: DurableObjectStorageLike, { tablePrefix, ...options }?: DurableObjectSaverOptions);
  constructor(storage: DurableObjectStorageLike, given?: DurableObjectSaverOptions | null) {
    const { tablePrefix, ...options } = saverOptions(given, "DurableObjectSaver", { tablePrefix: true });
    super(new DurableObjectBackend(storage, tablePrefix), options);
  }
}
