import { PostgresSaver as PeerSaver } from "@langchain/langgraph-checkpoint-postgres";
import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import pg from "pg";
import type { Address } from "../../scripts/postgres.js";
import { serve } from "../hosts/serve.js";
import { createPlayer, type Saver, type Store } from "./player.js";
import { limitStore } from "./stores.js";

const SCHEMAS = ["warm_up", "timed"];
const cost = { roundTrips: 0 };
let pool: pg.Pool;

function storeIn(schema: string, saver: () => Saver): Store {
  async function disk(): Promise<number> {
    const query = "SELECT sum(pg_total_relation_size(relid)) AS size FROM pg_stat_user_tables WHERE schemaname = $1";
    return Number((await pool.query<{ size: string }>(query, [schema])).rows[0].size);
  }
  return { saver, cost, disk, bytes: disk };
}

const methods = {
  ...createPlayer({
    edge: (schema) => storeIn(schema, () => new PostgresSaver(pool, { schema })),
    peer: (schema) => storeIn(schema, () => new PeerSaver(pool, undefined, { schema })),
    limit: limitStore,
  }),

  /** Makes a database for this contender. */
  async connect(address: Address, database: string): Promise<void> {
    const admin = new pg.Pool(address);
    await admin.query(`CREATE DATABASE "${database}"`);
    await admin.end();
    // While the others play, a connection must not time out.
    pool = new pg.Pool({ ...address, database, idleTimeoutMillis: 0, allowExitOnIdle: true });
    pool.on("connect", (client) =>
      (client as unknown as pg.Client).connection.on("readyForQuery", () => cost.roundTrips++),
    );
    if (database === "peer") for (const schema of SCHEMAS) await new PeerSaver(pool, undefined, { schema }).setup();
  },
};

export type PostgresPlayer = typeof methods;
serve(methods);
