import { type EdgeSaverOptions, saverOptions } from "../../src/langgraph/options.js";
import { EdgeSaver } from "../../src/langgraph/saver.js";
import { shareCache } from "../../src/langgraph/sharing.js";
import { tableName } from "../sql/table.js";
import { D1Backend, type D1DatabaseLike } from "./backend.js";

/**
 * The options of {@link D1Saver}.
 *
 * @example
 * new D1Saver(env.DB, { tablePrefix: "support_" });
 */
export interface D1SaverOptions extends EdgeSaverOptions {
  /** The saver's one table is this followed by `checkpoint_rows`. Defaults to `"langgraph_"`. */
  readonly tablePrefix?: string | undefined;
  /** How many queries your plan allows a request. A long reply is saved less often as they run out. Defaults to 50. */
  readonly maxQueries?: number | undefined;
}

/**
 * Keeps checkpoints in a D1 database, given as a binding or a session. Make a new saver for each request.
 *
 * @example
 * export default {
 *   async fetch(request, env) {
 *     const graph = builder.compile({ checkpointer: new D1Saver(env.DB) });
 *     return Response.json(await graph.invoke(await request.json(), { configurable: { thread_id: "1" } }));
 *   },
 * };
 */
export class D1Saver extends EdgeSaver {
  constructor(database: D1DatabaseLike, { tablePrefix, ...options }?: D1SaverOptions);
  constructor(database: D1DatabaseLike, given?: D1SaverOptions | null) {
    const { tablePrefix, maxQueries, ...options } = saverOptions(given, "D1Saver", {
      tablePrefix: true,
      maxQueries: true,
    });
    super(new D1Backend(database, tablePrefix, maxQueries ?? undefined), options);
    shareCache(this, tableName(tablePrefix), options);
  }
}
