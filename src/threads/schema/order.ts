import { asCount, asList, asText, type Wire } from "../../codec/cbor.js";

/**
 * A checkpoint's place in its thread. Nearly always that is its own id, with offset 0. A checkpoint made under a
 * slower clock is anchored to the highest id that the thread held, at an offset after it.
 */
export interface Rank {
  readonly anchor: string;
  readonly offset: number;
}

export function naturalRank(id: string): Rank {
  return { anchor: id, offset: 0 };
}

export function sortsAfter(a: Rank, b: Rank | undefined): boolean {
  return !b || a.anchor > b.anchor || (a.anchor === b.anchor && a.offset > b.offset);
}

export function rankToWire({ anchor, offset }: Rank): Wire {
  return [anchor, offset];
}

export function parseRank(wire: Wire): Rank {
  const [anchor, offset] = asList(wire);
  return { anchor: asText(anchor), offset: asCount(offset) };
}

export interface Placement {
  readonly parentStored: boolean;
  /** The highest rank in the thread, and in the checkpoint's namespace. */
  readonly topRank: Rank | undefined;
  readonly namespaceTop: Rank | undefined;
  /** In a subgraph, the ranks of its enclosing checkpoints. */
  readonly enclosingRanks: readonly Rank[];
  /** The highest id that a subgraph's checkpoint has named as its enclosing checkpoint. */
  readonly topEnclosing: string | undefined;
}

/** Ranks a new checkpoint by its id, except that one whose parent is stored goes after all that the thread holds. */
export function placeCheckpoint(id: string, placement: Placement): Rank {
  const { parentStored, topRank, namespaceTop, enclosingRanks, topEnclosing } = placement;
  const natural = naturalRank(id);
  if (!parentStored || !topRank || sortsAfter(natural, topRank)) return natural;
  // With async durability a subgraph can save before the checkpoint that started it. That one is late, not skewed,
  // and keeps its place: ranked last, a replay from it would find the subgraph already under way.
  const overtaken = topEnclosing !== undefined && id <= topEnclosing;
  // An id that sorts before what the checkpoint must follow comes from a slow clock after all.
  if (overtaken && [namespaceTop, ...enclosingRanks].every((rank) => sortsAfter(natural, rank))) return natural;
  return { anchor: topRank.anchor, offset: topRank.offset + 1 };
}
