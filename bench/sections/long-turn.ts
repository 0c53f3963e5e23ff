import { pathToFileURL } from "node:url";
import { Client } from "@langchain/langgraph-sdk";
import { chatScript } from "../../test/support/chat-workload.js";
import { bundle } from "../build.js";
import { startNode } from "../hosts/node.js";
import { type Remote, withRemote } from "../hosts/remote.js";
import type { LongTurnJob } from "../jobs/long-turn.js";
import { untilQuiet } from "../quiet.js";
import { REACH, typical } from "../race.js";
import { progress } from "../report/progress.js";
import { type Row, row, size, timeRatio } from "../report/rows.js";

const TURN = 200;
/** The turns before the timed ones warm the server up. */
const FIRST = TURN - 3 * REACH;
const API = "http://server.invalid";

/** Streams a turn, with or without `connect`, and resolves to the server's time and the bytes on the wire. */
async function clientsOf(job: Remote<LongTurnJob>) {
  const { connect } = await import(pathToFileURL(await bundle("players/client", "node")).href);
  const cost = { ms: 0, bytes: 0 };
  const fetch = async (address: string, init: RequestInit): Promise<Response> => {
    const request = new Request(address, init);
    const sent = { method: request.method, headers: [...request.headers], body: await request.text() };
    const { ms, headers, text } = await job.call("fetch", request.url, sent);
    Object.assign(cost, { ms, bytes: Buffer.byteLength(JSON.stringify([request.url, sent, headers]) + text) });
    return new Response(text, { headers });
  };
  const clients = {
    connect: new Client({ ...connect(API, { fetch }), apiKey: null }),
    stock: new Client({ apiUrl: API, callerOptions: { fetch }, apiKey: null }),
  };
  return async (kind: keyof typeof clients, turn: number): Promise<typeof cost> => {
    const payload = { input: { messages: [chatScript().question(turn)] }, streamMode: ["values", "messages-tuple"] };
    let count = 0;
    for await (const { event, data } of clients[kind].runs.stream("chat", "agent", payload))
      if (event === "values") count = data.messages.length;
    if (count !== 4 * turn + 2) throw new Error("The turn has lost messages.");
    return { ...cost };
  };
}

async function compare(served: Remote<LongTurnJob>, invoked: Remote<LongTurnJob>): Promise<Row[]> {
  for (const job of [served, invoked]) await job.call("start", FIRST);
  const send = await clientsOf(served);
  const [ours, plain, bytes]: number[][] = [[], [], []];
  for (let turn = FIRST + 1; turn <= TURN + REACH; turn++) {
    if (turn % 5 === 0) await untilQuiet();
    const [cost, ms] = [await send("connect", turn), await invoked.call("invoke", turn)];
    if (turn < TURN - REACH) continue;
    ours.push(cost.ms);
    bytes.push(cost.bytes);
    plain.push(ms);
  }
  const stock = await send("stock", TURN + REACH + 1);
  return [
    row(
      "a long turn: bytes through connect",
      `the stock client: ${size(stock.bytes)}`,
      Math.max(...bytes) / 1000,
      " kB",
    ),
    timeRatio("a long turn: the server's CPU / durableThread.invoke", typical(ours), typical(plain)),
  ];
}

export function longTurn(): Promise<Row[]> {
  progress("a long chat with an image");
  const start = (name: string) => startNode<LongTurnJob>("jobs/long-turn", `long turn ${name}`);
  return withRemote(start("served"), (served) => withRemote(start("invoked"), (invoked) => compare(served, invoked)));
}
