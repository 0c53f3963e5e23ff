import { condaProgram } from "../../scripts/conda.js";
import { startPostgres } from "../../scripts/postgres.js";
import { startNode } from "../hosts/node.js";
import type { PostgresPlayer } from "../players/postgres.js";
import { Race, REACH } from "../race.js";
import { type Findings, row, sizeRatio, timeRatio } from "../report/rows.js";

const TURN = 200;

const CONTENDERS = {
  edge: { store: "edge" },
  durable: { store: "edge", durable: true },
  peer: { store: "peer" },
  limit: { store: "limit" },
};
type Name = keyof typeof CONTENDERS;

export async function postgres(): Promise<Findings> {
  // /tmp may be held in memory, and the server's user may not be able to enter the checkout.
  const server = await startPostgres(condaProgram("postgres", "postgres"), {}, "/var/tmp");
  async function start(name: Name) {
    const player = await startNode<PostgresPlayer>("players/postgres", `postgres ${name}`);
    await player.call("connect", server.address, name);
    return player;
  }
  try {
    return await Race.run(start, CONTENDERS, 300, async (race) => {
      await race.playUntil(TURN);
      const disk = await race.each((player) => player.call("disk"));
      const transcript = await race.lanes.limit.player.call("check");
      await race.playUntil(TURN + REACH);
      const ms = (name: Name): number => race.ms(name, TURN);
      const trips = (name: Name): number => race.lanes[name].turns[TURN - 1].roundTrips ?? Number.NaN;
      return {
        rows: [
          sizeRatio("disk: LangGraph's PostgresSaver / PostgresSaver", disk.peer, disk.edge),
          sizeRatio("disk: PostgresSaver / transcript", disk.edge, transcript),
          timeRatio("turn: LangGraph's PostgresSaver / PostgresSaver", ms("peer"), ms("edge")),
          timeRatio("turn: PostgresSaver / no-op saver", ms("edge"), ms("limit")),
          timeRatio("turn: durableThread / graph.invoke", ms("durable"), ms("edge")),
          row("round trips: PostgresSaver", `LangGraph's: ${trips("peer")}`, trips("edge"), ""),
          row("round trips: through durableThread", "", trips("durable"), ""),
        ],
      };
    });
  } finally {
    await server.dispose();
  }
}
