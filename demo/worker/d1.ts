import { D1Saver, type D1SaverOptions } from "langgraph-checkpoint-edge/d1";
import { ChatService } from "../chat/service.js";
import { crashRuns, untilCrash } from "./crash.js";
import { type Env, endpointOf } from "./env.js";

/** Each visitor has a scope in one shared table. Those who came with version 0.1.0 keep the table that it gave them. */
async function storeOf(db: D1Database, visitor: string): Promise<D1SaverOptions> {
  const tablePrefix = `visitor_${visitor}_`;
  const column = await db.prepare(`PRAGMA table_info(${tablePrefix}checkpoint_rows)`).first();
  return column ? { tablePrefix } : { scope: visitor };
}

/** A visitor's chat on D1. Each request makes its own. */
export async function d1Chat(
  env: Env,
  visitor: string,
  isRun: boolean,
  waitUntil: (work: Promise<unknown>) => void,
): Promise<ChatService> {
  // Only the Crash button needs this. An application passes `env.DB` as it is.
  const db = isRun ? untilCrash(env.DB, visitor) : env.DB;
  return new ChatService({
    saver: new D1Saver(db, await storeOf(env.DB, visitor)),
    endpoint: () => endpointOf(env),
    crash: () => crashRuns(visitor),
    basePath: "/api/d1/agent",
    waitUntil,
  });
}
