// A Worker that serves a long reply on D1, or in a Durable Object.
import type { Database } from "../../test/support/d1-meter.js";
import { costOfLongReply, rowsOfLongReply } from "../../test/support/server-costs.js";
import { answer, type Call } from "../hosts/remote.js";

const methodsOn = (database: Database) => ({
  cost: (how: "served" | "plain") => costOfLongReply(database, `${how}_`, how),
});

export type ReplyJob = ReturnType<typeof methodsOn>;

export type ObjectJob = { rows(): Promise<number> };

export class PlayerObject {
  readonly #storage: unknown;

  constructor({ storage }: { storage: unknown }) {
    this.#storage = storage;
  }

  async fetch(request: Request): Promise<Response> {
    return Response.json(await answer({ rows: () => rowsOfLongReply(this.#storage) }, (await request.json()) as Call));
  }
}

export default {
  async fetch(
    request: Request,
    env: { DB: Database; OBJECT?: { getByName(name: string): PlayerObject } },
  ): Promise<Response> {
    if (env.OBJECT) return env.OBJECT.getByName("chat").fetch(request);
    return Response.json(await answer(methodsOn(env.DB), (await request.json()) as Call));
  },
};
