/** @jsxImportSource preact */
import type { JSX } from "preact";
import type { CheckpointRow } from "../api.js";

const HEIGHT = 30;
const MIDDLE = HEIGHT / 2;
const LANE = 14;
/** With many branches, the lanes move closer together. */
const MAX_WIDTH = 98;
const COLORS = 4;

/** How one checkpoint is drawn. Lanes are columns, counted from the left. */
export interface Laid {
  readonly row: CheckpointRow;
  readonly lane: number;
  /** The lanes that come down from its children. */
  readonly children: readonly number[];
  /** The lanes of other branches, which pass it by. */
  readonly passing: readonly number[];
}

/** Lays out checkpoints, newest first, as `git log --graph` does. */
export function layOut(rows: readonly CheckpointRow[]): Laid[] {
  /** The checkpoint that each lane leads down to. */
  const heading: (string | undefined)[] = [];
  const lanesWhere = (test: (id: string) => boolean): number[] =>
    heading.flatMap((id, lane) => (id !== undefined && test(id) ? [lane] : []));
  return rows.map((row) => {
    const children = lanesWhere((id) => id === row.id);
    const passing = lanesWhere((id) => id !== row.id);
    const lane = children[0] ?? [...heading, undefined].indexOf(undefined);
    for (const child of children) heading[child] = undefined;
    heading[lane] = row.parent;
    return { row, lane, children, passing };
  });
}

/** `above` draws the lines between a checkpoint and the row before it, where its subgraphs are listed. */
export function Lanes({ laid, count, above }: { laid: Laid; count: number; above?: boolean }): JSX.Element {
  const { row, lane, children, passing } = laid;
  const x = (of: number): number => LANE / 2 + of * Math.min(LANE, MAX_WIDTH / count);
  const line = (of: number, d: string): JSX.Element => <path key={d} class={`lane-${of % COLORS}`} d={d} />;
  return (
    <svg width={x(count - 1) + LANE / 2} height={HEIGHT} aria-hidden="true">
      {(above ? [...passing, ...children] : passing).map((other) => line(other, `M${x(other)} 0V${HEIGHT}`))}
      {!above && (
        <>
          {children.map((child) => line(child, `M${x(child)} 0Q${x(child)} ${MIDDLE} ${x(lane)} ${MIDDLE}`))}
          {row.parent !== undefined && line(lane, `M${x(lane)} ${MIDDLE}V${HEIGHT}`)}
          <circle
            class={`lane-${lane % COLORS} ${row.label === "input" ? "hollow" : ""}`}
            cx={x(lane)}
            cy={MIDDLE}
            r={3.5}
          />
        </>
      )}
    </svg>
  );
}
