import { WRITERS } from "../../test/support/sync-costs.js";
import { startNode } from "../hosts/node.js";
import { type Remote, withRemote } from "../hosts/remote.js";
import type { SyncJob } from "../jobs/sync.js";
import { progress } from "../report/progress.js";
import { type Findings, number, type Row, row, size, sizeRatio } from "../report/rows.js";

const [SHORT, LONG] = [200, 2000];
const THREADS = 1000;
const ITEMS = 10_000;
const [EARLY, LATE] = [32, 320];

/** Gives the figures of a push and of a pull, and the larger as the result. */
function bothWays(measure: string, push: number, pull: number): Row {
  return row(`${measure} (push, pull)`, `${number(push)}, ${number(pull)}`, Math.max(push, pull), "");
}

async function threadRows(job: Remote<SyncJob>, turns: number): Promise<Row[]> {
  progress(`${turns} turns`);
  const { first, next, heap, resumedBytes, exportBytes, turnBytes } = await job.call("thread", turns);
  const at = `a turn after ${number(turns)}`;
  const rows = [
    bothWays(`${at}: requests`, next.push.requests, next.pull.requests),
    sizeRatio(`${at}: bytes, the larger way / its JSON`, Math.max(next.push.bytes, next.pull.bytes), turnBytes),
    bothWays(`${at}: rows read`, next.push.rowsRead, next.pull.rowsRead),
  ];
  if (turns !== LONG) return rows;
  const whole = `first sync of ${number(turns)}`;
  return [
    ...rows,
    sizeRatio(
      `${whole}: bytes, the larger way / its export`,
      Math.max(first.push.bytes, first.pull.bytes),
      exportBytes,
    ),
    sizeRatio(`${whole}: bytes, cut halfway / not cut`, resumedBytes, first.push.bytes + first.pull.bytes),
    bothWays(`${whole}: most queries in a request`, first.push.queries, first.pull.queries),
    { measure: `${whole}: extra heap`, figures: "", result: size(heap) },
  ];
}

async function itemRows(job: Remote<SyncJob>): Promise<Row[]> {
  progress(`${ITEMS} items`);
  const { first, edit } = await job.call("items", ITEMS);
  const one = `one item of ${number(ITEMS)}`;
  return [
    bothWays(`${one}: requests`, edit.push.requests, edit.pull.requests),
    bothWays(`${one}: rows read`, edit.push.rowsRead, edit.pull.rowsRead),
    bothWays(`first sync of ${number(ITEMS)} items: most queries in a request`, first.push.queries, first.pull.queries),
  ];
}

async function growthRows(job: Remote<SyncJob>): Promise<Row[]> {
  const rows: Row[] = [];
  for (const writer of WRITERS) {
    progress(`a hub that prunes, with turns on ${writer}`);
    const [early = 0, late = 0] = await job.call("hubBytesAfter", writer, [EARLY, LATE]);
    rows.push(sizeRatio(`a hub that prunes, turns on ${writer}: ${LATE} / ${EARLY}`, late, early));
  }
  return rows;
}

export function sync(): Promise<Findings> {
  return withRemote(startNode<SyncJob>("jobs/sync", "sync"), async (job) => {
    const rows = [...(await threadRows(job, SHORT)), ...(await threadRows(job, LONG))];
    progress(`${THREADS} threads`);
    const { afterPush, idle } = await job.call("nothingNew", THREADS);
    const { synced, never } = await job.call("rowsOfTurn");
    const quiet = `nothing new in ${number(THREADS)} threads`;
    rows.push(
      row(`${quiet}: requests`, "", idle.requests, ""),
      row(`${quiet}: rows read`, "", idle.rowsRead, ""),
      row("the pass just after their push: rows read", `${afterPush.requests} requests`, afterPush.rowsRead, ""),
      row("rows that a turn puts: has synced − never has", `${synced} − ${never}`, synced - never, ""),
    );
    return { rows: [...rows, ...(await itemRows(job)), ...(await growthRows(job))] };
  });
}
