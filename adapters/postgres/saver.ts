import { invalidArgument } from "../../src/base/errors.js";
import { type EdgeSaverOptions, saverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { shareCache } from "../../src/langgraph/sharing.js";
import { PostgresBackend } from "./backend.js";
import { isSingleClient, type PostgresClientLike } from "./connection.js";
import { tableOf } from "./table.js";

/**
 * The options of {@link PostgresSaver}.
 *
 * @example
 * new PostgresSaver(pool, { schema: "agents", tablePrefix: "support_" });
 */
export interface PostgresSaverOptions extends EdgeSaverOptions {
  /** The schema of the saver's table, whatever the `search_path` is. Its case matters. Defaults to `"public"`. */
  readonly schema?: string | undefined;
  /** The saver's one table is this followed by `checkpoint_rows`. Defaults to `"langgraph_"`. */
  readonly tablePrefix?: string | undefined;
}

/**
 * Keeps checkpoints in Postgres, through a `Pool` or a connected `Client` of `pg` that you open and end. It creates its
 * table when that is missing. Many processes may share the table, also behind a pooler in transaction mode.
 *
 * @example
 * const pool = new pg.Pool({ connectionString }).on("error", console.error);
 * const graph = builder.compile({ checkpointer: new PostgresSaver(pool) });
 */
export class PostgresSaver extends EdgeSaver {
  constructor(client: PostgresClientLike, { schema, tablePrefix, ...options }?: PostgresSaverOptions);
  constructor(client: PostgresClientLike, given?: PostgresSaverOptions | null, third?: unknown) {
    // To ignore the arguments of LangGraph's class of this name would put the threads in another schema.
    if (third != null || "dumpsTyped" in Object(given)) {
      throw invalidArgument(
        "Unlike LangGraph's, this PostgresSaver takes all options in its second argument: " +
          "new PostgresSaver(pool, { schema, serde }).",
      );
    }
    const { schema, tablePrefix, ...options } = saverOptions(given, "PostgresSaver", {
      schema: true,
      tablePrefix: true,
    });
    const table = tableOf(schema, tablePrefix);
    super(new PostgresBackend(client, table), options);
    // A Worker makes a client and a saver for each request.
    if (isSingleClient(client)) shareCache(this, table.name, options);
  }
}
