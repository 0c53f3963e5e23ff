import { startWorkerd } from "../hosts/workerd.js";
import { Race, REACH } from "../race.js";
import { type Findings, sizeRatio, timeRatio } from "../report/rows.js";

const CONTENDERS = {
  edge: { store: "edge" },
  limit: { store: "limit" },
  durable: { store: "edge", durable: true },
};

export function durableObject(): Promise<Findings> {
  return Race.run(
    () => startWorkerd("object"),
    CONTENDERS,
    200,
    async (race) => {
      const { player } = race.lanes.edge;
      await race.playUntil(200);
      const [bytes, disk, transcript] = [
        await player.call("bytes"),
        await player.call("disk"),
        await player.call("check"),
      ];
      await race.playUntil(200 + REACH);
      return {
        rows: [
          timeRatio("turn 60: DurableObjectSaver / no-op saver", race.ms("edge", 60), race.ms("limit", 60)),
          timeRatio("turn 200: DurableObjectSaver / no-op saver", race.ms("edge", 200), race.ms("limit", 200)),
          timeRatio("turn 60: durableThread / graph.invoke", race.ms("durable", 60), race.ms("edge", 60)),
          sizeRatio("bytes at 200: DurableObjectSaver / transcript", bytes, transcript),
          sizeRatio("disk at 200: the SQLite file / its bytes", disk, bytes),
        ],
      };
    },
  );
}
