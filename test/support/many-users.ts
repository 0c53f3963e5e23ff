// A D1 table with many scopes, for the tests and the benchmark.
import { type Commit, EdgeSaver } from "langgraph-checkpoint-edge";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { D1Backend } from "../../adapters/d1/backend.js";
import { allRows } from "./backends.js";
import { type D1Cost, type Database, metered } from "./d1-meter.js";

/** Its scope sorts among the others'. */
const USER = "user-5";
const OWN_THREADS = 30;

/** One user has 30 threads, and each other has one. Savers write them in memory, and the rows are copied in bulk. */
export async function fillUsers(database: Database, tablePrefix: string, users: number): Promise<void> {
  const memory = new MemoryBackend();
  for (let user = 0; user < users; user++) {
    const scope = `user-${user}`;
    const saver = new EdgeSaver(memory, { scope });
    for (let i = 0; i < (scope === USER ? OWN_THREADS : 1); i++) await saver.updateThread(`t${i}`, { title: scope });
  }
  const backend = new D1Backend(database, tablePrefix);
  const rows: Commit["puts"] = await allRows(memory);
  for (let at = 0; at < rows.length; at += 1000) {
    await backend.commit({ expect: [], deleteRanges: [], deletes: [], puts: rows.slice(at, at + 1000) });
  }
}

export async function costOfFirstThreads(real: Database, tablePrefix: string): Promise<D1Cost> {
  const { database, cost } = metered(real);
  let own = 0;
  for await (const { metadata } of new D1Saver(database, { tablePrefix, scope: USER }).listThreads({ limit: 20 })) {
    if (metadata.title === USER) own++;
  }
  if (own !== 20) throw new Error(`The list had ${own} of the user's threads, and not 20.`);
  return cost;
}
