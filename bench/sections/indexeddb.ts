import { startChromium } from "../hosts/chromium.js";
import { untilQuiet } from "../quiet.js";
import { Race, REACH, typical } from "../race.js";
import { progress } from "../report/progress.js";
import { type Findings, row, sizeRatio, timeRatio } from "../report/rows.js";

const TURN = 200;
const FIRST_READS = 41;

const CONTENDERS = {
  edge: { store: "edge" },
  counted: { store: "counted" },
  limit: { store: "limit" },
  bare: { store: "bare" },
  durable: { store: "edge", durable: true },
  encrypted: { store: "encrypted" },
  records: { store: "records" },
};

export function indexeddb(): Promise<Findings> {
  return Race.run(startChromium, CONTENDERS, 100, async (race) => {
    const { edge, records, encrypted, limit } = race.lanes;
    await race.playUntil(TURN);
    progress("first reads");
    const reads: number[][] = [[], [], []];
    for (let i = 0; i < FIRST_READS; i++) {
      for (const [lane, { player }] of [edge, records, encrypted].entries()) {
        await untilQuiet();
        reads[lane].push(await player.call("firstRead"));
      }
    }
    const [ourRead, peerRead, encryptedRead] = reads.map(typical);
    const [ourDisk, peerDisk] = [await edge.player.call("disk"), await records.player.call("disk")];
    const bytes = await race.each((player) => player.call("bytes"));
    const transcript = await limit.player.call("check");
    await race.playUntil(TURN + REACH);
    const ms = (name: keyof typeof CONTENDERS): number => race.ms(name, TURN);

    return {
      rows: [
        sizeRatio("bytes: IndexedDBSaver / transcript", bytes.edge, transcript),
        sizeRatio("bytes: one record per checkpoint / transcript", bytes.records, transcript),
        sizeRatio("disk: IndexedDBSaver's estimate / its bytes", ourDisk, bytes.edge),
        sizeRatio("disk: one record per checkpoint, estimate / its bytes", peerDisk, bytes.records),
        timeRatio("turn: one record per checkpoint / IndexedDBSaver", ms("records"), ms("edge")),
        timeRatio("turn: IndexedDBSaver / no-op saver", ms("edge"), ms("limit")),
        timeRatio("turn: IndexedDBSaver / bare transactions", ms("edge"), ms("bare")),
        row(
          "requests of a turn: IndexedDBSaver",
          "bare transactions: 6",
          race.lanes.counted.turns[TURN - 1].roundTrips,
          "",
        ),
        timeRatio("turn: encrypted / plain", ms("encrypted"), ms("edge")),
        timeRatio("turn: durableThread / graph.invoke", ms("durable"), ms("edge")),
        timeRatio("first getTuple: IndexedDBSaver / one record per checkpoint", ourRead, peerRead),
        timeRatio("first getTuple: encrypted / plain", encryptedRead, ourRead),
      ],
    };
  });
}
