// Compiled by `npm run typecheck`, never run: the types of `pg` must fit the saver's structural one.
import type { Client, Pool, PoolClient } from "pg";
import { PostgresSaver } from "../../adapters/postgres/index.js";

export function accepted(pool: Pool, client: Client, borrowed: PoolClient): unknown[] {
  return [new PostgresSaver(pool), new PostgresSaver(client), new PostgresSaver(borrowed)];
}

export function refused(connectionString: string): unknown {
  // @ts-expect-error Its options are not a pool.
  return new PostgresSaver({ connectionString });
}
