// A Worker that is a hub on D1, with a new saver for each request.
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { syncServer } from "langgraph-checkpoint-edge/sync";
import { type Database, metered } from "../../test/support/d1-meter.js";
import { answer, type Call } from "../hosts/remote.js";

type Pairs = [string, string][];

const methodsOn = (real: Database) => ({
  async serve(scope: string, headers: Pairs, body: number[]) {
    const { database, cost } = metered(real);
    const request = new Request("https://hub.invalid/", { method: "POST", headers, body: new Uint8Array(body) });
    const response = await syncServer(new D1Saver(database, { scope, cacheBytes: 0 })).fetch(request);
    const bytes = [...new Uint8Array(await response.arrayBuffer())];
    return { status: response.status, headers: [...response.headers] as Pairs, bytes, cost };
  },
});

export type HubJob = ReturnType<typeof methodsOn>;

export default {
  async fetch(request: Request, env: { DB: Database }): Promise<Response> {
    return Response.json(await answer(methodsOn(env.DB), (await request.json()) as Call));
  },
};
