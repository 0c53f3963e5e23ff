// Real D1 for tests in Node. The database lives in workerd, so what it stores is not on the heap that they measure.
import { Miniflare } from "miniflare";
import { afterAll, beforeAll } from "vitest";
import type { D1DatabaseLike } from "../../adapters/d1/backend.js";

const WORKER = `export default {
  async fetch(request, { DB }) {
    const statements = (await request.json()).map(({ sql, params }) => DB.prepare(sql).bind(...params));
    return DB.batch(statements).then(Response.json.bind(Response), (error) => new Response(error.message, { status: 500 }));
  },
};`;

export interface Traffic {
  roundTrips: number;
  /** Of all requests and replies, as JSON. */
  bytes: number;
  largestReply: number;
}

/** Call it at the top of a file. It returns a function that makes a binding, which counts its own traffic. */
export function localD1(): (onTraffic?: () => void) => { database: D1DatabaseLike; traffic: Traffic } {
  let miniflare: Miniflare;
  beforeAll(async () => {
    miniflare = new Miniflare({ modules: true, script: WORKER, d1Databases: ["DB"], host: "127.0.0.1", cf: false });
    await miniflare.ready;
  });
  afterAll(() => miniflare.dispose());

  return (onTraffic) => {
    const traffic = { roundTrips: 0, bytes: 0, largestReply: 0 };
    const database = {
      prepare: (sql) => ({ bind: (...params) => ({ sql, params }) }),
      async batch(statements) {
        const body = JSON.stringify(statements);
        const response = await miniflare.dispatchFetch("http://d1/", { method: "POST", body });
        const reply = await response.text();
        traffic.roundTrips++;
        traffic.bytes += body.length + reply.length;
        traffic.largestReply = Math.max(traffic.largestReply, reply.length);
        if (!response.ok) throw new Error(reply);
        const results = JSON.parse(reply);
        onTraffic?.();
        return results;
      },
    };
    return { database, traffic };
  };
}
