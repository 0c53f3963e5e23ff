import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { ChatService } from "../chat/service.js";
import { crashRuns, untilCrash } from "./crash.js";
import { type Env, endpointOf } from "./env.js";
import { moveVisitorTable } from "./visitor-tables.js";

/** A visitor's chat on D1, in their scope of one shared table. Each request makes its own. */
export async function d1Chat(
  env: Env,
  visitor: string,
  isRun: boolean,
  waitUntil: (work: Promise<unknown>) => void,
): Promise<ChatService> {
  await moveVisitorTable(env.DB, visitor);
  // Only the Crash button needs this. An application passes `env.DB` as it is.
  const db = isRun ? untilCrash(env.DB, visitor) : env.DB;
  return new ChatService({
    saver: new D1Saver(db, { scope: visitor }),
    endpoint: () => endpointOf(env),
    crash: () => crashRuns(visitor),
    basePath: "/api/d1/agent",
    waitUntil,
  });
}
