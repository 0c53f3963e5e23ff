// A Worker that serves a long reply on D1.
import type { Database } from "../../test/support/d1-meter.js";
import { costOfLongReply } from "../../test/support/server-costs.js";
import { answer, type Call } from "../hosts/remote.js";

const methodsOn = (database: Database) => ({
  cost: (how: "served" | "plain") => costOfLongReply(database, `${how}_`, how),
});

export type ReplyJob = ReturnType<typeof methodsOn>;

export default {
  async fetch(request: Request, env: { DB: Database }): Promise<Response> {
    return Response.json(await answer(methodsOn(env.DB), (await request.json()) as Call));
  },
};
