import type { D1Cost } from "../../test/support/d1-meter.js";
import { startNode } from "../hosts/node.js";
import { withRemote } from "../hosts/remote.js";
import { startWorkerd } from "../hosts/workerd.js";
import type { IdleTabJob } from "../jobs/idle-tab.js";
import type { ServerJob } from "../jobs/server.js";
import type { ObjectJob, ReplyJob } from "../jobs/server-d1.js";
import { untilQuiet } from "../quiet.js";
import { typical } from "../race.js";
import { progress } from "../report/progress.js";
import { type Findings, number, type Row, row, sizeRatio, timeRatio } from "../report/rows.js";
import { longTurn } from "./long-turn.js";

const TOKENS = 500;
const TURNS = 200;
/** In blocks of five replies. */
const [WARM_UP, BLOCKS] = [8, 12];

const start = (name: string) => startNode<ServerJob>("jobs/server", `server ${name}`);

function speed(): Promise<Row[]> {
  return withRemote(start("ours"), (ours) =>
    withRemote(start("embed"), async (embed) => {
      await Promise.all([ours.call("start", "ours"), embed.call("start", "embed")]);
      const lanes = [ours, embed].map((job) => ({ job, first: [] as number[], rate: [] as number[] }));
      for (let block = -WARM_UP; block < BLOCKS; block++) {
        progress(block < 0 ? "warming up" : `reply ${5 * block + 1}`);
        for (const { job, first, rate } of lanes) {
          if (block >= 0) await untilQuiet();
          for (let i = 0; i < 5; i++) {
            const { firstMs, tokensPerSecond } = await job.call("reply", TOKENS, 5 * (block + WARM_UP) + i);
            if (block < 0) continue;
            first.push(firstMs);
            rate.push(tokensPerSecond);
          }
        }
      }
      const [ourFirst, theirFirst] = lanes.map(({ first }) => typical(first));
      const [ourRate, theirRate] = lanes.map(({ rate }) => typical(rate));
      const rates = `${number(theirRate)} / ${number(ourRate)}`;
      return [
        timeRatio("first token: agentServer / the embed server", ourFirst, theirFirst),
        row("tokens a second: the embed server / agentServer", rates, theirRate / ourRate, "×"),
      ];
    }),
  );
}

async function bytes(): Promise<Row> {
  progress(`${TURNS} turns`);
  const { served, plain } = await withRemote(start("bytes"), (job) => job.call("bytesAfter", TURNS));
  return sizeRatio(`bytes at ${TURNS}: streamed by agentServer / graph.invoke`, served, plain);
}

function onD1(): Promise<Row[]> {
  progress("a long reply on D1");
  return withRemote(startWorkerd<ReplyJob>("worker", "jobs/server-d1"), async (worker) => {
    const [served, plain] = [await worker.call("cost", "served"), await worker.call("cost", "plain")];
    const added = (measure: string, field: keyof D1Cost): Row =>
      row(
        `${measure} on D1: added to a 10-second reply`,
        `${served[field]} − ${plain[field]}`,
        served[field] - plain[field],
        "",
      );
    return [added("round trips", "roundTrips"), added("rows written", "rowsWritten")];
  });
}

async function inObject(): Promise<Row> {
  const rows = await withRemote(startWorkerd<ObjectJob>("object", "jobs/server-d1"), (object) => object.call("rows"));
  return row("rows written in an object: a 10-second reply", "", rows, "");
}

async function idleTab(): Promise<Row> {
  const started = startNode<IdleTabJob>("jobs/idle-tab", "idle tab");
  const rate = await withRemote(started, (tab) => tab.call("queriesPerSecond", 60, 90));
  return row("queries a second on D1: a tab that has been idle for a minute", "", rate, "");
}

export async function server(): Promise<Findings> {
  const timed = [...(await speed()), ...(await longTurn())];
  // These only count, so they can share the machine.
  const counted = await Promise.all([bytes(), onD1(), inObject(), idleTab()]);
  return { rows: [...timed, ...counted.flat()] };
}
