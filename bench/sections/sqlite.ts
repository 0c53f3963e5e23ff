import { startNode } from "../hosts/node.js";
import type { Player } from "../players/player.js";
import { Race, REACH } from "../race.js";
import { type Findings, sizeRatio, timeRatio } from "../report/rows.js";

const TURN = 200;

// Both savers use better-sqlite3 with its defaults, in WAL mode.
const CONTENDERS = {
  edge: { store: "edgeOnFile" },
  durable: { store: "edgeOnFile", durable: true },
  peer: { store: "SqliteSaver" },
  limit: { store: "limit" },
};
type Name = keyof typeof CONTENDERS;

export function sqlite(): Promise<Findings> {
  const start = (name: Name) => startNode<Player>("players/node", `sqlite ${name}`);
  return Race.run(start, CONTENDERS, 300, async (race) => {
    await race.playUntil(TURN);
    const disk = await race.each((player) => player.call("disk"));
    const transcript = await race.lanes.limit.player.call("check");
    await race.playUntil(TURN + REACH);
    const ms = (name: Name): number => race.ms(name, TURN);
    return {
      rows: [
        sizeRatio("disk: LangGraph's SqliteSaver / SQLiteSaver", disk.peer, disk.edge),
        sizeRatio("disk: SQLiteSaver / transcript", disk.edge, transcript),
        timeRatio("turn: LangGraph's SqliteSaver / SQLiteSaver", ms("peer"), ms("edge")),
        timeRatio("turn: SQLiteSaver / no-op saver", ms("edge"), ms("limit")),
        timeRatio("turn: durableThread / graph.invoke", ms("durable"), ms("edge")),
      ],
    };
  });
}
