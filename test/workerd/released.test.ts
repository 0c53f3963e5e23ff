import { env } from "cloudflare:workers";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { releasedStores } from "../released/stores.js";
import { inNewObject } from "../support/cloudflare.js";

const TABLE = "langgraph_checkpoint_rows";

/** One statement a line, as `sqlite3 .dump` would give them. */
function throughSql(saver, query) {
  const schema = `SELECT replace(sql, char(10), ' ') || ';' AS line FROM sqlite_master WHERE tbl_name = '${TABLE}'`;
  const rows = `SELECT format('INSERT INTO ${TABLE} VALUES (%Q, %s);', key, quote(value)) AS line FROM ${TABLE}`;
  return {
    saver,
    dump: async () => [...(await query(schema)), ...(await query(rows))].map(({ line }) => `${line}\n`).join(""),
    async load(text) {
      for (const line of text.trim().split("\n")) await query(line);
    },
  };
}

releasedStores("durable-object.sql", (work) =>
  inNewObject(({ storage }) =>
    work(throughSql(new DurableObjectSaver(storage), (sql) => storage.sql.exec(sql).toArray())),
  ),
);

releasedStores("d1.sql", async (work) => {
  const query = async (sql) => (await env.DB.prepare(sql).all()).results;
  await query(`DROP TABLE IF EXISTS ${TABLE}`);
  try {
    return await work(throughSql(new D1Saver(env.DB), query));
  } finally {
    await query(`DROP TABLE IF EXISTS ${TABLE}`);
  }
});
