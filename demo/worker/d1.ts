import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { ChatService } from "../chat/service.js";
import { crashRuns, untilCrash } from "./crash.js";
import { type Env, endpointOf } from "./env.js";

/** A visitor's chat on D1. Nothing here does I/O, so each request makes its own. */
export function d1Chat(env: Env, visitor: string, isRun: boolean): ChatService {
  // Only the Crash button needs this. An application passes `env.DB` as it is.
  const db = isRun ? untilCrash(env.DB, visitor) : env.DB;
  return new ChatService({
    // A table for each visitor: no query can reach another's threads, or has to pass over them.
    saver: new D1Saver(db, { tablePrefix: `visitor_${visitor}_` }),
    endpoint: () => endpointOf(env),
    crash: () => crashRuns(visitor),
  });
}
