// What sync costs on the wire and on the hub, for the tests and the benchmark.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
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

/** Where the turns of a thread run. The hub has a new saver for each turn and each request. */
export const WRITERS = ["one device", "two devices in turn", "the hub"] as const;

/** A hub's size rises until each prune, which comes within this many turns. */
const PRUNE_CYCLE = 12;

/**
 * The bytes of a hub that keeps 3 checkpoints of a state of constant size, after each of these numbers of turns. Each
 * is the peak of the last cycle of pruning, so that it does not matter where in a cycle that turn lies.
 */
export async function hubBytesAfter(writer: (typeof WRITERS)[number], turns: readonly number[]): Promise<number[]> {
  const backend = new MemoryBackend();
  const hubSaver = (): EdgeSaver => new EdgeSaver(backend, { retention: { keepLast: 3 } });
  const hub: MeteredHub = async (request) => ({ response: await syncServer(hubSaver()).fetch(request) });
  const counter = new StateGraph(Annotation.Root({ count: Annotation<number>() }))
    .addNode("step", ({ count }) => ({ count: count + 1 }))
    .addEdge(START, "step");
  const [laptop, phone] = [new InMemorySaver(), new InMemorySaver()];
  const peaks = turns.map(() => 0);
  for (let turn = 1; turn <= Math.max(...turns); turn++) {
    const device = writer === "two devices in turn" && turn % 2 === 0 ? phone : laptop;
    await costOfPass(device, hub);
    const checkpointer = writer === "the hub" ? hubSaver() : device;
    await counter.compile({ checkpointer }).invoke({ count: turn }, { configurable: { thread_id: "t" } });
    if (writer === "the hub") await checkpointer.close();
    else await costOfPass(device, hub);
    const i = turns.findIndex((last) => turn <= last && turn > last - PRUNE_CYCLE);
    if (i >= 0) peaks[i] = Math.max(peaks[i] as number, (await hubSaver().usage()).bytes);
  }
  return peaks;
}
