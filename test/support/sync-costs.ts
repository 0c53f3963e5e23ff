// What sync costs on the wire and on the hub, for the tests and the benchmark.
import type { EdgeSaver } from "langgraph-checkpoint-edge";
import { syncClient } from "langgraph-checkpoint-edge/sync";
import type { D1Cost } from "./d1-meter.js";

/** Serves one request, and says what that cost the hub if it is on D1. */
export type MeteredHub = (request: Request) => Promise<{ response: Response; cost?: D1Cost }>;

export interface PassCost {
  requests: number;
  /** The bodies of the requests and of their replies. */
  bytes: number;
  rowsRead: number;
  /** The most queries that one request made. */
  queries: number;
  /** Whether the pass was cut, and so did not end. */
  wasCut: boolean;
}

/** Runs one pass. The network fails once `cutAfterBytes` have crossed it. */
export async function costOfPass(saver: EdgeSaver, hub: MeteredHub, cutAfterBytes = Infinity): Promise<PassCost> {
  const total: PassCost = { requests: 0, bytes: 0, rowsRead: 0, queries: 0, wasCut: false };
  const fetch = async (url: string, init: RequestInit): Promise<Response> => {
    total.wasCut ||= total.bytes >= cutAfterBytes;
    if (total.wasCut) throw new TypeError("The network is cut.");
    const { response, cost } = await hub(new Request(url, init));
    const reply = await response.arrayBuffer();
    total.requests++;
    total.bytes += (init.body as Uint8Array).length + reply.byteLength;
    total.rowsRead += cost?.rowsRead ?? 0;
    total.queries = Math.max(total.queries, cost?.roundTrips ?? 0);
    return new Response(reply, response);
  };
  try {
    const { failed } = await syncClient(saver, { url: "https://hub.invalid/", fetch }).once();
    if (failed) throw failed[0].error;
  } catch (error) {
    if (!total.wasCut) throw error;
  }
  return total;
}
