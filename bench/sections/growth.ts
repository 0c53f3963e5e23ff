import { startNode } from "../hosts/node.js";
import { withRemote } from "../hosts/remote.js";
import type { NodePlayer } from "../players/node.js";
import { Race, REACH } from "../race.js";
import { progress } from "../report/progress.js";
import { type Findings, number, type Row, row, size, timeRatio } from "../report/rows.js";

const [EARLY, LATE] = [200, 2000];
/** Together these threads are larger than the budget, so a cache without a bound would miss it. */
const [THREADS, THREAD_TURNS] = [1000, 25];

const start = (name: string) => startNode<NodePlayer>("players/node", `growth ${name}`);

function longThread(): Promise<Row[]> {
  return Race.run(start, { edge: { store: "edge" } }, 300, async (race) => {
    const { player } = race.lanes.edge;
    await race.playUntil(EARLY);
    const early = (await player.call("bytes")) / EARLY;
    await race.playUntil(LATE);
    const late = (await player.call("bytes")) / LATE;
    await race.playUntil(LATE + REACH);
    progress("paging through the history");
    const { extra, checkpoints } = await player.call("heapOfPaging");
    const change = 100 * Math.abs(late / early - 1);
    return [
      row("bytes per turn: change from 200 turns to 2,000", `${size(early)} to ${size(late)}`, change, "%"),
      timeRatio("turn: at 2,000 / at 200", race.ms("edge", LATE), race.ms("edge", EARLY)),
      row("extra heap: paging through that history", `${number(checkpoints)} checkpoints`, extra / 1e6, " MB"),
    ];
  });
}

export async function growth(): Promise<Findings> {
  const rows = await longThread();
  progress("touching many threads");
  const extra = await withRemote(start("threads"), (player) => player.call("heapOfThreads", THREADS, THREAD_TURNS));
  const measure = `extra heap: a turn on each of ${number(THREADS)} threads`;
  return { rows: [...rows, row(measure, `${THREAD_TURNS} turns in each`, extra / 1e6, " MB")] };
}
