import type { D1Cost } from "../../test/support/d1-meter.js";
import { withRemote } from "../hosts/remote.js";
import { startWorkerd } from "../hosts/workerd.js";
import type { Users } from "../players/workerd.js";
import { Race, REACH } from "../race.js";
import { type Findings, type Row, row, sizeRatio, timeRatio } from "../report/rows.js";

const TURN = 60;

const CONTENDERS = {
  edge: { store: "edge", newSaverEachTurn: true },
  cold: { store: "cold", newSaverEachTurn: true },
  delta: { store: "edge", newSaverEachTurn: true, delta: true },
  durable: { store: "edge", newSaverEachTurn: true, durable: true },
  peer: { store: "peer", newSaverEachTurn: true },
};
type Name = keyof typeof CONTENDERS;

async function manyUsers(): Promise<Row> {
  const cost = await withRemote(startWorkerd<Users>("users"), (users) => users.call("firstThreads", 10_000));
  return row(
    "round trips: a user's first 20 threads among 10,000 users",
    `${cost.rowsRead} rows read`,
    cost.roundTrips,
    "",
  );
}

export async function d1(): Promise<Findings> {
  return { rows: [...(await turns()).rows, await manyUsers()] };
}

function turns(): Promise<Findings> {
  return Race.run(
    () => startWorkerd("worker"),
    CONTENDERS,
    30,
    async (race) => {
      await race.playUntil(TURN);
      const bytes = await race.each((player) => player.call("bytes"));
      const disk = await race.each((player) => player.call("disk"));
      const transcript = await race.lanes.edge.player.call("check");
      await race.playUntil(TURN + REACH);

      const ms = (name: Name): number => race.ms(name, TURN);
      const cost = (name: Name) => race.lanes[name].turns[TURN - 1] as D1Cost;
      const [ours, peer, delta, durable] = [cost("edge"), cost("peer"), cost("delta"), cost("durable")];
      const cold = cost("cold");
      const added = (measure: string, field: keyof D1Cost): Row =>
        row(measure, `${durable[field]} − ${ours[field]}`, durable[field] - ours[field], "");
      return {
        rows: [
          row("round trips: D1Saver", `the peer: ${peer.roundTrips}`, ours.roundTrips, ""),
          row("round trips: D1Saver in a cold isolate", "", cold.roundTrips, ""),
          row("round trips: D1Saver with DeltaChannel", "", delta.roundTrips, ""),
          row("round trips: through durableThread", "", durable.roundTrips, ""),
          // The peer reads with `first()`, for which D1 reports no rows.
          row("rows read: D1Saver", "", ours.rowsRead, ""),
          row("rows read: D1Saver in a cold isolate", "", cold.rowsRead, ""),
          row("rows read: through durableThread", "", durable.rowsRead, ""),
          row("rows written: D1Saver", `the peer: ${peer.rowsWritten}`, ours.rowsWritten, ""),
          row("rows written: D1Saver with DeltaChannel", "", delta.rowsWritten, ""),
          added("rows written: added by durableThread", "rowsWritten"),
          timeRatio("turn: the peer / D1Saver", ms("peer"), ms("edge")),
          timeRatio("turn: cold / warm", ms("cold"), ms("edge")),
          timeRatio("turn: with DeltaChannel / without", ms("delta"), ms("edge")),
          timeRatio("turn: durableThread / graph.invoke", ms("durable"), ms("edge")),
          sizeRatio("bytes: D1Saver / transcript", bytes.edge, transcript),
          sizeRatio("bytes: the peer / transcript", bytes.peer, transcript),
          sizeRatio("disk: D1Saver's database / its bytes", disk.edge, bytes.edge),
          sizeRatio("disk: the peer's database / its bytes", disk.peer, bytes.peer),
        ],
      };
    },
  );
}
