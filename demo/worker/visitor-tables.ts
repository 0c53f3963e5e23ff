// Version 0.1.0 gave each D1 visitor a table. This moves it into their scope when they next come.
import { D1Saver } from "langgraph-checkpoint-edge/d1";

/** The tables that are still to move. Nothing makes new ones, so an isolate lists them once. */
let waiting: Set<string> | undefined;

async function listTables(db: D1Database): Promise<Set<string>> {
  const query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'visitor%checkpoint_rows'";
  return new Set((await db.prepare(query).all<{ name: string }>()).results.map(({ name }) => name));
}

export async function moveVisitorTable(db: D1Database, visitor: string): Promise<void> {
  const table = `visitor_${visitor}_checkpoint_rows`;
  // The result is kept, not the promise, which would reject in a later request if its own had ended.
  waiting ??= await listTables(db);
  if (!waiting.has(table)) return;

  // Any call of a saver creates the shared table.
  await new D1Saver(db, { scope: visitor }).getThread("any");
  // A scope changes only the keys, as docs/internals/format.md describes. Unlike `migrate`, one batch is atomic, and also brings
  // the memories and the unfinished runs.
  const copy = `INSERT INTO langgraph_checkpoint_rows (key, value)
    SELECT upper(substr(key, 1, 1)) || ' ' || ? || substr(key, 2), value FROM ${table}`;
  try {
    await db.batch([db.prepare(copy).bind(visitor), db.prepare(`DROP TABLE ${table}`)]);
  } catch (error) {
    // Another request has moved it. In the second case, older code has since made the table again.
    if (!/no such table: visitor|UNIQUE constraint/.test(String(error))) throw error;
  }
  waiting.delete(table);
}
