import type { TimelineEntry } from "../chat/api.js";

/** How one row of the tree is drawn. Lanes are columns, counted from the left. */
export interface Row {
  readonly entry: TimelineEntry;
  readonly lane: number;
  /** The lanes that come down from this checkpoint's children. */
  readonly children: number[];
  /** The lanes of other branches, which pass it by. */
  readonly passing: number[];
}

/** Lays out checkpoints, newest first, as `git log --graph` does. */
export function toRows(entries: readonly TimelineEntry[]): Row[] {
  /** The checkpoint that each lane leads down to. */
  const heading: (string | null)[] = [];
  const lanesWhere = (test: (id: string) => boolean): number[] =>
    heading.flatMap((id, lane) => (id !== null && test(id) ? [lane] : []));

  return entries.map((entry) => {
    const children = lanesWhere((id) => id === entry.id);
    const passing = lanesWhere((id) => id !== entry.id);
    const lane = children[0] ?? [...heading, null].indexOf(null);
    for (const child of children) heading[child] = null;
    heading[lane] = entry.parentId;
    return { entry, lane, children, passing };
  });
}
