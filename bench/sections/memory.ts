import { startNode } from "../hosts/node.js";
import type { Player } from "../players/player.js";
import { Race, REACH } from "../race.js";
import { type Findings, sizeRatio, timeRatio } from "../report/rows.js";

const TURN = 200;
const CHART_STEP = 10;

const CONTENDERS = {
  edge: { store: "edge" },
  limit: { store: "limit" },
  durable: { store: "edge", durable: true },
  encrypted: { store: "encrypted" },
  delta: { store: "MemorySaver", delta: true },
  memory: { store: "MemorySaver" },
  sqlite: { store: "SqliteSaver" },
};
type Name = keyof typeof CONTENDERS;

const CHARTED: [Name, string][] = [
  ["edge", "InMemorySaver (this package)"],
  ["memory", "MemorySaver"],
  ["sqlite", "SqliteSaver"],
  ["delta", "MemorySaver + DeltaChannel"],
  ["limit", "storing nothing"],
];

export function memory(): Promise<Findings> {
  const start = (name: Name) => startNode<Player>("players/node", `memory ${name}`);
  return Race.run(start, CONTENDERS, 300, async (race) => {
    const sizes: { turn: number; bytes: Record<Name, number> }[] = [];
    for (let turn = CHART_STEP; turn <= TURN; turn += CHART_STEP) {
      await race.playUntil(turn);
      sizes.push({ turn, bytes: await race.each((player) => player.call("bytes")) });
    }
    const { bytes } = sizes[sizes.length - 1];
    const transcript = await race.lanes.limit.player.call("check");
    const file = await race.lanes.sqlite.player.call("disk");
    await race.playUntil(TURN + REACH);
    const ms = (name: Name): number => race.ms(name, TURN);

    return {
      rows: [
        sizeRatio("bytes: InMemorySaver / transcript", bytes.edge, transcript),
        sizeRatio("bytes: MemorySaver / transcript", bytes.memory, transcript),
        sizeRatio("bytes: MemorySaver with DeltaChannel / transcript", bytes.delta, transcript),
        sizeRatio("bytes: SqliteSaver / transcript", bytes.sqlite, transcript),
        sizeRatio("bytes: encrypted / plain", bytes.encrypted, bytes.edge),
        sizeRatio("disk: SqliteSaver's file / its bytes", file, bytes.sqlite),
        timeRatio("turn: MemorySaver / InMemorySaver", ms("memory"), ms("edge")),
        timeRatio("turn: MemorySaver with DeltaChannel / InMemorySaver", ms("delta"), ms("edge")),
        timeRatio("turn: SqliteSaver / InMemorySaver", ms("sqlite"), ms("edge")),
        timeRatio("turn: InMemorySaver / no-op saver", ms("edge"), ms("limit")),
        timeRatio("turn: encrypted / plain", ms("encrypted"), ms("edge")),
        timeRatio("turn: durableThread / graph.invoke", ms("durable"), ms("edge")),
      ],
      series: CHARTED.map(([name, label]) => ({
        label,
        points: sizes.map(({ turn, bytes }) => ({ turn, bytes: bytes[name], ms: race.ms(name, turn) })),
      })),
    };
  });
}
